import { useQuery } from "@tanstack/react-query";
import { Check, X } from "lucide-react";
import { get, path } from "../api/http";
import { StateBadge } from "../ui/Badge";
import { Disclosure, Facts } from "../ui/data";
import { count, isEmpty } from "../ui/format";
import { Loaded } from "../ui/states";

interface Judged {
  name: string;
  target_name: string;
  state: string;
  reason: string | null;
  guards: { name: string; passed: boolean; reason: string | null }[];
}

interface Seen {
  title: string;
  verdict: string;
  reason: string;
  values: Record<string, unknown>;
  actions: Judged[];
}

export interface Explanation {
  at: number;
  summary: string;
  notes: string[];
  readings: { source: string; observations: number; error: string | null; duplicates: number }[];
  rules: {
    name: string;
    source: string;
    condition: string;
    verdict: string;
    reason: string;
    omitted: number;
    observations: Seen[];
  }[];
}

export function RunExplanation({ runId }: { runId: string }) {
  const query = useQuery({
    queryKey: ["run", runId, "explain"],
    queryFn: () => get<Explanation>(path`/agent/explain/${runId}`),
  });
  return (
    <Loaded query={query} what="the explanation">
      {(found) => <ExplanationView explanation={found} />}
    </Loaded>
  );
}

export function ExplanationView({ explanation }: { explanation: Explanation }) {
  const { summary, notes, readings, rules } = explanation;
  return (
    <div className="stack tight">
      <p className="prose">{summary}</p>
      <ul className="muted small">
        {[...new Set(notes)].map((note) => (
          <li key={note}>{note}</li>
        ))}
        {[...readings.entries()].map(([place, { source, observations, error, duplicates }]) => (
          <li key={place} className={error ? "alarm" : undefined}>
            {source}: {error ?? count(observations, "observation")}
            {duplicates > 0 && `, ${count(duplicates, "duplicate")}`}
          </li>
        ))}
      </ul>
      {rules.map((rule) => (
        <Disclosure
          key={rule.name}
          className="boxed"
          open={rule.observations.length > 0 && (rules.length < 4 || rule.verdict !== "not_matched")}
          summary={
            <>
              <strong className="grow">{rule.name}</strong>
              <StateBadge state={rule.verdict} />
            </>
          }
        >
          <p className="muted small">
            {rule.source}: <code>{rule.condition}</code>
          </p>
          {rule.observations.length !== 1 && <p className="small">{rule.reason}</p>}
          {[...rule.observations.entries()].map(([place, seen]) => (
            <SeenView key={place} seen={seen} />
          ))}
          {rule.omitted > 0 && <p className="muted small">and {count(rule.omitted, "more observation")}</p>}
        </Disclosure>
      ))}
    </div>
  );
}

function SeenView({ seen }: { seen: Seen }) {
  return (
    <div className="seen stack tight small">
      <code>{seen.title}</code>
      <p className="prose">{seen.reason}</p>
      {!isEmpty(seen.values) && <Facts of={seen.values} />}
      {[...seen.actions.entries()].map(([place, action]) => (
        <div key={place} className="stack tight">
          <p>
            <strong>
              {action.name} on {action.target_name}
            </strong>{" "}
            <StateBadge state={action.state} /> <span className="muted">{action.reason}</span>
          </p>
          <ul className="row guards" aria-label="Guards">
            {action.guards.map(({ name, passed, reason }) => (
              <li key={name} className={passed ? "muted" : "alarm"}>
                {passed ? <Check size={14} aria-label="passed" /> : <X size={14} aria-label="stopped by" />}{" "}
                {name}
                {!passed && reason !== action.reason && ` (${reason})`}
              </li>
            ))}
          </ul>
        </div>
      ))}
    </div>
  );
}
