import type { Agent, Budget } from "../api/types";
import { count, duration } from "../ui/format";
import { Section } from "../ui/Page";

export function Budgets({ agent: { budgets, model } }: { agent: Agent }) {
  const ofModel = model
    ? [
        { label: "Model requests today", used: model.today.api_calls, max: model.max_api_calls_per_day },
        { label: "Model tokens today", used: model.today.tokens, max: model.max_tokens_per_day },
      ].flatMap(({ max, ...rest }) => (max === null ? [] : { max, ...rest }))
    : [];
  return (
    <Section title="Budgets">
      {budgets.length + ofModel.length === 0 && <p className="muted small">None is set.</p>}
      {[...budgets.entries()].map(([place, budget]) => (
        <OfChanges key={place} budget={budget} />
      ))}
      {ofModel.map((each) => (
        <Meter key={each.label} {...each} />
      ))}
    </Section>
  );
}

/** A budget for each target or rule is as many budgets, so each that has spent some has a meter of its own. */
function OfChanges({ budget: { max, per, scope, actions, left, spent, exhausted } }: { budget: Budget }) {
  const label = `${actions.join(", ") || "Changes"} ${per === "day" ? "today" : `per ${duration(per)}`}`;
  if (scope === "agent") return <Meter label={label} used={max - left} max={max} />;
  return (
    <div className="stack tight small">
      <div className="row between">
        {label}
        <strong>
          {max.toLocaleString()} for each {scope}
        </strong>
      </div>
      <div className="spenders stack tight">
        {spent.map(({ by, count }) => (
          <Meter key={by} label={by} used={count} max={max} />
        ))}
        {exhausted > spent.length && (
          <p className="alarm">and {count(exhausted - spent.length, `more ${scope}`)} with none left</p>
        )}
      </div>
    </div>
  );
}

function Meter({ label, used, max }: { label: string; used: number; max: number }) {
  const left = Math.max(0, max - used);
  return (
    <div className="small">
      <div className="row between">
        {label}
        <strong className={left ? undefined : "alarm"}>
          {left.toLocaleString()} of {max.toLocaleString()} left
        </strong>
      </div>
      <div className="meter" aria-hidden>
        <div style={{ width: `${max && (100 * left) / max}%` }} />
      </div>
    </div>
  );
}
