import type { ReactNode } from "react";
import type { Run, Stage } from "../api/types";
import { StateBadge } from "../ui/Badge";
import { count, sentence } from "../ui/format";
import { runStanding } from "./standing";

export function Stages({ run }: { run: Run }) {
  const { observe, decide, act } = run.stages;
  // Until it ends, this stage has the status of the run.
  const actStatus = act.status === "awaiting_approval" ? runStanding(run).state : act.status;
  return (
    <ol className="card stages" aria-label="Stages">
      <StageView name="Observe" stage={observe}>
        {!!observe.data_sources?.length && <p>Read {observe.data_sources.join(", ")}</p>}
        {Object.entries(observe.status === "failed" ? {} : (observe.errors ?? {})).map(([source, error]) => (
          <p key={source} className="alarm">
            {source}: {error}
          </p>
        ))}
        {Object.entries(observe.warnings ?? {}).map(([source, warnings]) => (
          <p key={source} className="caution prose">
            {source} warns: {warnings.join("\n")}
          </p>
        ))}
      </StageView>
      <StageView name="Decide" stage={decide}>
        {decide.decision && (
          <p>
            {decide.decision === "no_action_needed" ? "No action needed" : decide.decision}
            {decide.confidence != null && ` · confidence ${decide.confidence.toFixed(2)}`}
          </p>
        )}
        {decide.reasoning && <p className="muted prose">{decide.reasoning}</p>}
      </StageView>
      <StageView name="Act" stage={{ ...act, status: actStatus }}>
        {run.actions.length > 0 && <p>{count(run.actions.length, "action")}</p>}
      </StageView>
    </ol>
  );
}

function StageView({ name, stage, children }: { name: string; stage: Stage; children: ReactNode }) {
  return (
    <li className="stack tight">
      <div className="row between">
        <h2>{name}</h2>
        <StateBadge state={stage.status} />
      </div>
      <div className="small">
        {children}
        {stage.reason && (
          <p className={stage.status === "failed" ? "alarm" : "muted"}>{sentence(stage.reason)}</p>
        )}
      </div>
    </li>
  );
}
