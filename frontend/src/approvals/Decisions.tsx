import type { Proposal } from "../api/types";
import { Time } from "../ui/Time";

export function Decisions({ proposal }: { proposal: Proposal }) {
  return proposal.decisions.map(({ by, at, approve, reason }) => (
    <p key={`${by} ${at} ${approve}`} className="prose">
      {approve ? "Approved" : "Rejected"} by <strong>{by}</strong> <Time at={at} />
      {reason && `: ${reason}`}
    </p>
  ));
}
