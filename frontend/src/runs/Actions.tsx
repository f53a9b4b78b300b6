import { useHistory } from "../api/queries";
import type { Action, AuditEntry, Run } from "../api/types";
import { Change, Why } from "../approvals/Change";
import { EvidenceView } from "../approvals/Evidence";
import { byProposal, runbookTitle, titleOf } from "../runbooks/names";
import { Progress, Steps } from "../runbooks/Steps";
import { toneOf } from "../ui/Badge";
import { Code, Disclosure } from "../ui/data";
import { fullTime, isEmpty, moment, sentence, words } from "../ui/format";
import { Section } from "../ui/Page";
import { Loaded } from "../ui/states";
import { Retry, RetryLinks } from "./Retry";
import { ActionBadge, ActionNotice, needsApproval } from "./standing";

const OPEN_AT_FIRST = 3;

export function Actions({ run }: { run: Run }) {
  const history = useHistory(run.id);
  const ofRun = history.data?.filter((entry) => entry.action_id === null) ?? [];
  const proposals = byProposal(run.actions);
  const others = proposals.filter((steps) => !runbookTitle(steps)).flat();
  return (
    <>
      {proposals.filter(runbookTitle).map((steps) => (
        <Runbook key={steps[0].proposal_id} steps={steps} />
      ))}
      {others.length > 0 && (
        <Section title="Actions">
          {others.map((action, index) => (
            <Disclosure
              key={action.id}
              className="boxed"
              open={index < OPEN_AT_FIRST || action.left_in_place || action.can_retry}
              summary={<Heading action={action} />}
            >
              <ActionNotice action={action} />
              <Retry action={action} />
              <RetryLinks action={action} />
              <Details action={action} />
            </Disclosure>
          ))}
        </Section>
      )}
      {ofRun.length > 0 && (
        <Disclosure className="boxed" summary="The run’s own history">
          <History entries={ofRun} />
        </Disclosure>
      )}
    </>
  );
}

/** The path that it has taken so far. */
function Runbook({ steps }: { steps: [Action, ...Action[]] }) {
  const title = `Runbook ${runbookTitle(steps)}`;
  const asking = steps.some(needsApproval); // then its approval card shows the plans and the findings
  return (
    <section className="card stack" aria-label={title}>
      <div>
        <h2>{title}</h2>
        <RetryLinks action={steps[0]} />
      </div>
      <Steps steps={steps}>
        {(step) => (
          <>
            {!asking && <Progress step={step} />}
            <ActionNotice action={step} />
            <Retry action={step} />
            <Disclosure className="small" summary="Details">
              <Details action={step} />
            </Disclosure>
          </>
        )}
      </Steps>
    </section>
  );
}

function Heading({ action }: { action: Action }) {
  return (
    <>
      <strong className="grow">{titleOf(action)}</strong>
      <ActionBadge action={action} />
    </>
  );
}

function Details({ action }: { action: Action }) {
  return (
    <div className="columns">
      <div className="stack">
        {!needsApproval(action) && <PlanAndAnswer action={action} />}
        <Section title="History">
          <Loaded query={useHistory(action.run_id)} what="the history">
            {(entries) => <History entries={entries.filter((each) => each.action_id === action.id)} />}
          </Loaded>
        </Section>
      </div>
      {/* While it waits, its approval card shows these. */}
      {!needsApproval(action) && <EvidenceView actionId={action.id} />}
    </div>
  );
}

function PlanAndAnswer({ action }: { action: Action }) {
  return (
    <>
      {action.summary && (
        <Section title="Change">
          <Change action={action} />
        </Section>
      )}
      <Why action={action} />
      {action.receipt?.summary &&
        (action.receipt.summary !== action.summary || !isEmpty(action.receipt.detail)) && (
          <Section title="The target’s answer">
            <p className="prose">{action.receipt.summary}</p>
            {!isEmpty(action.receipt.detail) && (
              <Disclosure summary="Detail">
                <Code value={action.receipt.detail} />
              </Disclosure>
            )}
          </Section>
        )}
    </>
  );
}

function History({ entries }: { entries: AuditEntry[] }) {
  return (
    <ol className="timeline">
      {entries.map((entry) => (
        <li key={entry.seq}>
          <span className={`dot ${toneOf(entry.event)}`} />
          <div>
            {sentence(words(entry.event))}
            {entry.actor !== "standwatch" && ` by ${entry.actor}`}
            {entry.reason && entry.event !== "proposed" && <p className="muted prose">{entry.reason}</p>}
          </div>
          <time className="muted" title={fullTime(entry.at)}>
            {moment(entry.at, { timeStyle: "medium" })}
          </time>
        </li>
      ))}
    </ol>
  );
}
