import { OUTCOMES, type Rule } from "../api/types";
import { Facts } from "../ui/data";
import { count, duration, words } from "../ui/format";

const LABELS: Record<string, string> = { unplanned: "could not be planned", other: "open or other" };

export function RuleRecord({ rule: { record } }: { rule: Rule }) {
  const counts = OUTCOMES.filter((name) => record[name] > 0).map(
    (name) => `${record[name]} ${LABELS[name] ?? words(name)}`,
  );
  return (
    <div className="stack tight">
      {record.confidence !== null && (
        <dl className="figures">
          <div title="(verified + applied + 1) ÷ (verified + applied + rejected + failed + ineffective + rolled back + 2)">
            <dt>Confidence, from 0 to 1</dt>
            <dd>{record.confidence.toFixed(2)}</dd>
          </div>
          {record.time_to_recover !== null && (
            <div title="From proposal to verification, on average">
              <dt>Time to recover</dt>
              <dd>{duration(record.time_to_recover)}</dd>
            </div>
          )}
        </dl>
      )}
      <p className="muted small">
        {counts.length ? `${record.proposed} proposed: ${counts.join(" · ")}` : "It has proposed nothing yet"}
        {record.approved > 0 && `. People approved ${record.approved} of them`}
        {counts.length > 0 && record.confidence === null && ". No verified outcome yet"}.
      </p>
      {Object.keys(record.fallbacks).length > 0 && (
        <Facts
          of={Object.fromEntries(
            Object.entries(record.fallbacks).map(([name, { tried, helped }]) => [
              name,
              `succeeded ${helped} of ${count(tried, "time")}`,
            ]),
          )}
        />
      )}
    </div>
  );
}
