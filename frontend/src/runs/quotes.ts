/** A model's proposal may have the run's whole report as its reason. A page that shows the report does not repeat it. */

import { createContext } from "react";
import type { Action } from "../api/types";

const START = 200;

/** The text of the report that the page shows, if any. */
export const ShownReport = createContext("");

/** A long report is quoted with its middle cut out. */
export const quotes = (report: string, { source, proposer, why }: Action) =>
  source === null &&
  !proposer &&
  (why === report || (why.length > START && report.startsWith(why.slice(0, START))));
