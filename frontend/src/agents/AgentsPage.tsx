import { ExternalLink } from "lucide-react";
import { Link, useNavigate } from "react-router";
import { path, request, withQuery } from "../api/http";
import { useAgents, useCommand } from "../api/queries";
import type { Agent } from "../api/types";
import { useMayAct } from "../shell/caller";
import { Badge } from "../ui/Badge";
import { Confirm } from "../ui/Confirm";
import { Page } from "../ui/Page";
import { SteadyButton } from "../ui/SteadyButton";
import { Failure, Loaded, Notice } from "../ui/states";
import { Time } from "../ui/Time";
import { Budgets } from "./Budgets";
import { Outcomes } from "./Outcomes";
import { Rules } from "./Rules";
import { Sources } from "./Sources";

export function AgentsPage() {
  const query = useAgents();
  const agents = query.data?.agents ?? [];
  const tools = query.data && (
    <>
      <a className="button" href={query.data.prefect_ui_url} target="_blank" rel="noreferrer">
        Schedules in Prefect <ExternalLink size={14} aria-hidden />
      </a>
      {agents.length > 1 && <HaltButton halted={agents.some((agent) => agent.halt?.every_agent)} />}
    </>
  );
  return (
    <Page title="Agents" tools={tools}>
      <Loaded query={query} what="agents">
        {() =>
          agents.map((agent) => <AgentCard key={agent.name} agent={agent} alone={agents.length === 1} />)
        }
      </Loaded>
    </Page>
  );
}

/** Without a `name` it covers every agent. */
function HaltButton({ name, halted }: { name?: string; halted: boolean }) {
  const whom = name ?? "every agent";
  const send = (reason: string | null) =>
    request(halted ? "DELETE" : "PUT", "/agent/halt", { query: { agent: name }, body: { reason } });
  return halted ? (
    <Confirm key="lift" label="Lift halt" title={`Lift the halt on ${whom}?`} send={send}>
      Changes can start again, within their guards and approvals.
    </Confirm>
  ) : (
    <Confirm key="halt" danger label={name ? "Halt" : "Halt all"} title={`Halt ${whom}?`} send={send}>
      No change starts, on any worker, until the halt is lifted. Observing goes on.
    </Confirm>
  );
}

function AgentCard({ agent, alone }: { agent: Agent; alone: boolean }) {
  const navigate = useNavigate();
  const { name, halt } = agent;
  const start = useCommand(() =>
    request<{ run_id: string }>("POST", "/agent/run", { query: { agent: name } }),
  );
  const runNow = () =>
    start.mutate(undefined, { onSuccess: ({ run_id }) => navigate(path`/runs/${run_id}`) });
  return (
    <article className="card stack" aria-label={name}>
      <header className="row between">
        <div>
          <h2>
            {name} {agent.mode === "simulation" && <Badge tone="busy">Simulation</Badge>}{" "}
            <Badge tone="quiet">{agent.safety_mode === "manual" ? "Manual mode" : "Auto mode"}</Badge>
          </h2>
          {agent.description && <p className="muted">{agent.description}</p>}
          <p className="muted small">
            {agent.next_run === null ? (
              "No schedule"
            ) : (
              <>
                Next run <Time at={agent.next_run} />
              </>
            )}{" "}
            · {agent.model ? `${agent.model.name} (${agent.model.provider})` : "No model"} ·{" "}
            <Link to={withQuery("/runs", { agent: name })}>Runs</Link>
          </p>
        </div>
        <div className="row">
          {useMayAct() && (
            <SteadyButton disabled={start.isPending} onClick={runNow}>
              Run now
            </SteadyButton>
          )}
          {halt?.every_agent ? (
            alone && <HaltButton halted />
          ) : (
            <HaltButton name={name} halted={halt !== null} />
          )}
        </div>
      </header>
      <Failure error={start.error} />
      {halt && (
        <Notice tone="bad">
          <span>
            Halted by {halt.by} <Time at={halt.at} />
            {halt.reason && `: ${halt.reason}`}
          </span>
        </Notice>
      )}
      <div className="columns">
        <div className="stack">
          <Sources agent={agent} />
          <Budgets agent={agent} />
        </div>
        <Outcomes agent={name} />
      </div>
      <Rules agent={agent} />
    </article>
  );
}
