import { useQuery } from "@tanstack/react-query";
import { get, path } from "../api/http";
import type { Evidence } from "../api/types";
import { Code, Disclosure, Facts } from "../ui/data";
import { isEmpty } from "../ui/format";
import { Section } from "../ui/Page";
import { Loaded } from "../ui/states";
import { Plot } from "./Plot";

export function EvidenceView({ actionId }: { actionId: string }) {
  const query = useQuery({
    queryKey: ["evidence", actionId],
    queryFn: () => get<Evidence>(path`/agent/evidence/${actionId}`),
  });
  return (
    <Section title="Evidence">
      <Loaded query={query} what="the evidence">
        {(evidence) => (
          <>
            <Shown {...evidence} />
            {!isEmpty(evidence.payload) && (
              <Disclosure className="small" summary="Payload">
                <Code value={evidence.payload} />
              </Disclosure>
            )}
          </>
        )}
      </Loaded>
    </Section>
  );
}

function Shown({ observation, series, proposed_at, applied_at }: Evidence) {
  const marks = [
    { at: proposed_at, label: "proposed" },
    ...(applied_at ? [{ at: applied_at, label: "applied" }] : []),
  ];
  if (!observation && !series.length)
    return <p className="muted">No single observation stands behind this.</p>;
  return (
    <>
      {series.map((each) => (
        <Plot key={each.source} series={each} marks={marks} />
      ))}
      {observation && (
        <>
          {!series.length && <strong>{observation.name}</strong>}
          {!isEmpty(observation.annotations) && <Facts of={observation.annotations} links />}
          {!series.length && !isEmpty(observation.labels) && <Facts of={observation.labels} />}
          {!isEmpty(observation.data) && (
            <Disclosure className="small" summary="Data">
              <Code value={observation.data} />
            </Disclosure>
          )}
          {!series.length && (
            <p className="muted small">It carries no number, so there is nothing to plot.</p>
          )}
        </>
      )}
    </>
  );
}
