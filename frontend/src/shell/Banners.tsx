/** What a person must know on whichever page they are. */

import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { RefusedReloadBanner } from "../agents/Reload";
import { ApiError, get } from "../api/http";
import { useLink } from "../api/live";
import { Notice } from "../ui/states";
import { Halts } from "./Halts";

export function Banners({ children }: { children: ReactNode }) {
  const link = useLink();
  const { error } = useQuery({ queryKey: ["health"], queryFn: () => get("/health") });
  return (
    <div className="banners">
      {link === "retrying" && (
        <Notice tone="waiting">The connection is lost, so this page may be out of date. Reconnecting…</Notice>
      )}
      {link === "open" && error instanceof ApiError && error.status === 503 && (
        <Notice tone="bad">
          <span>
            <strong>Runs cannot execute:</strong> {error.message}
          </span>
        </Notice>
      )}
      {children}
      <Halts />
      <RefusedReloadBanner />
    </div>
  );
}
