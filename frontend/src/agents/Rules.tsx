import { Link } from "react-router";
import { path, request, withQuery } from "../api/http";
import type { Agent, Rule } from "../api/types";
import { RuleRecord } from "../approvals/RuleRecord";
import { Badge } from "../ui/Badge";
import { Confirm } from "../ui/Confirm";
import { Section } from "../ui/Page";

export function Rules({ agent }: { agent: Agent }) {
  if (agent.rules.length === 0) return null;
  return (
    <Section title="Rules, with their records of all time">
      <ul className="rules">
        {agent.rules.map((rule) => (
          <RuleRow key={rule.name} agent={agent.name} rule={rule} />
        ))}
      </ul>
    </Section>
  );
}

function RuleRow({ agent, rule }: { agent: string; rule: Rule }) {
  const send = (verb: string) => (reason: string | null) =>
    request("POST", path`/agent/rules/${rule.name}/${verb}`, { query: { agent }, body: { reason } });
  return (
    <li className="columns">
      <div className="stack tight">
        <p>
          <Link to={withQuery("/changes", { agent, rule: rule.name })}>
            <strong>{rule.name}</strong>
          </Link>{" "}
          {rule.breaker_open && <Badge tone="bad">Stopped by its breaker</Badge>}{" "}
          {rule.autonomy?.earned && <Badge tone="good">Acts alone</Badge>}
        </p>
        <p className="muted small">
          {rule.condition ? (
            <>
              {rule.source}: <code>{rule.condition}</code> → {rule.actions.join(", ")}
            </>
          ) : rule.actions.length ? (
            "The model’s proposals"
          ) : (
            "No longer in the spec"
          )}
        </p>
        {rule.description && <p className="muted small">{rule.description}</p>}
        {rule.autonomy && !rule.autonomy.earned && (
          <p className="muted small">
            {rule.autonomy.streak} of the {rule.autonomy.needed} verified approvals in a row that it needs to
            act alone
          </p>
        )}
        <div className="row">
          {rule.breaker_open && (
            <Confirm
              agent={agent}
              label="Reset breaker"
              title={`Let ${rule.name} go on?`}
              send={send("reset")}
            >
              Its last {rule.record.bad_in_a_row} proposals failed or did not help. Find the cause first.
            </Confirm>
          )}
          {rule.autonomy?.earned && (
            <Confirm
              agent={agent}
              danger
              label="Revoke autonomy"
              title={`Make ${rule.name} ask again?`}
              send={send("revoke")}
            >
              It must then earn its autonomy anew, with {rule.autonomy.needed} approved and verified proposals
              in a row.
            </Confirm>
          )}
        </div>
      </div>
      <RuleRecord rule={rule} />
    </li>
  );
}
