/**
 * The words, sign and colour for what became of an action, on every page. Only a change that was verified is green.
 * The server gives `outcome`, so that a search by it finds exactly what is shown as it.
 */

import { Ban, Check, CircleDashed, CircleHelp, Clock, type LucideIcon, TriangleAlert, X } from "lucide-react";
import type { Action } from "../api/types";
import { Badge, type Tone } from "../ui/Badge";
import { sentence, words } from "../ui/format";

interface Look {
  label: string;
  tone: Tone;
  icon: LucideIcon;
}

/** What most needs attention comes first. */
export const LOOKS = {
  unknown: { label: "Not known", tone: "bad", icon: CircleHelp },
  not_helped: { label: "Changed, did not help", tone: "bad", icon: X },
  failed: { label: "Failed", tone: "bad", icon: TriangleAlert },
  open: { label: "Not done yet", tone: "waiting", icon: Clock },
  checking: { label: "Changed, checking", tone: "busy", icon: Clock },
  unchecked: { label: "Changed, not checked", tone: "busy", icon: CircleDashed },
  helped: { label: "Changed, helped", tone: "good", icon: Check },
  unchanged: { label: "Nothing changed", tone: "quiet", icon: Ban },
} satisfies Record<string, Look>;

export type Outcome = keyof typeof LOOKS;

const BY_CODE: Record<string, string> = {
  open_action: "Blocked: an earlier one is open",
  cooldown: "Blocked by its cooldown",
  budget: "Blocked by a budget",
  freeze: "Blocked by a freeze",
  halt: "Blocked by a halt",
  breaker: "Blocked by its breaker",
  symptom: "Held as a symptom",
  limit: "Blocked by a limit",
  problem_gone: "Problem gone",
  target_moved: "Target had moved",
};

/** It still waits, but needs nobody unless its problem comes back. */
export const waitsInVain = ({ state, code }: Action) =>
  state === "awaiting_approval" && code === "problem_gone";

export const hasRecurred = ({ code }: Action) => code === "recurred";

/** `detail` is what the label leaves out, if anything. */
export function outcomeOf(action: Action): Look & { detail: string | null } {
  const look = LOOKS[action.outcome];
  if (waitsInVain(action)) return { ...LOOKS.unchanged, detail: "Problem gone" };
  if (action.code === "done_before") return { ...look, label: "Not repeated", detail: "From an earlier run" };
  if (action.outcome !== "open") return { ...look, detail: detailOf(action) };
  if (action.state === "awaiting_approval") return { ...look, label: "Waits for approval", detail: null };
  return { ...look, label: "Under way", tone: "busy", detail: action.runbook?.wait_until ? "Waiting" : null };
}

function detailOf(action: Action): string | null {
  const { outcome, state, code } = action;
  if (hasRecurred(action)) return "Problem came back";
  if (outcome === "not_helped" && state === "verifying") return "Rolling back";
  if (outcome === "unchanged" && state === "applied") return "Done";
  if (outcome === "unchanged") return BY_CODE[code ?? ""] ?? sentence(words(state));
  if (state === "unverified") return "No data to tell";
  return ["applied", "verified", "rolled_back"].includes(state) ? sentence(words(state)) : null;
}

export function OutcomeBadge({ look, count }: { look: Look; count?: number }) {
  return (
    <Badge tone={look.tone}>
      <look.icon size={13} strokeWidth={2.5} aria-hidden />
      {look.label}
      {count !== undefined && ` × ${count.toLocaleString()}`}
    </Badge>
  );
}

export function ActionBadge({ action }: { action: Action }) {
  const { detail, ...look } = outcomeOf(action);
  return (
    <span className="badges">
      <OutcomeBadge look={look} />
      {detail && <span className="muted small"> {detail}</span>}
      {action.left_in_place && <Badge tone="bad">Still in place</Badge>}
    </span>
  );
}

/** One badge for each outcome among several actions. Reads, and steps that were not needed, count only on their own. */
export function OutcomeBadges({ actions: all }: { actions: Action[] }) {
  const telling = all.filter(
    ({ outcome, state, left_in_place }) =>
      left_in_place || outcome !== "unchanged" || !["applied", "skipped"].includes(state),
  );
  const actions = telling.length ? telling : all;
  const [only] = actions;
  if (only && actions.length === 1) return <ActionBadge action={only} />;
  const order = Object.keys(LOOKS);
  const found = new Map<string, { look: Look; count: number }>();
  for (const action of [...actions].sort((a, b) => order.indexOf(a.outcome) - order.indexOf(b.outcome))) {
    const look = outcomeOf(action);
    found.set(look.label, { look, count: (found.get(look.label)?.count ?? 0) + 1 });
  }
  return (
    <span className="badges">
      {[...found].map(([label, each]) => (
        <OutcomeBadge key={label} {...each} />
      ))}
      {actions.some((action) => action.left_in_place) && <Badge tone="bad">Still in place</Badge>}
    </span>
  );
}
