import { request } from "../api/http";
import { useAgentList } from "../api/queries";
import type { Halt } from "../api/types";
import { Confirm } from "../ui/Confirm";
import { Notice } from "../ui/states";
import { Time } from "../ui/Time";

const whom = (halt: Halt) => halt.agent ?? "every agent";

/** A banner for each halt that is on. */
export function Halts() {
  const listed = useAgentList().data?.agents.flatMap((agent) => agent.halts) ?? [];
  const halts = [...new Map(listed.map((halt) => [halt.agent, halt])).values()];
  return halts.map((halt) => (
    // A new halt is a new banner, so a question that is open about the old one closes.
    <Banner key={`${halt.agent}/${halt.at}`} halt={halt} others={halts.filter((each) => each !== halt)} />
  ));
}

function Banner({ halt, others }: { halt: Halt; others: Halt[] }) {
  // With neither parameter, the route would lift every halt.
  const query = halt.agent === null ? { only: "true" } : { agent: halt.agent };
  const lift = (reason: string | null) => request("DELETE", "/agent/halt", { query, body: { reason } });
  const remaining = others.map((each) => `on ${whom(each)}, by ${each.by}`).join("; ");
  return (
    <Notice tone="bad">
      <span>
        <strong>Halted: {whom(halt)}</strong>, by {halt.by} <Time at={halt.at} />
        {halt.reason && `: ${halt.reason}`}
      </span>
      <Confirm agent={halt.agent} label="Lift halt" title={`Lift the halt on ${whom(halt)}?`} send={lift}>
        {others.length === 0
          ? "Changes can start again, within their guards and approvals."
          : `Only this halt is lifted. ${others.length === 1 ? "One remains" : "These remain"}: ${remaining}.`}{" "}
        What the halt blocked is proposed again only when its signal is sent again or its source is next read.
      </Confirm>
    </Notice>
  );
}
