import { ExternalLink } from "lucide-react";
import { useRef, useState } from "react";
import { Link, useNavigate } from "react-router";
import { path, request, withQuery } from "../api/http";
import { useAgents, useCommand } from "../api/queries";
import type { Agent } from "../api/types";
import { useMayAct, useMayOpenPrefect } from "../shell/caller";
import { AgentPicker } from "../ui/AgentPicker";
import { useAddress } from "../ui/address";
import { Badge } from "../ui/Badge";
import { Confirm } from "../ui/Confirm";
import { Page } from "../ui/Page";
import { SteadyButton } from "../ui/SteadyButton";
import { Failure, Loaded } from "../ui/states";
import { Time } from "../ui/Time";
import { Budgets } from "./Budgets";
import { Outcomes } from "./Outcomes";
import { PERIODS, type Period, periodOf } from "./period";
import { ReloadButton, type Reloaded, ReloadResult } from "./Reload";
import { Rules } from "./Rules";
import { Sources } from "./Sources";
import { Worth } from "./Worth";

export function AgentsPage() {
  const query = useAgents();
  const agents = query.data?.agents ?? [];
  const allHalted = agents.some(({ halts }) => halts.some((halt) => halt.agent === null));
  const prefect = useMayOpenPrefect();
  const [address, change] = useAddress();
  const [reloaded, setReloaded] = useState<Reloaded>();
  const chosen = agents.filter(({ name }) => name === address.get("agent"));
  const period = periodOf(address.get("period"));
  const tools = query.data && (
    <>
      {prefect && (
        <a className="button" href={query.data.prefect_ui_url} target="_blank" rel="noreferrer">
          Schedules in Prefect <ExternalLink size={14} aria-hidden />
        </a>
      )}
      <ReloadButton onDone={setReloaded} />
      {agents.length > 1 && !allHalted && <HaltButton />}
    </>
  );
  return (
    <Page title="Agents" tools={tools}>
      {reloaded && <ReloadResult result={reloaded} />}
      <div className="row">
        <AgentPicker value={chosen[0]?.name ?? ""} any="All agents" onChange={(agent) => change({ agent })} />
        <select
          aria-label="Period"
          value={period.name}
          onChange={(event) => change({ period: event.target.value })}
        >
          {PERIODS.map(({ name, label }) => (
            <option key={name} value={name}>
              Last {label}
            </option>
          ))}
        </select>
      </div>
      <Loaded query={query} what="agents">
        {() =>
          (chosen.length ? chosen : agents).map((agent) => (
            <AgentCard key={agent.name} agent={agent} period={period} />
          ))
        }
      </Loaded>
    </Page>
  );
}

/** Without a `name` it covers every agent. A halt is lifted from its banner. */
function HaltButton({ name }: { name?: string }) {
  const send = (reason: string | null) =>
    request("PUT", "/agent/halt", { query: { agent: name }, body: { reason } });
  return (
    <Confirm
      agent={name ?? null}
      danger
      label={name ? "Halt" : "Halt all"}
      title={`Halt ${name ?? "every agent"}?`}
      send={send}
    >
      No change starts, on any worker, until the halt is lifted. Observing goes on.
    </Confirm>
  );
}

function AgentCard({ agent, period }: { agent: Agent; period: Period }) {
  const navigate = useNavigate();
  const { name } = agent;
  const halted = agent.halts.length > 0;
  const start = useCommand(() =>
    request<{ run_id: string }>("POST", "/agent/run", { query: { agent: name } }),
  );
  // A second press can come before the button is drawn as disabled, or before the run's page has opened.
  const pressed = useRef(false);
  const runNow = () => {
    if (pressed.current) return;
    pressed.current = true;
    start.mutate(undefined, {
      onSuccess: ({ run_id }) => navigate(path`/runs/${run_id}`),
      onError: () => {
        pressed.current = false;
      },
    });
  };
  return (
    <article className="card stack" aria-label={name}>
      <header className="row between">
        <div>
          <h2>
            {name} {halted && <Badge tone="bad">Halted</Badge>}{" "}
            {agent.mode === "simulation" && <Badge tone="busy">Simulation</Badge>}{" "}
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
            <Link to={withQuery("/changes", { agent: name })}>Changes</Link> ·{" "}
            <Link to={withQuery("/runs", { agent: name })}>Runs</Link>
          </p>
        </div>
        <div className="row">
          {useMayAct(name) && (
            <SteadyButton disabled={start.isPending} onClick={runNow}>
              Run now
            </SteadyButton>
          )}
          {!halted && <HaltButton name={name} />}
        </div>
      </header>
      <Failure error={start.error} />
      <Worth agent={name} period={period} />
      <div className="columns">
        <div className="stack">
          <Sources agent={agent} />
          <Budgets agent={agent} />
        </div>
        <Outcomes agent={name} period={period} />
      </div>
      <Rules agent={agent} />
    </article>
  );
}
