import { Link } from "react-router";
import { path } from "../api/http";
import { useRun } from "../api/queries";
import { Change } from "../approvals/Change";
import { Decisions } from "../approvals/Decisions";
import { useProposal } from "../approvals/proposals";
import { Verdict } from "../approvals/Verdict";
import { byProposal, runbookTitle } from "../runbooks/names";
import { Progress, Steps } from "../runbooks/Steps";
import { ActionBadge, ActionNotice } from "../runs/standing";
import { StateBadge } from "../ui/Badge";
import { Loaded } from "../ui/states";

/** What the model proposed in a chat, as its run now stands. */
export function Proposal({ runId, action: name }: { runId: string; action: string }) {
  const query = useRun(runId);
  const proposals = byProposal(query.data?.actions ?? []);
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
                {!["awaiting_approval", "rejected"].includes(action.state) && (
                  <p className="muted small">{action.reason}</p>
                )}
                <ActionNotice action={action} />
              </div>
            ))
          )
        }
      </Loaded>
      {proposals.map(([{ proposal_id: id }]) => (
        <Approval key={id} id={id} />
      ))}
    </article>
  );
}

function Approval({ id }: { id: string }) {
  return (
    <Loaded query={useProposal(id)} what="the approval">
      {(proposal) => (
        <>
          <Decisions proposal={proposal} />
          <Verdict proposal={proposal} />
        </>
      )}
    </Loaded>
  );
}
