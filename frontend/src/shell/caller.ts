import { createContext, use } from "react";
import type { Caller } from "../api/types";

export const CallerContext = createContext<Caller>({ name: "", role: "viewer", authenticated: false });

export const useCaller = () => use(CallerContext);

export const useMayAct = () => useCaller().role === "approver";
