import type { Action } from "../api/types";
import { Change, Why } from "../approvals/Change";
import { EvidenceView } from "../approvals/Evidence";
import { Code, Disclosure, Facts } from "../ui/data";
import { isEmpty, isRecord } from "../ui/format";
import { Section } from "../ui/Page";
import { Loaded } from "../ui/states";
import { History } from "./History";
import { type Receipt, useWholeAction, type WholeAction } from "./queries";

interface Props {
  action: Action;
  /** The page shows its approval card, which has the plan and the evidence. */
  hasCard?: boolean;
}

export function ActionDetails({ action, hasCard }: Props) {
  const query = useWholeAction(action);
  return (
    <div className="columns">
      <div className="stack">
        {!hasCard && action.summary && (
          <Section title="Change">
            <Change action={action} />
          </Section>
        )}
        {!hasCard && <Why action={action} />}
        {(action.receipt?.summary !== action.summary || !isEmpty(action.receipt?.detail)) && (
          <Answer title="The target’s answer" receipt={action.receipt} />
        )}
        <Loaded query={query} what="the history">
          {(whole) => (
            <>
              <Section title="History">
                <History entries={whole.history} />
              </Section>
              {whole.history.some(({ event }) => event === "rolling_back") && <Rollback action={whole} />}
            </>
          )}
        </Loaded>
      </div>
      {!hasCard && <EvidenceView actionId={action.id} />}
    </div>
  );
}

function Rollback({ action: { undo, receipt } }: { action: WholeAction }) {
  // `undo` and its value only tell a plug-in which of its two calls to make.
  const request =
    isRecord(undo) && Object.entries(undo).filter(([key, value]) => key !== "undo" && !isEmpty(value));
  return (
    <>
      {request && (
        <Section title="The rollback’s request">
          <Facts of={Object.fromEntries(request)} />
        </Section>
      )}
      <Answer title="The answer to the rollback" receipt={receipt?.undo} />
    </>
  );
}

function Answer({ title, receipt }: { title: string; receipt?: Receipt | null }) {
  return (
    receipt?.summary && (
      <Section title={title}>
        <p className="prose">{receipt.summary}</p>
        {!isEmpty(receipt.detail) && (
          <Disclosure summary="Detail">
            <Code value={receipt.detail} />
          </Disclosure>
        )}
      </Section>
    )
  );
}
