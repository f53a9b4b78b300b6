import { Link } from "react-router";
import type { Action } from "../api/types";
import { byProposal, runbookTitle } from "../runbooks/names";
import { Progress, Steps } from "../runbooks/Steps";
import { runOf } from "../runs/address";
import { Retry } from "../runs/Retry";
import { hasStarted } from "../runs/standing";
import { Time } from "../ui/Time";
import { Blocked } from "./Blocked";
import { Part, useFirst } from "./Part";

const isBlocked = (steps: Action[]) => steps.every(({ state }) => state === "blocked" || state === "skipped");

/** Each proposal that has begun or ended, with the path that its runbook took. What only waits has a card above. */
export function Responses({ actions }: { actions: Action[] }) {
  const all = byProposal(actions).filter((steps) => steps.some(hasStarted));
  const tried = all.filter((steps) => !isBlocked(steps));
  const [shown, more] = useFirst("responses", tried, 5);
  return (
    <Part title="What was done">
      {tried.length === 0 && <p className="muted">Nothing has been changed.</p>}
      {shown.map((steps) => (
        <div key={steps[0].proposal_id} className="response">
          <p className="muted small">
            {runbookTitle(steps) ?? `Rule ${steps[0].rule}`} · <Time at={steps[0].ts} /> ·{" "}
            <Link to={runOf(steps[0])}>View run</Link>
          </p>
          <Steps steps={steps}>
            {(step) => (
              <>
                <Progress step={step} />
                <Retry action={step} />
              </>
            )}
          </Steps>
        </div>
      ))}
      {more}
      <Blocked
        steps={all.filter(isBlocked).flatMap((steps) => steps.find(({ state }) => state === "blocked") ?? [])}
      />
    </Part>
  );
}
