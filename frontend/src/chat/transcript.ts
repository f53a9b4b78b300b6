/** What /ws/chat's frames add up to. docs/chat.md has the protocol. */

import type { ToolCall } from "../api/types";

export type Entry = { seq: number } & (
  | { type: "message"; text: string; id?: string | null }
  | { type: "reply"; text: string; speaker: string; part: string }
  | ({ type: "tool"; speaker: string } & ToolCall)
  | { type: "proposal"; run_id: string; action: string }
  | { type: "question"; text: string; speaker: string }
  | { type: "done"; cancelled: boolean; stopped: string | null }
  | { type: "error"; text: string }
);

export interface Bubble {
  part: string;
  speaker: string;
  text: string;
}

export type Frame =
  | Entry
  | ({ type: "token" } & Bubble)
  | { type: "session"; id: string; entries: Entry[]; agent?: string; busy?: boolean; draft?: Bubble | null }
  | { type: "error"; seq?: undefined; text: string; code: string; id?: string | null };

export interface Transcript {
  entries: Entry[];
  /** Replies that are still being written. */
  streaming: Bubble[];
  busy: boolean;
}

export const EMPTY: Transcript = { entries: [], streaming: [], busy: false };
const BUSY_AFTER: Partial<Record<Entry["type"], boolean>> = {
  message: true,
  question: false,
  done: false,
  error: false,
};

export function reduce(state: Transcript, frame: Frame): Transcript {
  if (frame.type === "token") {
    const { part, speaker, text } = frame;
    const streaming = state.streaming.some((each) => each.part === part)
      ? state.streaming.map((each) => (each.part === part ? { ...each, text: each.text + text } : each))
      : [...state.streaming, { part, speaker, text }];
    return { ...state, streaming, busy: true };
  }
  if (frame.type !== "session") return frame.seq === undefined ? state : add(state, frame);
  const merged = frame.entries.reduce(add, state);
  if (frame.busy === undefined) return merged;
  return { ...merged, busy: frame.busy, streaming: frame.draft ? [frame.draft] : [] };
}

export function add(state: Transcript, entry: Entry): Transcript {
  if (state.entries.some(({ seq }) => seq === entry.seq)) return state;
  const entries = [...state.entries, entry].sort((a, b) => a.seq - b.seq);
  const streaming = state.streaming.filter(({ part }) => entry.type !== "reply" || part !== entry.part);
  if (entries.at(-1) !== entry) return { ...state, entries, streaming };
  const busy = BUSY_AFTER[entry.type] ?? state.busy;
  return { entries, busy, streaming: entry.type === "done" || entry.type === "error" ? [] : streaming };
}

export function openQuestion({ entries }: Transcript): Entry | null {
  const last = entries.findLast(({ type }) => type in BUSY_AFTER);
  return last?.type === "question" ? last : null;
}

/** The entry before which some are missing: older ones, or those of a long time offline. */
export function missingBefore({ entries }: Transcript): number | null {
  return entries.findLast(({ seq }, index) => seq - 1 !== (entries[index - 1]?.seq ?? 0))?.seq ?? null;
}
