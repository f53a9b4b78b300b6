import { Link } from "react-router";
import type { Action, Run } from "../api/types";
import { CARDS } from "../approvals/Waiting";
import { ActionDetails } from "../changes/ActionDetails";
import { ActionBadge } from "../changes/outcome";
import { byProposal, runbookTitle, titleOf } from "../runbooks/names";
import { Progress, Steps } from "../runbooks/Steps";
import { useAddress } from "../ui/address";
import { Fold } from "../ui/Fold";
import { count } from "../ui/format";
import { useLinkTo } from "../ui/Pager";
import { Retry, RetryLinks } from "./Retry";
import { ActionNotice, needsApproval, needsPerson } from "./standing";

const OPEN_AT_FIRST = 3;
const SHOWN_AT_FIRST = 30;

export const needsMending = (action: Action) => action.left_in_place || action.can_retry;

export function Actions({ run }: { run: Run }) {
  const [[address], linkTo] = [useAddress(), useLinkTo()];
  const all = byProposal(run.actions);
  const allHaveCards = all.filter((steps) => steps.some(needsPerson)).length <= CARDS;
  const most = Number(address.get("shown")) || SHOWN_AT_FIRST;
  const proposals = all.filter((steps, index) => index < most || steps.some(needsMending));
  const others = proposals.filter((steps) => !runbookTitle(steps)).flat();
  return (
    <>
      {proposals.filter(runbookTitle).map((steps) => (
        <Runbook
          key={steps[0].proposal_id}
          steps={steps}
          hasCard={allHaveCards && steps.some(needsApproval)}
        />
      ))}
      {others.length > 0 && (
        <section className="section">
          <h2>Actions</h2>
          {others.map((action, index) => (
            <Fold
              key={action.id}
              name={action.id}
              className="boxed"
              open={index < OPEN_AT_FIRST || needsMending(action)}
              summary={
                <span className="row between grow">
                  <strong>{titleOf(action)}</strong>
                  <ActionBadge action={action} />
                </span>
              }
            >
              <ActionNotice action={action} />
              <Retry action={action} />
              <RetryLinks action={action} />
              <ActionDetails action={action} hasCard={allHaveCards && needsApproval(action)} />
            </Fold>
          ))}
        </section>
      )}
      {proposals.length < all.length && (
        <Link className="button" replace to={linkTo({ shown: `${most + 100}` })}>
          Show more of the {count(all.length, "proposal")}
        </Link>
      )}
    </>
  );
}

/** The path that it has taken so far. While it has an approval card, that shows the plans and the findings. */
function Runbook({ steps, hasCard }: { steps: [Action, ...Action[]]; hasCard: boolean }) {
  const title = `Runbook ${runbookTitle(steps)}`;
  return (
    <section className="card stack" aria-label={title}>
      <div>
        <h2>{title}</h2>
        <RetryLinks action={steps[0]} />
      </div>
      <Steps steps={steps}>
        {(step) => (
          <>
            {!hasCard && <Progress step={step} />}
            <ActionNotice action={step} />
            <Retry action={step} />
            <Fold name={step.id} className="small" summary="Details">
              <ActionDetails action={step} hasCard={hasCard && needsApproval(step)} />
            </Fold>
          </>
        )}
      </Steps>
    </section>
  );
}
