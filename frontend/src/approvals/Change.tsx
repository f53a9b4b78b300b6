import { lazy, Suspense, use } from "react";
import type { Action } from "../api/types";
import { quotes, ShownReport } from "../runs/quotes";
import { Facts } from "../ui/data";
import { isEmpty } from "../ui/format";
import { Section } from "../ui/Page";
import { differences } from "./diff";

// The parser is large, and only a model's proposal needs it.
const Markdown = lazy(async () => ({ default: (await import("../ui/Markdown")).Markdown }));

/** In these a rollback may have been tried, so the plan's promise of one no longer tells. */
const AFTER_ROLLBACK = ["ineffective", "rolled_back", "unknown"];

function aboutUndo({ can_undo, left_in_place, runbook, state }: Action): string | null {
  if (runbook?.changes === false) return null;
  if (!can_undo) return "Standwatch cannot take this back";
  return left_in_place || AFTER_ROLLBACK.includes(state) ? null : "can be taken back";
}

export function Change({ action, compact }: { action: Action; compact?: boolean }) {
  const rows = differences(action.before, action.after);
  const [only] = rows;
  const undo = aboutUndo(action);
  const summarySaysIt = rows.length === 1 && action.summary.endsWith(`${only?.before} → ${only?.after}`);
  return (
    <div className="stack tight">
      <p className={summarySaysIt && !compact ? "headline" : "prose"}>{action.summary}</p>
      {rows.length > 0 && !summarySaysIt && (
        <dl className="facts">
          {rows.map(({ field, before, after }) => (
            <div key={field}>
              <dt>{field || "value"}</dt>
              <dd>
                {before !== after && !isEmpty(action.before) && (
                  <>
                    <del>{before ?? "none"}</del> →{" "}
                  </>
                )}
                {before === after ? after : <ins>{after ?? "none"}</ins>}
              </dd>
            </div>
          ))}
        </dl>
      )}
      {action.summary && (
        <p className="muted small">
          <code>{action.type}</code>
          {action.amount !== null && ` · amount ${action.amount.toLocaleString()}`}
          {undo && ` · ${undo}`}
        </p>
      )}
    </div>
  );
}

export function Sender({ action: { sender } }: { action: Action }) {
  return sender && sender !== "standwatch" && <p className="muted small">Sent by {sender}</p>;
}

export function Why({ action }: { action: Action }) {
  const why = quotes(use(ShownReport), action) ? "See the model’s report on this page." : action.why;
  if (action.source !== null) {
    return (
      <Section title="Why">
        <p className="prose">{action.why}</p>
        <Sender action={action} />
      </Section>
    );
  }
  return (
    <Section
      title={
        action.proposer
          ? `Why, in the words of ${action.proposer}, an outside agent`
          : "Why, in the model’s words"
      }
    >
      <Suspense fallback={<p className="prose">{why}</p>}>
        <Markdown text={why || "It gave no reason."} />
      </Suspense>
      {!isEmpty(action.params) && <Facts of={action.params} />}
      <Sender action={action} />
    </Section>
  );
}
