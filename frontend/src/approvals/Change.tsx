import type { Action } from "../api/types";
import { Facts } from "../ui/data";
import { isEmpty } from "../ui/format";
import { Markdown } from "../ui/Markdown";
import { Section } from "../ui/Page";
import { differences } from "./diff";

export function Change({ action }: { action: Action }) {
  const rows = differences(action.before, action.after);
  const [only] = rows;
  const summarySaysIt = rows.length === 1 && action.summary.endsWith(`${only?.before} → ${only?.after}`);
  return (
    <div className="stack tight">
      <p className={summarySaysIt ? "headline" : "prose"}>{action.summary}</p>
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
          {action.amount !== null && ` · amount ${action.amount.toLocaleString()}`} ·{" "}
          {action.can_undo ? "can be taken back" : "Standwatch cannot take this back"}
        </p>
      )}
    </div>
  );
}

export function Why({ action }: { action: Action }) {
  if (action.source !== null) {
    return (
      <Section title="Why">
        <p className="prose">{action.why}</p>
      </Section>
    );
  }
  return (
    <Section title="Why, in the model’s words">
      <Markdown text={action.why || "It gave no reason."} />
      {!isEmpty(action.params) && <Facts of={action.params} />}
    </Section>
  );
}
