import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { get } from "../api/http";
import type { Span } from "../api/types";
import type { Tone } from "../ui/Badge";
import { serverNow } from "../ui/clock";
import { moment } from "../ui/format";
import { Loaded } from "../ui/states";

const RANGES = {
  "24 hours": { step: 3600, count: 24 },
  "7 days": { step: 86400, count: 7 },
  "30 days": { step: 86400, count: 30 },
};
type Range = keyof typeof RANGES;

const GROUPS: { label: string; tone: Tone; states: string[] }[] = [
  { label: "verified", tone: "good", states: ["verified"] },
  { label: "applied", tone: "busy", states: ["applied", "unverified"] },
  { label: "went badly", tone: "bad", states: ["failed", "unknown", "ineffective", "rolled_back"] },
  { label: "open", tone: "waiting", states: ["pending", "awaiting_approval", "applying", "verifying"] },
  {
    label: "not applied",
    tone: "quiet",
    states: ["simulated", "blocked", "rejected", "expired", "stale", "cancelled", "skipped"],
  },
];

const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);

function tally(spans: Span[]) {
  return GROUPS.map((group) => ({
    ...group,
    count: sum(spans.flatMap((span) => group.states.map((state) => span.states[state] ?? 0))),
  })).filter(({ count }) => count > 0);
}

/** Spans begin on the viewer's own hours and midnights. */
function read(agent: string, range: Range) {
  const { step, count } = RANGES[range];
  const now = new Date(serverNow() * 1000);
  const last = step === 3600 ? now.setMinutes(0, 0, 0) : now.setHours(0, 0, 0, 0);
  return get<{ spans: Span[] }>("/agent/outcomes", {
    agent,
    step,
    count,
    start: last / 1000 - step * (count - 1),
  });
}

export function Outcomes({ agent }: { agent: string }) {
  const [range, setRange] = useState<Range>("7 days");
  const query = useQuery({
    queryKey: ["outcomes", agent, range],
    queryFn: () => read(agent, range),
    placeholderData: keepPreviousData,
  });
  return (
    <section className="section">
      <div className="row between">
        <h3>Outcomes</h3>
        <select
          className="compact"
          aria-label="Period"
          value={range}
          onChange={(event) => setRange(event.target.value as Range)}
        >
          {Object.keys(RANGES).map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </div>
      <Loaded query={query} what="outcomes">
        {({ spans }) => <Bars spans={spans} hourly={range === "24 hours"} />}
      </Loaded>
    </section>
  );
}

function Bars({ spans, hourly }: { spans: Span[]; hourly: boolean }) {
  const most = Math.max(...spans.map((span) => sum(Object.values(span.states))));
  // Noon names the right day on both sides of a change of the clocks.
  const name = ({ start }: Span) =>
    hourly
      ? moment(start, { timeStyle: "short" })
      : moment(start + 43200, { month: "short", day: "numeric" });
  if (most === 0) return <p className="muted small">No action was proposed in this period.</p>;
  return (
    <>
      <div className="bars">
        {spans.map((span) => {
          const parts = tally([span]);
          const told = `${name(span)}: ${parts.map((part) => `${part.count} ${part.label}`).join(", ") || "nothing"}`;
          return (
            <div key={span.start} role="img" aria-label={told} title={told}>
              {parts.map(({ tone, count }) => (
                <span key={tone} className={tone} style={{ height: `${(100 * count) / most}%` }} />
              ))}
            </div>
          );
        })}
      </div>
      <div className="row between muted small">
        <span>{spans[0] && name(spans[0])}</span>
        <span>
          at most {most} {hourly ? "an hour" : "a day"}
        </span>
        <span>{hourly ? "Now" : "Today"}</span>
      </div>
      <ul className="row small">
        {tally(spans).map(({ tone, count, label }) => (
          <li key={tone}>
            <span className={`dot ${tone}`} /> {count} {label}
          </li>
        ))}
      </ul>
    </>
  );
}
