import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { get, request } from "../api/http";
import { useAgents } from "../api/queries";
import type { Agent } from "../api/types";
import { AgentPicker } from "../ui/AgentPicker";
import { Disclosure } from "../ui/data";
import { Page, Section } from "../ui/Page";
import { Failure, Loaded } from "../ui/states";
import { Time } from "../ui/Time";
import { type Explanation, ExplanationView } from "./Explanation";

const SAMPLE = JSON.stringify({ signal: "HighCPU", labels: { deployment: "web" }, value: 95 }, null, 2);

export function ExplainPage() {
  const query = useAgents();
  const [chosen, setChosen] = useState("");
  const agent = query.data?.agents.find(({ name }) => name === chosen) ?? query.data?.agents[0];
  return (
    <Page
      title="Explain"
      lead="What would the rules make of a signal? Nothing here is stored or applied."
      tools={<AgentPicker value={agent?.name ?? ""} onChange={setChosen} />}
    >
      <Loaded query={query} what="agents">
        {() => agent && <Sample key={agent.name} agent={agent} />}
      </Loaded>
      {agent && <Unanswered agent={agent.name} />}
    </Page>
  );
}

function Sample({ agent }: { agent: Agent }) {
  const sources = ["signal", ...agent.sources.map(({ name }) => name)];
  const [body, setBody] = useState(SAMPLE);
  const [source, setSource] = useState(agent.rules[0]?.source ?? "signal");
  const explain = useMutation({
    mutationFn: () =>
      request<Explanation>("POST", "/agent/explain", { query: { agent: agent.name, source }, body }),
  });
  return (
    <>
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          explain.mutate();
        }}
      >
        <label className="field">
          Sample signal: plain JSON, or a webhook’s body
          <textarea
            className="code"
            rows={7}
            required
            spellCheck={false}
            value={body}
            onChange={(event) => setBody(event.target.value)}
          />
        </label>
        <div className="row end">
          {sources.length > 1 && (
            <label className="row muted small">
              As if from
              <select value={source} onChange={(event) => setSource(event.target.value)}>
                {sources.map((name) => (
                  <option key={name}>{name}</option>
                ))}
              </select>
            </label>
          )}
          <button type="submit" className="primary" disabled={explain.isPending}>
            Explain
          </button>
        </div>
        <Failure error={explain.error} />
      </form>
      {explain.data && (
        <section className="card" aria-label="Explanation" aria-live="polite">
          <ExplanationView explanation={explain.data} />
        </section>
      )}
    </>
  );
}

/** They have no id, and signals that came together share their time. */
function keyed(explanations: Explanation[]): [string, Explanation][] {
  const firstAt = (time: number) => explanations.findIndex(({ at }) => at === time);
  return explanations.map((each, index) => [`${each.at} ${index - firstAt(each.at)}`, each]);
}

function Unanswered({ agent }: { agent: string }) {
  const query = useQuery({
    queryKey: ["unanswered", agent],
    queryFn: () => get<{ explanations: Explanation[] }>("/agent/explain", { agent }),
  });
  return (
    <Section title="Recent signals that started no run">
      <Loaded query={query} what="recent signals">
        {({ explanations }) =>
          explanations.length === 0 ? (
            <p className="muted">There are none.</p>
          ) : (
            keyed(explanations).map(([key, each]) => (
              <Disclosure
                key={key}
                className="boxed"
                summary={
                  <>
                    <span className="grow">{each.summary}</span>
                    <span className="muted small">
                      <Time at={each.at} />
                    </span>
                  </>
                }
              >
                <ExplanationView explanation={{ ...each, summary: "" }} />
              </Disclosure>
            ))
          )
        }
      </Loaded>
    </Section>
  );
}
