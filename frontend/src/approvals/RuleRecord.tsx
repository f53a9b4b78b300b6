import type { Rule } from "../api/types";
import { duration, words } from "../ui/format";

const COUNTS = [
  "proposed",
  "approved",
  "rejected",
  "verified",
  "ineffective",
  "rolled_back",
  "failed",
] as const;

export function RuleRecord({ rule: { record } }: { rule: Rule }) {
  const counts = COUNTS.filter((name) => record[name] > 0).map((name) => `${record[name]} ${words(name)}`);
  return (
    <div className="stack tight">
      {record.confidence !== null && (
        <dl className="figures">
          <div title="(verified + 1) ÷ (verified + rejected + failed + ineffective + rolled back + 2)">
            <dt>Confidence</dt>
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
        {counts.length ? counts.join(" · ") : "It has proposed nothing yet"}
        {counts.length > 0 && record.confidence === null && " · no verified outcome yet"}
      </p>
    </div>
  );
}
