import type { Agent, Budget } from "../api/types";
import { duration } from "../ui/format";
import { Section } from "../ui/Page";

interface Allowance {
  label: string;
  left: number;
  max: number;
  note?: string;
}

function ofChanges({ max, per, scope, actions, left, spent }: Budget): Allowance {
  const period = per === "day" ? "today" : `per ${duration(per)}`;
  const label = `${actions.join(", ") || "Changes"} ${period}${scope === "agent" ? "" : `, for each ${scope}`}`;
  const note = scope === "agent" ? "" : spent.map(({ by, count }) => `${by} has used ${count}`).join(" · ");
  return { label, left, max, note };
}

function ofModel(label: string, used: number, max: number | null): Allowance[] {
  return max === null ? [] : [{ label, left: Math.max(0, max - used), max }];
}

export function Budgets({ agent: { budgets, model } }: { agent: Agent }) {
  const allowances = budgets.map(ofChanges);
  if (model) {
    allowances.push(
      ...ofModel("Model requests today", model.today.api_calls, model.max_api_calls_per_day),
      ...ofModel("Model tokens today", model.today.tokens, model.max_tokens_per_day),
    );
  }
  return (
    <Section title="Budgets">
      {allowances.length === 0 && <p className="muted small">None is set.</p>}
      {allowances.map(({ label, left, max, note }) => (
        <div key={`${label} ${max}`} className="small">
          <div className="row between">
            {label}
            <strong className={left ? undefined : "alarm"}>
              {left.toLocaleString()} of {max.toLocaleString()} left
            </strong>
          </div>
          <div className="meter" aria-hidden>
            <div style={{ width: `${max && (100 * left) / max}%` }} />
          </div>
          {note && <p className="muted">{note}</p>}
        </div>
      ))}
    </Section>
  );
}
