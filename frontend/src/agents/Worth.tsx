import { keepPreviousData, useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Link } from "react-router";
import { get, withQuery } from "../api/http";
import { Fold } from "../ui/Fold";
import { count, duration } from "../ui/format";
import { Section } from "../ui/Page";
import { Loaded } from "../ui/states";
import { type Period, startOf } from "./period";

/** Each is a number of proposals. */
interface Figures {
  tried: number;
  fixed: number;
  not_helped: number;
  failed: number;
  unchecked: number;
  other: number;
  questions_saved: number;
  acted_alone: number;
  /** Of those that acted alone. */
  earned: number;
  symptoms_held: number;
}

interface AgentWorth extends Figures {
  since: number;
  time_to_recover: number | null;
  rules: (Figures & { name: string })[];
  never_help: string[];
  close_to_autonomy: { name: string; streak: number; needed: number }[];
}

export function Worth({ agent, period }: { agent: string; period: Period }) {
  const query = useQuery({
    queryKey: ["worth", agent, period.name],
    queryFn: () => get<AgentWorth>("/agent/worth", { agent, since: startOf(period) }),
    placeholderData: keepPreviousData,
  });
  return (
    <Loaded query={query} what="the figures">
      {(worth) => (
        <div className="stack" aria-busy={query.isPlaceholderData}>
          <Totals worth={worth} />
          <NotableRules agent={agent} worth={worth} />
          <Fold name={`counted-${agent}`} className="small muted" summary="How these are counted">
            <p>
              A try is a proposal of this period that made or attempted a change. It fixed its problem if the
              check afterwards found the problem gone, and it stayed away for the cooldown. That does not
              prove that the change was the cause.
            </p>
            <p>
              Time to recover runs from the proposal to that check, and includes any wait for approval. A
              question is saved by each proposal that made its change without asking anyone, and by each
              symptom that was held and would have asked.
            </p>
          </Fold>
        </div>
      )}
    </Loaded>
  );
}

function Totals({ worth }: { worth: AgentWorth }) {
  const {
    tried,
    fixed,
    time_to_recover: time,
    questions_saved: saved,
    acted_alone,
    earned,
    symptoms_held,
  } = worth;
  return (
    <dl className="worth">
      <Figure name="Problems fixed" value={fixed.toLocaleString()}>
        {tried ? `of ${tried.toLocaleString()} tried${otherEnds(worth, ": ")}` : "No change was tried"}
      </Figure>
      <Figure name="Time to recover" value={time === null ? "None yet" : duration(time)}>
        {time === null ? "It needs a verified fix" : `the median of ${count(fixed, "fixed problem")}`}
      </Figure>
      <Figure name="Questions saved" value={saved.toLocaleString()}>
        {acted_alone.toLocaleString()} acted without asking
        {earned > 0 && ` (${earned.toLocaleString()} by earned autonomy)`}
        {symptoms_held > 0 && `, ${count(symptoms_held, "symptom")} held`}
      </Figure>
    </dl>
  );
}

function otherEnds({ not_helped, failed, unchecked, other }: Figures, lead: string): string {
  const ends = {
    "did not help": not_helped,
    failed,
    "not checked": unchecked,
    "unfinished or not known": other,
  };
  const told = Object.entries(ends).flatMap(([end, number]) =>
    number ? `${number.toLocaleString()} ${end}` : [],
  );
  return told.length ? lead + told.join(", ") : "";
}

function Figure({ name, value, children }: { name: string; value: string; children: ReactNode }) {
  return (
    <div>
      <dt className="label">{name}</dt>
      <dd className="headline">{value}</dd>
      <dd className="muted small">{children}</dd>
    </div>
  );
}

function NotableRules({ agent, worth }: { agent: string; worth: AgentWorth }) {
  const link = (rule: string, since?: number) => (
    <Link to={withQuery("/changes", { agent, rule, since })}>{rule}</Link>
  );
  const useless = worth.rules.filter(({ name }) => worth.never_help.includes(name));
  return (
    <>
      {useless.length > 0 && (
        <Section title="Rules that never helped">
          {useless.map((rule) => (
            <p key={rule.name}>
              {link(rule.name, worth.since)} fixed none of {rule.tried.toLocaleString()}
              {otherEnds(rule, ": ")}
            </p>
          ))}
        </Section>
      )}
      {worth.close_to_autonomy.length > 0 && (
        <Section title="Rules close to autonomy">
          {worth.close_to_autonomy.map(({ name, streak, needed }) => (
            <p key={name}>
              {link(name)} acts alone after {count(needed - streak, "more verified approval")} in a row
            </p>
          ))}
        </Section>
      )}
    </>
  );
}
