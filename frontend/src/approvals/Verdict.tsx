import type { Proposal } from "../api/types";
import { useCaller } from "../shell/caller";
import { sentence } from "../ui/format";
import { SteadyButton } from "../ui/SteadyButton";
import { Failure, Notice } from "../ui/states";
import { useDraft } from "../ui/useDraft";
import { approvedBy, approversOf, type Decision, obstacle, useDecide, waitingIn } from "./proposals";

const ASKED_AGAIN = ["plan_changed", "not_shown", "approval_lapsed"];

/** A proposal may ask more than once, and no request inherits the answer to the one before. */
const requestOf = (proposal?: Proposal) =>
  proposal && `${proposal.plan_hash} ${waitingIn(proposal)[0]?.expires_at}`;

/** Approve or reject. Once the proposal no longer waits, it only tells whoever was too late. */
export function Verdict({ proposal }: { proposal: Proposal }) {
  const caller = useCaller();
  const [reason, setReason] = useDraft(`reason.${proposal.id}`);
  const command = useDecide(() => setReason(""));
  const [result] = command.data ?? [];
  const refusal = result?.detail ? sentence(result.detail) : null;
  const decide = (decision: Decision) => command.mutate({ decision, reason, shown: [proposal] });

  if (!waitingIn(proposal).length) {
    if (command.isPending || !(refusal || reason)) return null;
    return (
      <Notice tone="bad">
        <span className="prose">
          {command.error?.message ?? "This stopped waiting before your answer came, so yours was not taken."}
          {reason && ` Your reason was: ${reason}`}
        </span>
      </Notice>
    );
  }
  const isAnswered = result && !refusal && requestOf(command.variables?.shown[0]) === requestOf(proposal);
  const busy = command.isPending || (isAnswered && result.status !== "awaiting_approval");
  const notApprovable = obstacle(proposal, caller, "approve");
  return (
    <div className="stack tight">
      <Terms proposal={proposal} />
      {notApprovable && <p className="caution small">{notApprovable}</p>}
      {refusal ? <Notice tone="bad">{refusal}</Notice> : <Failure error={command.error} />}
      {!obstacle(proposal, caller, "reject") && (
        <div className="verdict">
          <strong className="subject">{proposal.title}</strong>
          <ReasonField value={reason} onChange={setReason} />
          <SteadyButton disabled={busy} onClick={() => decide("reject")}>
            Reject
          </SteadyButton>
          <SteadyButton
            key={proposal.plan_hash} // for another plan it is a new button
            className="primary"
            disabled={busy || !!notApprovable}
            onClick={() => decide("approve")}
          >
            Approve
          </SteadyButton>
        </div>
      )}
    </div>
  );
}

export function ReasonField({ value, onChange }: { value: string; onChange(text: string): void }) {
  return (
    <input
      aria-label="Reason"
      placeholder="Reason (optional, for the audit trail)"
      maxLength={2000}
      value={value}
      onChange={(event) => onChange(event.target.value)}
    />
  );
}

/** Why it asks, and whom. */
export function Terms({ proposal }: { proposal: Proposal }) {
  const steps = waitingIn(proposal);
  const [given, needed, because] = [approvedBy(proposal), approversOf(proposal), steps[0]?.reason];
  const again = ASKED_AGAIN.includes(steps[0]?.code ?? "") && given.length === 0;
  const named = [...new Set(steps.flatMap((step) => step.approve_by))];
  return (
    <>
      {again && (
        <Notice tone="waiting">
          <span className="prose">It asks again, because {because}</span>
        </Notice>
      )}
      <p className="muted small">
        {!again && given.length === 0 && because && `It waits because ${because}. `}
        {needed > 1 &&
          `${given.length} of ${needed} approvals${given.length ? `: ${given.join(", ")}` : ""}. `}
        {named.length > 0 && `It needs approval by ${named.join(" or ")}.`}
      </p>
    </>
  );
}
