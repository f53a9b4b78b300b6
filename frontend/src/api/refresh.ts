import type { QueryClient } from "@tanstack/react-query";

/** A topic is the first part of a query's key, its first two parts with a slash between them, or `*` for all. */
type Refresh = (...topics: string[]) => void;

const PAUSE_MS = 600;
const refreshers = new WeakMap<QueryClient, Refresh>();

/** Commands and the live stream share one, so a command and its events cost the same reads. */
export function refresherOf(client: QueryClient): Refresh {
  const known = refreshers.get(client) ?? refresher(client);
  refreshers.set(client, known);
  return known;
}

/** One round of reads at a time, however many events come, and always one after the last event. */
function refresher(client: QueryClient): Refresh {
  let stale = new Set<string>();
  let running = false;

  async function run() {
    running = true;
    while (stale.size) {
      const topics = stale;
      const predicate = ({ queryKey: [kind, id] }: { queryKey: readonly unknown[] }) =>
        topics.has("*") || topics.has(`${kind}`) || topics.has(`${kind}/${id}`);
      // A read that is already under way may predate the event, so it needs another round.
      stale = new Set(client.isFetching({ predicate }) ? topics : []);
      await client.invalidateQueries({ predicate }, { cancelRefetch: false });
      await new Promise((resume) => setTimeout(resume, PAUSE_MS));
    }
    running = false;
  }

  return (...topics) => {
    for (const topic of topics) stale.add(topic);
    if (!running) void run();
  };
}
