/** How an action stands, where its state alone would mislead. A cause comes from `code`, never from text. */

import type { Action } from "../api/types";
import { LeftInPlace } from "../approvals/LeftInPlace";
import { hasRecurred, waitsInVain } from "../changes/outcome";
import { Notice } from "../ui/states";

export { ActionBadge, waitsInVain } from "../changes/outcome";

export const needsApproval = (action: Action) => action.state === "awaiting_approval" && !waitsInVain(action);

export const needsPerson = (action: Action) => needsApproval(action) || action.state === "unknown";

export const hasStarted = ({ state }: Action) => state !== "pending" && state !== "awaiting_approval";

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
