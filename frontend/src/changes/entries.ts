/** Audit entries in words. An entry has only the state that its action moved to, so its meaning depends on the one before. */

import type { AuditEntry } from "../api/types";
import type { Tone } from "../ui/Badge";
import { sentence, words } from "../ui/format";

export interface Told {
  label: string;
  tone: Tone;
}

const TOLD: Record<string, [string, Tone]> = {
  awaiting_approval: ["Asked for approval", "waiting"],
  pending: ["Ready to start", "quiet"],
  applying: ["Call started", "busy"],
  applied: ["Applied", "busy"],
  verified: ["Verified", "good"],
  unverified: ["Could not be verified", "waiting"],
  ineffective: ["Did not help", "bad"],
  recurred: ["Problem came back", "bad"],
  rolling_back: ["Rollback started", "busy"],
  rolled_back: ["Rolled back", "bad"],
  failed: ["Failed", "bad"],
  unknown: ["Outcome not known", "bad"],
  halted: ["Halted", "bad"],
  breaker_opened: ["Breaker opened", "bad"],
  reload_refused: ["Reload refused", "bad"],
};

function tell({ event, actor, reason }: AuditEntry, before: string | undefined): [string, Tone] {
  if (event === "verifying") {
    if (before === "applying" || before === "unknown" || !reason) return ["Applied", "busy"];
    if (actor !== "standwatch") return ["Rollback asked for", "busy"];
    return before === "verifying" ? ["Verification failed", "bad"] : ["To be rolled back", "bad"];
  }
  if (before === "rolling_back" && event === "ineffective") return ["Rollback failed", "bad"];
  if (before === "rolling_back" && event === "unknown") return ["Rollback’s outcome not known", "bad"];
  return TOLD[event] ?? [sentence(words(event)), "quiet"];
}

/** Takes and gives them oldest first. A reason keeps only what the action's entry before it did not say. */
export function inWords<Entry extends AuditEntry>(entries: Entry[]): (Entry & Told)[] {
  const latest = new Map<string | null, Entry>();
  return entries.map((entry) => {
    const before = entry.action_id ? latest.get(entry.action_id) : undefined;
    latest.set(entry.action_id, entry);
    const [label, tone] = tell(entry, before?.event);
    const said = before?.reason && entry.actor === "standwatch" && entry.reason?.startsWith(before.reason);
    const rest = said ? entry.reason?.slice(before.reason?.length).replace(/^\. /, "") : entry.reason;
    const needless = entry.event === "proposed" || rest === `${entry.event} by ${entry.actor}`;
    return { ...entry, label, tone, reason: needless ? null : (rest ?? null) };
  });
}
