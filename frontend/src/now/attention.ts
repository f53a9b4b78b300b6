/** What needs a person, as the server orders and filters it. */

import { keepPreviousData, useQuery, useQueryClient } from "@tanstack/react-query";
import { useMatch } from "react-router";
import { get } from "../api/http";
import type { Heading } from "../api/types";
import { setServerTime } from "../ui/clock";

export const SEVERITIES = ["critical", "high", "warning", "info"] as const;
export const FILTERS = ["q", "severity", "kind", "agent", "rule", "incident", "run_id"] as const;
export type Filter = Partial<Record<(typeof FILTERS)[number], string>>;

interface Row {
  /** Of its proposal. */
  id: string;
  agent: string;
  title: string;
  summary: string;
}

export interface Unsettled extends Row {
  kind: "unknown" | "left_in_place" | "failed";
  at: number;
}

export interface Question extends Row {
  kind: "question";
  steps: number;
  expires_at: number;
  approved_by: string[];
  approvers: number;
}

export interface Attention {
  now: number;
  /** With no filter. So are `severities` and `rules`. */
  needed: number;
  severities: Record<string, number>;
  rules: Record<string, number>;
  unsettled: Unsettled[];
  unsettled_total: number;
  groups: (Heading & { rows: (Question | Unsettled)[]; total: number })[];
  questions_total: number;
  /** Fixes that failed or did not help, and whose problems are still there. */
  failed_total: number;
  signals_queued: number;
  /** Open incidents that need nobody now. */
  others: Heading[];
  others_total: number;
}

const COUNT = ["attention", "count"];

export const rowsOf = (found: Attention) => [
  ...found.unsettled,
  ...found.groups.flatMap((group) => group.rows),
];

export function useAttention(filter: Filter, limit: number, enabled = true) {
  const client = useQueryClient();
  return useQuery({
    enabled,
    queryKey: ["attention", filter, limit],
    placeholderData: keepPreviousData,
    gcTime: 0, // a page that is opened again must not first offer what was decided meanwhile
    queryFn: async () => {
      const found = await get<Attention>("/agent/attention", { ...filter, limit });
      setServerTime(found.now);
      client.setQueryData(COUNT, found.needed);
      return found;
    },
  });
}

async function readCount(): Promise<number> {
  const { now, needed } = await get<{ now: number; needed: number }>("/agent/attention/count");
  setServerTime(now);
  return needed;
}

/** The first page reads it with its list, so there it costs no request. */
export function useNeeded(): number {
  return useQuery({ queryKey: COUNT, queryFn: readCount, enabled: !useMatch("/") }).data ?? 0;
}

export const readWaitingIds = async (filter: Filter) =>
  (await get<{ ids: string[] }>("/agent/attention/ids", filter)).ids;
