import type { Agent } from "../api/types";
import { Badge } from "../ui/Badge";
import { Section } from "../ui/Page";
import { Time } from "../ui/Time";

export function Sources({ agent }: { agent: Agent }) {
  return (
    <>
      <Section title="Sources">
        {agent.sources.length === 0 && (
          <p className="muted small">None. It goes by the signals sent to it.</p>
        )}
        {agent.sources.map((source) => (
          <Part key={source.name} {...source} />
        ))}
      </Section>
      {agent.enrichers.length > 0 && (
        <Section title="Look-ups">
          {agent.enrichers.map((enricher) => (
            <Part key={enricher.name} {...enricher} />
          ))}
        </Section>
      )}
      {agent.targets_down.length > 0 && (
        <Section title="Targets">
          {agent.targets_down.map((target) => (
            <Part key={target.name} type="action" ok={false} {...target} />
          ))}
        </Section>
      )}
    </>
  );
}

function Part({ name, type, ok, error, at }: Agent["sources"][number]) {
  return (
    <div>
      <div className="row between">
        <span>
          {name}{" "}
          <span className="muted small">
            {type}
            {at !== null && (
              <>
                {" "}
                · <Time at={at} />
              </>
            )}
          </span>
        </span>
        {ok === null ? (
          <Badge tone="quiet">Not read yet</Badge>
        ) : (
          <Badge tone={ok ? "good" : "bad"}>{ok ? "Healthy" : "Down"}</Badge>
        )}
      </div>
      {error && <p className="alarm small">{error}</p>}
    </div>
  );
}
