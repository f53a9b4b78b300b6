import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { request } from "../api/http";
import { useAgentList } from "../api/queries";
import type { Agent } from "../api/types";
import { AgentPicker } from "../ui/AgentPicker";
import { useAddress } from "../ui/address";
import { Page } from "../ui/Page";
import { Failure, Loaded } from "../ui/states";
import { useDraft } from "../ui/useDraft";
import { type Explanation, ExplanationView } from "./Explanation";
import { Unanswered } from "./Unanswered";

const ANY_SAMPLE = { signal: "HighCPU", labels: { deployment: "web" }, value: 95 };

export function ExplainPage() {
  const query = useAgentList();
  const [address, change] = useAddress();
  const agent = query.data?.agents.find(({ name }) => name === address.get("agent")) ?? query.data?.agents[0];
  const choose = (name: string) => change({ agent: name, source: null, cursor: null, open: null, pin: null });
  return (
    <Page
      title="Explain"
      lead="What would the rules make of a signal? Nothing here is stored or applied."
      tools={<AgentPicker value={agent?.name ?? ""} onChange={choose} />}
    >
      <Loaded query={query} what="agents">
        {() => agent && <Sample agent={agent} />}
      </Loaded>
      {agent && <Unanswered agent={agent.name} />}
    </Page>
  );
}

/** A sample is a signal, unless the agent's rules read only other sources. */
function usualSource({ rules }: Agent): string {
  const read = rules.flatMap(({ source }) => source ?? []);
  return read.includes("signal") ? "signal" : (read[0] ?? "signal");
}

/** The tab keeps the sample. In the address, a webhook's body would reach the logs of every proxy. */
function Sample({ agent }: { agent: Agent }) {
  const [address, change] = useAddress();
  const sources = ["signal", ...agent.sources.map(({ name }) => name)];
  const source = address.get("source") ?? usualSource(agent);
  const [sent, setSent] = useDraft("sample");
  const [typed, setBody] = useState<string>();
  const body = typed ?? (sent || JSON.stringify(agent.samples[source] ?? ANY_SAMPLE, null, 2));
  const explain = useQuery({
    enabled: sent !== "",
    queryKey: ["sample", agent.name, source, sent],
    queryFn: () =>
      request<Explanation>("POST", "/agent/explain", { query: { agent: agent.name, source }, body: sent }),
    refetchInterval: false,
  });
  return (
    <>
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          if (body === sent) void explain.refetch();
          setSent(body);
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
              <select value={source} onChange={(event) => change({ source: event.target.value })}>
                {sources.map((name) => (
                  <option key={name}>{name}</option>
                ))}
              </select>
            </label>
          )}
          <button type="submit" className="primary">
            Explain
          </button>
        </div>
        <Failure error={explain.error} />
      </form>
      {explain.data && (
        <section className="card" aria-label="Explanation" aria-live="polite" aria-busy={explain.isFetching}>
          <ExplanationView key={explain.dataUpdatedAt} explanation={explain.data} />
        </section>
      )}
    </>
  );
}
