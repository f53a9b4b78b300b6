import type { ReactNode } from "react";
import type { Run, Stage } from "../api/types";
import { OutcomeBadges } from "../changes/outcome";
import { Badge, StateBadge } from "../ui/Badge";
import { count, isEmpty, sentence } from "../ui/format";
import { quotes } from "./quotes";

export function Stages({ run }: { run: Run }) {
  const { observe, decide, act } = run.stages;
  const unseen = observe.status === "failed" && decide.decision === "no_action_needed";
  return (
    <ol className="card stages" aria-label="Stages">
      <StageView name="Observe" stage={observe}>
        {observe.status !== "failed" && <Observed stage={observe} />}
      </StageView>
      {unseen && decide.status === "completed" ? (
        <StageView name="Decide" stage={{ status: "skipped" }}>
          <p>No source could be read, so it is not known whether anything needs doing.</p>
        </StageView>
      ) : (
        <StageView name="Decide" stage={decide}>
          <Decided run={run} />
        </StageView>
      )}
      {run.actions.length > 0 ? (
        <StageView name="Act" stage={act} badge={<OutcomeBadges actions={run.actions} />}>
          <p>{count(run.actions.length, "action")}</p>
        </StageView>
      ) : (
        <StageView name="Act" stage={unseen ? { status: act.status } : act} />
      )}
    </ol>
  );
}

function Observed({ stage: { data_sources = [], errors = {}, warnings = {} } }: { stage: Stage }) {
  const read = data_sources.filter((source) => !(source in errors));
  return (
    <>
      {read.length > 0 && <p>Read {read.join(", ")}</p>}
      {Object.entries(errors).map(([source, error]) => (
        <p key={source} className="alarm">
          {source}: {error}
        </p>
      ))}
      {Object.entries(warnings).map(([source, lines]) => (
        <p key={source} className="caution prose">
          {source} warns: {lines.join("\n")}
        </p>
      ))}
    </>
  );
}

function Decided({ run }: { run: Run }) {
  const { observe, decide } = run.stages;
  const partly = decide.status === "failed" || !isEmpty(observe.errors);
  const nothing = partly ? "Nothing was proposed, but not all could be looked at" : "No action needed";
  const quoted = new Set(
    run.actions
      .filter((action) => quotes(run.report?.text ?? "", action))
      .map(({ rule, why }) => `${rule}: ${why}`),
  );
  const reasoning = [...quoted].reduce((text, quote) => text.replaceAll(quote, ""), decide.reasoning ?? "");
  return (
    <>
      {decide.decision && (
        <p>
          {decide.decision === "no_action_needed" ? nothing : decide.decision}
          {decide.confidence != null && ` · confidence ${decide.confidence.toFixed(2)}`}
        </p>
      )}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, which a keyboard must be able to do */}
      <p className="muted prose" tabIndex={0}>
        {[reasoning.trim(), quoted.size > 0 && "The model’s report has its reasons."]
          .filter(Boolean)
          .join("\n")}
      </p>
    </>
  );
}

function StageView(props: { name: string; stage: Stage; badge?: ReactNode; children?: ReactNode }) {
  const { status, reason } = props.stage;
  // Green is kept for a change that helped.
  const usual = status === "completed" ? <Badge tone="quiet">Done</Badge> : <StateBadge state={status} />;
  return (
    <li className="stack tight">
      <div className="row between">
        <h2>{props.name}</h2>
        {props.badge ?? usual}
      </div>
      <div className="small">
        {props.children}
        {reason && <p className={status === "failed" ? "alarm" : "muted"}>{sentence(reason)}</p>}
      </div>
    </li>
  );
}
