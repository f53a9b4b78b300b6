import { useState } from "react";
import { Link } from "react-router";
import { path } from "../api/http";
import { useRun } from "../api/queries";
import { Change } from "../approvals/Change";
import { useProposal } from "../approvals/proposals";
import { Verdict } from "../approvals/Verdict";
import { runbookTitle } from "../runbooks/names";
import { Progress, Steps } from "../runbooks/Steps";
import { ActionBadge, ActionNotice, needsApproval } from "../runs/standing";
import { StateBadge } from "../ui/Badge";
import { Loaded } from "../ui/states";

/** What the model proposed in a chat, as its run now stands. */
export function Proposal({ runId, action: name }: { runId: string; action: string }) {
  const query = useRun(runId);
  // The buttons outlast the wait, to tell whoever answers too late.
  const [asked, setAsked] = useState<string>();
  const asking = query.data?.actions.find(needsApproval)?.proposal_id;
  if (asking && asking !== asked) setAsked(asking);
  return (
    <article className="card stack tight" aria-label={`Proposal: ${name}`}>
      <div className="row between">
        <span className="label">Proposal</span>
        <Link className="small" to={path`/runs/${runId}`}>
          View run
        </Link>
      </div>
      <Loaded query={query} what="the proposal">
        {(run) =>
          run.actions.length === 0 ? (
            <p>
              <strong>{name}</strong> <StateBadge state={run.status} />
            </p>
          ) : runbookTitle(run.actions) ? (
            <Steps steps={run.actions}>
              {(step) => (
                <>
                  <Progress step={step} />
                  <ActionNotice action={step} />
                </>
              )}
            </Steps>
          ) : (
            run.actions.map((action) => (
              <div key={action.id} className="stack tight">
                <p>
                  <strong>
                    {action.name} on {action.target_name}
                  </strong>{" "}
                  <ActionBadge action={action} />
                </p>
                <Change action={action} />
                {action.state !== "awaiting_approval" && <p className="muted small">{action.reason}</p>}
                <ActionNotice action={action} />
              </div>
            ))
          )
        }
      </Loaded>
      {asked && <Buttons id={asked} />}
    </article>
  );
}

function Buttons({ id }: { id: string }) {
  return (
    <Loaded query={useProposal(id)} what="the approval">
      {(proposal) => <Verdict proposal={proposal} />}
    </Loaded>
  );
}
