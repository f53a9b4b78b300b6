/** Reading and deciding proposals. */

import { useQuery } from "@tanstack/react-query";
import { ApiError, get, request } from "../api/http";
import { useCommand } from "../api/queries";
import type { Caller, Proposal } from "../api/types";
import { needsApproval } from "../runs/standing";
import { mayAct } from "../shell/caller";
import { setServerTime } from "../ui/clock";

export type Decision = "approve" | "reject";

export interface Result {
  id: string;
  status: "approved" | "awaiting_approval" | "rejected" | "refused" | "not_found";
  detail: string | null;
}

const AT_ONCE = 100;

export async function readProposals(ids: string[], heading = false): Promise<Proposal[]> {
  const parts = Array.from({ length: Math.ceil(ids.length / AT_ONCE) }, async (_, part) => {
    const query = new URLSearchParams(
      ids.slice(part * AT_ONCE, (part + 1) * AT_ONCE).map((id) => ["id", id]),
    );
    const found = await get<{ now: number; proposals: Proposal[] }>(
      `/agent/proposals?${query}&heading=${heading}`,
    );
    setServerTime(found.now);
    return found.proposals;
  });
  return (await Promise.all(parts)).flat();
}

export function useProposal(id: string) {
  return useQuery({
    queryKey: ["proposal", id],
    gcTime: 0, // a card that is opened again must not first offer what was decided meanwhile
    queryFn: async () => {
      const [found] = await readProposals([id], true);
      if (!found) throw new ApiError(404, "There is no such proposal.");
      return found;
    },
  });
}

/** It sends the hash of each plan that was shown, so the server refuses any other plan. */
export function useDecide(onAllTaken?: () => void) {
  const send = async (given: { decision: Decision; reason: string; shown: Proposal[] }) => {
    const proposals = given.shown.map(({ id, plan_hash }) => ({ id, plan_hash }));
    const body = { decision: given.decision, reason: given.reason.trim() || null, proposals };
    const { results } = await request<{ results: Result[] }>("POST", "/agent/decisions", { body });
    if (!results.some((each) => each.detail)) onAllTaken?.();
    return results;
  };
  return useCommand(send, ["attention", "proposal", "incident", "run"]);
}

export const waitingIn = (proposal: Proposal) => proposal.actions.filter(needsApproval);

export const approvedBy = (proposal: Proposal) => [
  ...new Set(waitingIn(proposal).flatMap((step) => step.approvals.map((each) => each.by))),
];

export const approversOf = (proposal: Proposal) =>
  Math.max(1, ...waitingIn(proposal).map((step) => step.approvers));

/** Why the server would refuse this decision from this caller, if it would. */
export function obstacle(proposal: Proposal, caller: Caller, decision: Decision): string | null {
  const steps = waitingIn(proposal);
  const named = [...new Set(steps.flatMap((step) => step.approve_by))];
  const own = [caller.name, ...caller.groups];
  if (!steps.length) return "It no longer waits for approval.";
  if (!mayAct(caller, proposal.agent)) return "You are a viewer, so an approver must decide.";
  if (decision === "reject") return null;
  if (proposal.halt) return `Halted by ${proposal.halt.by}: it cannot be approved until that is lifted.`;
  if (!caller.authenticated && (named.length || approversOf(proposal) > 1)) {
    return "Its approvers must be known by name, and this server has no tokens. Set STANDWATCH_TOKENS or an access file.";
  }
  if (!steps.some(({ approve_by: by }) => !by.length || by.some((name) => own.includes(name)))) {
    return `Only ${named.join(" or ")} may approve it.`;
  }
  return approvedBy(proposal).includes(caller.name)
    ? "You have approved it. It waits for someone else."
    : null;
}
