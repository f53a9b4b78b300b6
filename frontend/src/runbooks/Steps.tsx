import { type ReactNode, useLayoutEffect, useRef } from "react";
import type { Action } from "../api/types";
import { Change } from "../approvals/Change";
import { ActionBadge } from "../changes/outcome";
import { hasStarted } from "../runs/standing";
import { Badge } from "../ui/Badge";
import { asText, sentence } from "../ui/format";
import { Time } from "../ui/Time";
import { titleOf } from "./names";

const ROLES = { step: null, fallback: "Fallback", on_failure: "Only on failure" };

/** A runbook's steps in order. `children` gives what stands under each one's heading. */
export function Steps({ steps, children }: { steps: Action[]; children(step: Action): ReactNode }) {
  return (
    <ol className="steps" aria-label="Steps">
      {steps.map((step) => {
        const role = ROLES[step.runbook?.role ?? "step"];
        return (
          <li key={step.id} className={step.state === "skipped" ? "passed-over" : undefined}>
            <span className="number">{step.runbook?.number}</span>
            <div className="stack tight">
              <div className="row between">
                <span>
                  <strong>{titleOf(step)}</strong> {role && <Badge tone="quiet">{role}</Badge>}
                </span>
                {hasStarted(step) && <ActionBadge action={step} />}
              </div>
              {children(step)}
            </div>
          </li>
        );
      })}
    </ol>
  );
}

/** The plan of a step that is yet to start, or what became of it. */
export function Progress({ step }: { step: Action }) {
  const { changes = true, conditions = [], wait_until = null } = step.runbook ?? {};
  const summary = step.summary && <p className="prose">{step.summary}</p>;
  const found = !changes && step.output != null && step.output !== "";
  if (!hasStarted(step)) {
    return (
      <>
        {step.summary && (changes || step.state !== "pending" ? <Change action={step} compact /> : summary)}
        {conditions.length > 0 && <p className="caution small prose">{sentence(conditions.join("; "))}</p>}
      </>
    );
  }
  return (
    <>
      {!found && step.type !== "wait" && step.state !== "skipped" && summary}
      {wait_until !== null ? (
        <p className="muted small">
          Ends <Time at={wait_until} />
        </p>
      ) : (
        step.reason && <p className="muted small prose">{sentence(step.reason)}</p>
      )}
      {found && <Finding output={step.output} />}
    </>
  );
}

/** Text starts scrolled to its end, where a log has its latest lines. */
function Finding({ output }: { output: unknown }) {
  const box = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => {
    if (typeof output === "string") box.current?.scrollTo(0, box.current.scrollHeight);
  }, [output]);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, which a keyboard must be able to do
    <pre ref={box} className="finding" tabIndex={0}>
      {asText(output, 2)}
    </pre>
  );
}
