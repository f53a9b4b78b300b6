import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { List } from "lucide-react";
import { Link } from "react-router";
import { get, path, withQuery } from "../api/http";
import { RUN_STATUSES, type Run } from "../api/types";
import { byProposal, runbookTitle, titleOf } from "../runbooks/names";
import { AgentPicker } from "../ui/AgentPicker";
import { useAddress } from "../ui/address";
import { sentence, words } from "../ui/format";
import { Page } from "../ui/Page";
import { Pager, useLinkTo } from "../ui/Pager";
import { Empty, Loaded } from "../ui/states";
import { Time } from "../ui/Time";
import { RunBadges } from "./RunBadges";

const NAMED = 4;

export function RunsPage() {
  const [address, changeAddress] = useAddress();
  const change = (changes: Record<string, string | null>) => changeAddress({ ...changes, cursor: null });
  const [agent, status] = [address.get("agent") ?? "", address.get("status") ?? ""];
  const filter = { agent, status, idle: `${address.has("idle")}`, cursor: address.get("cursor") };
  const query = useQuery({
    queryKey: ["runs", filter],
    placeholderData: keepPreviousData,
    queryFn: () =>
      get<{ runs: Run[]; next: string | null }>("/agent/logs", { ...filter, limit: 30, max_actions: 250 }),
  });
  const lead = (
    <>
      To find what was done to a target, search <Link to={withQuery("/changes", { agent })}>Changes</Link>.
    </>
  );
  return (
    <Page title="Runs" lead={lead}>
      <div className="row">
        <AgentPicker value={agent} any="All agents" onChange={(name) => change({ agent: name })} />
        <select
          aria-label="Status"
          value={status}
          onChange={(event) => change({ status: event.target.value })}
        >
          <option value="">Any status</option>
          {RUN_STATUSES.map((name) => (
            <option key={name} value={name}>
              {sentence(words(name))}
            </option>
          ))}
        </select>
        <label className="check">
          <input
            type="checkbox"
            checked={address.has("idle")}
            onChange={(event) => change({ idle: event.target.checked ? "1" : null })}
          />
          Show idle cycles
        </label>
      </div>
      <Loaded query={query} what="runs">
        {({ runs, next }) => (
          <>
            {runs.length === 0 ? (
              <Nothing filtered={!!(agent || status)} idle={address.has("idle")} />
            ) : (
              <ul className="card runs">
                {runs.map((run) => (
                  <Row key={run.id} run={run} />
                ))}
              </ul>
            )}
            <Pager what="runs" next={next} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Nothing({ filtered, idle }: { filtered: boolean; idle: boolean }) {
  const linkTo = useLinkTo();
  return filtered ? (
    <Empty icon={List} title="No run matches">
      <Link to={linkTo({ agent: null, status: null, cursor: null })}>Clear the filters</Link>
    </Empty>
  ) : (
    <Empty icon={List} title={idle ? "No runs yet" : "No runs yet, idle cycles aside"}>
      A schedule, a signal, or “Run now” under <Link to="/agents">Agents</Link> starts one.
    </Empty>
  );
}

function Row({ run }: { run: Run }) {
  const titles = byProposal(run.actions).flatMap((steps) => runbookTitle(steps) ?? steps.map(titleOf));
  return (
    <li>
      <Link className="change-row" to={path`/runs/${run.id}`}>
        <span>
          {titles.length > 0 ? <strong>{titles.slice(0, NAMED).join(", ")}</strong> : sentence(run.result)}
          {titles.length > NAMED && ` and ${titles.length - NAMED} more`}
        </span>
        <span className="muted small">
          <Time at={run.ts} />
        </span>
        <RunBadges run={run} />
        <span className="about muted small">
          {run.agent} · {run.trigger}
        </span>
      </Link>
    </li>
  );
}
