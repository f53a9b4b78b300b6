import { type ReactNode, useEffect, useRef, useState } from "react";
import { Link } from "react-router";
import { path } from "../api/http";
import type { Action, Proposal } from "../api/types";
import { InBrief } from "../incidents/badges";
import { titleOf } from "../runbooks/names";
import { Progress, Steps } from "../runbooks/Steps";
import { runOf } from "../runs/address";
import { Retry, RetryLinks } from "../runs/Retry";
import { ActionBadge, ActionNotice, hasStarted, waitsInVain } from "../runs/standing";
import { Badge } from "../ui/Badge";
import { sentence } from "../ui/format";
import { Section } from "../ui/Page";
import { Loaded } from "../ui/states";
import { Time } from "../ui/Time";
import { Change, Why } from "./Change";
import { Decisions } from "./Decisions";
import { EvidenceView } from "./Evidence";
import { useProposal, waitingIn } from "./proposals";
import { RuleRecord } from "./RuleRecord";
import { Settle } from "./Settle";
import { TimeLeft } from "./TimeLeft";
import { Verdict } from "./Verdict";

interface Props {
  id: string;
  /** Shown once the proposal waits for no approval: where to go from here. */
  afterwards?: ReactNode;
}

/** One proposal as it now stands, with all that a person can do about it. */
export function ApprovalCard({ id, afterwards }: Props) {
  return (
    <Loaded query={useProposal(id)} what="the proposal">
      {(proposal) => <Card key={id} proposal={proposal} afterwards={afterwards} />}
    </Loaded>
  );
}

function Card({ proposal, afterwards }: { proposal: Proposal; afterwards: ReactNode }) {
  const { actions, rule, title } = proposal;
  const [asking] = waitingIn(proposal);
  const main = actions.find((each) => each.runbook?.changes ?? true) ?? actions[0];
  const isRunbook = actions.some((each) => each.runbook);
  const stopper = actions.findLast((each) => each.can_retry);
  const grounds = (
    <>
      <Why action={main} />
      <Section title={`Record of ${rule.name}`}>
        <RuleRecord rule={rule} />
      </Section>
    </>
  );
  // What has happened comes first, unless the card was opened to answer a question. The order then stays.
  const [newsFirst] = useState(!asking);
  const outcome = useRef<HTMLDivElement>(null);
  const isAsking = !!asking;
  useEffect(() => {
    // The button that had the focus has gone.
    if (!isAsking && !newsFirst && document.activeElement === document.body) {
      outcome.current?.focus({ preventScroll: true });
    }
  }, [isAsking, newsFirst]);
  const states = actions.map(({ state }) => state).join();
  // biome-ignore lint/correctness/useExhaustiveDependencies: each new state may make the outcome longer
  useEffect(() => {
    if (document.activeElement === outcome.current) outcome.current?.scrollIntoView({ block: "nearest" });
  }, [states]);
  const news = (
    <>
      <div className="stack tight outcome" role="status" ref={outcome} tabIndex={-1}>
        {!asking && <Decisions proposal={proposal} />}
        {!isRunbook && <Outcomes actions={actions} />}
      </div>
      {noticed(actions).map((action) => (
        <ActionNotice key={action.id} action={action} named={actions.length > 1} />
      ))}
      {actions.map((action) => (
        <Settle
          key={action.id}
          action={action}
          unknown={proposal.unknown.find(({ id }) => id === action.id)}
        />
      ))}
      {stopper && <Retry action={stopper} named />}
    </>
  );
  return (
    <article className="card approval" aria-label={title}>
      <header className="card-head">
        <div>
          <h2>{title}</h2>
          {proposal.heading?.title && (
            <p className="small">
              <InBrief incident={proposal.heading} />
            </p>
          )}
          <p className="muted small">
            {proposal.agent} · proposed <Time at={main.ts} /> ·{" "}
            {proposal.incident_id && (
              <>
                <Link to={path`/incidents/${proposal.incident_id}`}>View incident</Link> ·{" "}
              </>
            )}
            <Link to={runOf(main)}>View run</Link>
          </p>
          <RetryLinks action={main} />
        </div>
        {asking && <TimeLeft until={asking.expires_at} />}
        {proposal.unknown.length > 0 && <Badge tone="bad">Outcome unknown</Badge>}
        {actions.some((each) => each.left_in_place) && <Badge tone="bad">Left in place</Badge>}
      </header>
      {newsFirst && (
        <div className="stack tight news">
          {news}
          {!asking && afterwards}
        </div>
      )}
      {isRunbook ? (
        <div className="columns wide-first">
          <Section title="Steps">
            <Plans steps={actions} />
          </Section>
          <div className="stack">
            {grounds}
            <EvidenceView actionId={main.id} />
          </div>
        </div>
      ) : (
        <div className="columns">
          <div className="stack">
            <Section title="What changes">
              <Plans steps={actions} />
            </Section>
            {grounds}
          </div>
          <EvidenceView actionId={main.id} />
        </div>
      )}
      <footer className="card-foot stack tight">
        {!newsFirst && news}
        <Verdict proposal={proposal} />
        {!asking && !newsFirst && afterwards}
      </footer>
    </article>
  );
}

/** That the problem has gone is said once, and not for each step that waits. */
const noticed = (actions: Action[]) =>
  actions.filter((each) => !waitsInVain(each) || each === actions.find(waitsInVain));

/** What each step of a proposal would do, or has done. */
export function Plans({ steps, compact }: { steps: Action[]; compact?: boolean }) {
  if (steps.some((each) => each.runbook))
    return <Steps steps={steps}>{(step) => <Progress step={step} />}</Steps>;
  return steps.map((step, index) => (
    <div key={step.id} className="stack tight">
      {steps.length > 1 && (
        <strong>
          {index + 1}. {titleOf(step)}
        </strong>
      )}
      <Change action={step} compact={compact} />
    </div>
  ));
}

/** A runbook's steps show this themselves. A rejection's reason stands with who gave it. */
function Outcomes({ actions }: { actions: Action[] }) {
  return actions.filter(hasStarted).map((action) => (
    <p key={action.id}>
      <ActionBadge action={action} /> {actions.length > 1 && <strong>{action.name} </strong>}
      {action.state !== "rejected" && <span className="muted">{sentence(action.reason ?? "")}</span>}
    </p>
  ));
}
