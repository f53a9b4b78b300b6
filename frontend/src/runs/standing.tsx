/** How an action or a run stands, where its state alone would mislead. A cause comes from `code`, never from text. */

import type { Action, Run } from "../api/types";
import { LeftInPlace } from "../approvals/LeftInPlace";
import { Badge, StateBadge } from "../ui/Badge";
import { Notice } from "../ui/states";

/** It still waits, but needs nobody unless its problem comes back. */
export const waitsInVain = ({ state, code }: Action) =>
  state === "awaiting_approval" && code === "problem_gone";

export const needsApproval = (action: Action) => action.state === "awaiting_approval" && !waitsInVain(action);

export const hasStarted = ({ state }: Action) => state !== "pending" && state !== "awaiting_approval";

const hasRecurred = ({ code }: Action) => code === "recurred";

export function runStanding({ status, result, actions }: Run): { state: string; result: string } {
  if (status === "awaiting_approval" && actions.some(waitsInVain) && !actions.some(needsApproval)) {
    return { state: "problem_gone", result: "nothing needs approval" };
  }
  if (!actions.some(hasRecurred)) return { state: status, result };
  return status === "completed"
    ? { state: "problem_came_back", result }
    : { state: status, result: `${result}; a problem came back` };
}

export function ActionBadge({ action }: { action: Action }) {
  const state = waitsInVain(action)
    ? "problem_gone"
    : hasRecurred(action)
      ? "problem_came_back"
      : action.runbook?.wait_until
        ? "waiting"
        : action.code === "done_before"
          ? "from_an_earlier_run"
          : action.state;
  return (
    <span className="badges">
      <StateBadge state={state} />
      {action.left_in_place && <Badge tone="bad">Still in place</Badge>}
    </span>
  );
}

/** What a person must know about an action besides its state, if anything. */
export function ActionNotice({ action, named }: { action: Action; named?: boolean }) {
  if (waitsInVain(action)) {
    return (
      <Notice tone="quiet">The problem has gone. If it comes back, this asks for approval again.</Notice>
    );
  }
  if (hasRecurred(action)) return <Notice tone="bad">The problem came back after this was verified.</Notice>;
  return <LeftInPlace action={action} named={named} />;
}
