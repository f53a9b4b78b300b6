import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { get, path, withQuery } from "../api/http";
import type { Action, AuditEntry } from "../api/types";
import { serverNow } from "../ui/clock";
import { CHANGED, PERIODS } from "./search";

export interface WholeAction extends Action {
  /** The change that takes it back. */
  undo: unknown;
  receipt: (Receipt & { undo?: Receipt }) | null;
  history: AuditEntry[];
}

export interface Receipt {
  summary?: string;
  detail?: unknown;
}

export interface TrailEntry extends AuditEntry {
  agent: string | null;
  run_id: string | null;
  subject: string | null;
  /** Its action, named for a person. Null if it has none, or if that is no longer kept. */
  title: string | null;
  diff: string | null;
}

/** The search that the address names. A period such as the last hour ends at the time of each read. */
function useSearch<T>(route: string, address: URLSearchParams, more: Record<string, string | null>) {
  const [q, agent, rule, by, outcome, period, since, until] = [
    ...["q", "agent", "rule", "by", "outcome", "period", "since", "until"].map((name) => address.get(name)),
  ];
  const query = { q, whole: address.get("whole"), agent, rule, by, since, until, limit: 40, ...more };
  return useQuery({
    queryKey: ["changes", route, query, outcome, period],
    placeholderData: keepPreviousData,
    queryFn: () => {
      const last = PERIODS.find(({ name }) => name === period);
      const outcomes = outcome === "changed" ? CHANGED : outcome ? [outcome] : [];
      const search = withQuery(route, last ? { ...query, since: serverNow() - last.seconds } : query);
      return get<T>(search + outcomes.map((each) => `&outcome=${encodeURIComponent(each)}`).join(""));
    },
  });
}

export const useActions = (address: URLSearchParams) =>
  useSearch<{ actions: Action[]; cursor: string | null; next: string | null }>("/agent/actions", address, {
    cursor: address.get("cursor") ?? address.get("pin"),
    repeats: address.has("repeats") ? null : "false",
  });

export const useTrail = (address: URLSearchParams) =>
  useSearch<{ entries: TrailEntry[]; next: string | null }>("/agent/trail", address, {
    cursor: address.get("entry"),
  });

export function usePeople() {
  return useQuery({
    queryKey: ["people"],
    queryFn: () => get<{ people: string[] }>("/agent/people"),
    refetchInterval: false,
  });
}

export function useWholeAction({ id, run_id }: Action) {
  return useQuery({
    queryKey: ["run", run_id, "action", id],
    queryFn: () => get<WholeAction>(path`/agent/actions/${id}`),
  });
}
