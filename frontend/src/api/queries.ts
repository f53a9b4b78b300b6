/** What the pages read. The live stream says when to read again; see `live.tsx`. */

import {
  MutationCache,
  QueryCache,
  QueryClient,
  useMutation,
  useQuery,
  useQueryClient,
} from "@tanstack/react-query";
import { ApiError, get, path } from "./http";
import { refresherOf } from "./refresh";
import type { Agents, AuditEntry, Run } from "./types";

export function makeClient(): QueryClient {
  const onError = (error: Error, key?: unknown) => {
    if (error instanceof ApiError && [401, 403].includes(error.status) && key !== "me") {
      void client.invalidateQueries({ queryKey: ["me"] });
    }
  };
  const client = new QueryClient({
    queryCache: new QueryCache({ onError: (error, query) => onError(error, query.queryKey[0]) }),
    mutationCache: new MutationCache({ onError: (error) => onError(error) }),
    defaultOptions: {
      queries: { networkMode: "always", retry: false, refetchInterval: 20_000, refetchOnReconnect: true },
      // By default a press made offline is sent whenever the network returns. An approval must never be.
      mutations: { networkMode: "always" },
    },
  });
  return client;
}

export function useAgents() {
  return useQuery({ queryKey: ["agents"], queryFn: () => get<Agents>("/agent/agents") });
}

/** For their names and halts. Unlike `useAgents`, it is not read again for each thing that a run does. */
export function useAgentList() {
  return useQuery({ queryKey: ["agent list"], queryFn: () => get<Agents>("/agent/agents") });
}

export function useRun(id: string, { enabled = true } = {}) {
  return useQuery({ enabled, queryKey: ["run", id], queryFn: () => get<Run>(path`/agent/status/${id}`) });
}

export function useHistory(runId: string) {
  return useQuery({
    queryKey: ["run", runId, "history"],
    queryFn: async () => {
      const entries: AuditEntry[] = [];
      let cursor: string | null = null;
      do {
        const page: { entries: AuditEntry[]; next: string | null } = await get("/agent/audit", {
          run_id: runId,
          cursor,
        });
        entries.push(...page.entries);
        cursor = page.next;
      } while (cursor);
      return entries;
    },
  });
}

/** A change. Whether it is taken or refused, `topics` are read again: by default, all that is on the screen. */
export function useCommand<Input = void, Output = unknown>(
  send: (input: Input) => Promise<Output>,
  topics = ["*"],
) {
  const client = useQueryClient();
  return useMutation({ mutationFn: send, onSettled: () => refresherOf(client)(...topics) });
}
