import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link } from "react-router";
import { get, withQuery } from "../api/http";
import { LOOKS, type Outcome, OutcomeBadge } from "../changes/outcome";
import { moment } from "../ui/format";
import { Section } from "../ui/Page";
import { Loaded } from "../ui/states";
import { type Period, startOf } from "./period";

interface Span {
  start: number;
  outcomes: Partial<Record<Outcome, number>>;
}

const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);

function tally(spans: Span[]) {
  return (Object.keys(LOOKS) as Outcome[])
    .map((outcome) => ({ outcome, count: sum(spans.map((span) => span.outcomes[outcome] ?? 0)) }))
    .filter(({ count }) => count > 0);
}

/** What is blocked again at every cycle would dwarf the rest. */
const drawn = (span: Span) => tally([span]).filter(({ outcome }) => outcome !== "unchanged");

export function Outcomes({ agent, period }: { agent: string; period: Period }) {
  const { step, count } = period;
  const query = useQuery({
    queryKey: ["outcomes", agent, period.name],
    queryFn: () => get<{ spans: Span[] }>("/agent/outcomes", { agent, step, count, start: startOf(period) }),
    placeholderData: keepPreviousData,
  });
  return (
    <Section title="Actions">
      <Loaded query={query} what="outcomes">
        {({ spans }) => (
          <>
            <Bars spans={spans} hourly={step === 3600} />
            <ul className="row">
              {tally(spans).map(({ outcome, count }) => (
                <li key={outcome}>
                  <Link to={withQuery("/changes", { agent, outcome, since: spans[0]?.start })}>
                    <OutcomeBadge look={LOOKS[outcome]} count={count} />
                  </Link>
                </li>
              ))}
            </ul>
          </>
        )}
      </Loaded>
    </Section>
  );
}

function Bars({ spans, hourly }: { spans: Span[]; hourly: boolean }) {
  const most = Math.max(...spans.map((span) => sum(drawn(span).map(({ count }) => count))));
  // Noon names the right day on both sides of a change of the clocks.
  const name = ({ start }: Span) =>
    hourly
      ? moment(start, { timeStyle: "short" })
      : moment(start + 43200, { month: "short", day: "numeric" });
  if (most === 0) return <p className="muted small">Nothing was changed in this period.</p>;
  return (
    <>
      <div className="bars">
        {spans.map((span) => {
          const parts = drawn(span).reverse();
          const each = parts.map(({ outcome, count }) => `${LOOKS[outcome].label} × ${count}`);
          const told = `${name(span)}: ${each.join("; ") || "no change"}`;
          return (
            <div key={span.start} role="img" aria-label={told} title={told}>
              {parts.map(({ outcome, count }) => (
                <span
                  key={outcome}
                  className={LOOKS[outcome].tone}
                  style={{ height: `${(100 * count) / most}%` }}
                />
              ))}
            </div>
          );
        })}
      </div>
      <div className="row between muted small">
        <span>{spans[0] && name(spans[0])}</span>
        <span>
          Busiest {hourly ? "hour" : "day"}: {most.toLocaleString()}
        </span>
        <span>{hourly ? "Now" : "Today"}</span>
      </div>
    </>
  );
}
