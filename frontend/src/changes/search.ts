/** The parameters of the Changes page's address. */

import type { Outcome } from "./outcome";

export const FILTERS = ["q", "outcome", "period", "since", "until", "agent", "rule", "by"];

/** What belongs to one page of the actions. */
export const OF_A_PAGE = { open: null, pin: null };

/** A new search starts at its newest results. */
export const OF_A_SEARCH = { ...OF_A_PAGE, cursor: null, entry: null };

/** What `outcome=changed` stands for. */
export const CHANGED: Outcome[] = ["helped", "not_helped", "unchecked", "checking", "unknown"];

export const PERIODS = [
  { name: "1h", label: "Last hour", seconds: 3600 },
  { name: "12h", label: "Last 12 hours", seconds: 12 * 3600 },
  { name: "24h", label: "Last 24 hours", seconds: 86400 },
  { name: "7d", label: "Last 7 days", seconds: 7 * 86400 },
  { name: "30d", label: "Last 30 days", seconds: 30 * 86400 },
];
