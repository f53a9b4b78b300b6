import type { ReactNode } from "react";
import { sentence, words } from "./format";

export type Tone = "good" | "bad" | "waiting" | "busy" | "quiet";

const STATES: Record<Exclude<Tone, "quiet">, string[]> = {
  good: ["completed", "applied", "verified", "approved", "ok", "matched"],
  bad: [
    "failed",
    "unknown",
    "ineffective",
    "rolled_back",
    "error",
    "refused",
    "recurred",
    "problem_came_back",
  ],
  waiting: ["awaiting_approval", "unverified", "holding"],
  busy: ["running", "applying", "verifying", "waiting", "proposed"],
};

export function toneOf(state: string): Tone {
  return (Object.entries(STATES).find(([, states]) => states.includes(state))?.[0] ?? "quiet") as Tone;
}

export function Badge({ tone, children }: { tone: Tone; children: ReactNode }) {
  return <span className={`badge ${tone}`}>{children}</span>;
}

export function StateBadge({ state }: { state: string }) {
  return <Badge tone={toneOf(state)}>{state === "ok" ? "OK" : sentence(words(state))}</Badge>;
}
