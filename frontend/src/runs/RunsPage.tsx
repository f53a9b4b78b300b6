import { useInfiniteQuery } from "@tanstack/react-query";
import { List } from "lucide-react";
import { Link, useSearchParams } from "react-router";
import { get, path } from "../api/http";
import { RUN_STATUSES, type Run } from "../api/types";
import { byProposal, runbookTitle, titleOf } from "../runbooks/names";
import { AgentPicker } from "../ui/AgentPicker";
import { StateBadge } from "../ui/Badge";
import { sentence, words } from "../ui/format";
import { Page } from "../ui/Page";
import { Empty, Loaded } from "../ui/states";
import { Time } from "../ui/Time";
import { runStanding } from "./standing";

export function RunsPage() {
  const [search, setSearch] = useSearchParams();
  const filter = { agent: search.get("agent") ?? "", status: search.get("status") ?? "" };
  const change = (part: Partial<typeof filter>) =>
    setSearch(Object.entries({ ...filter, ...part }).filter(([, value]) => value));
  const query = useInfiniteQuery({
    queryKey: ["runs", filter],
    initialPageParam: "",
    queryFn: ({ pageParam }) =>
      get<{ runs: Run[]; next: string | null }>("/agent/logs", {
        ...filter,
        limit: 30,
        max_actions: 250,
        cursor: pageParam,
      }),
    getNextPageParam: (page) => page.next,
  });
  const tools = (
    <>
      <AgentPicker value={filter.agent} any="All agents" onChange={(agent) => change({ agent })} />
      <select
        aria-label="Status"
        value={filter.status}
        onChange={(event) => change({ status: event.target.value })}
      >
        <option value="">Any status</option>
        {RUN_STATUSES.map((status) => (
          <option key={status} value={status}>
            {sentence(words(status))}
          </option>
        ))}
      </select>
    </>
  );
  return (
    <Page title="Runs" tools={tools}>
      <Loaded query={query} what="runs">
        {({ pages }) => (
          <RunList runs={pages.flatMap((page) => page.runs)} filtered={!!(filter.agent || filter.status)} />
        )}
      </Loaded>
      {query.hasNextPage && (
        <button type="button" disabled={query.isFetchingNextPage} onClick={() => query.fetchNextPage()}>
          Show older runs
        </button>
      )}
    </Page>
  );
}

function RunList({ runs, filtered }: { runs: Run[]; filtered: boolean }) {
  if (runs.length === 0) {
    return filtered ? (
      <Empty icon={List} title="No run matches">
        <Link to="/runs">Clear the filters</Link>
      </Empty>
    ) : (
      <Empty icon={List} title="No runs yet">
        A schedule, a signal, or “Run now” under <Link to="/agents">Agents</Link> starts one.
      </Empty>
    );
  }
  return (
    <ul className="card runs">
      {runs.map((run) => {
        const [first, ...others] = byProposal(run.actions).flatMap(
          (steps) => runbookTitle(steps) ?? steps.map(titleOf),
        );
        const { state, result } = runStanding(run);
        return (
          <li key={run.id}>
            <Link to={path`/runs/${run.id}`}>
              <span className="what">
                {first ? <strong>{first}</strong> : sentence(result)}
                {others.length > 0 && ` and ${others.length} more`}
              </span>
              <span className="detail muted small">
                {run.agent} · {run.trigger}
                {first && ` · ${result}`}
              </span>
              <StateBadge state={state} />
              <span className="when muted small">
                <Time at={run.ts} />
              </span>
            </Link>
          </li>
        );
      })}
    </ul>
  );
}
