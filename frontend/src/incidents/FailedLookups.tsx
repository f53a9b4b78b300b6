import { useAgents } from "../api/queries";
import { Notice } from "../ui/states";
import { Time } from "../ui/Time";

/** Why an open incident may lack its diagnosis, or the labels by which its symptoms are held. */
export function FailedLookups({ agent }: { agent: string }) {
  const enrichers = useAgents().data?.agents.find(({ name }) => name === agent)?.enrichers ?? [];
  return enrichers.map(
    ({ name, type, ok, error, at }) =>
      ok === false &&
      at !== null && (
        <Notice key={name} tone="waiting">
          <span className="prose">
            <strong>This agent’s last {type === "diagnose" ? "diagnosis" : `${type} look-up`} failed</strong>{" "}
            <Time at={at} />: {error}. Rules that need its labels may not match.
          </span>
        </Notice>
      ),
  );
}
