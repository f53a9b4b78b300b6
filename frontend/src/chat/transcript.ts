/** What /ws/chat's frames add up to. docs/chat.md has the protocol. */

import type { ToolCall } from "../api/types";

export type Incomplete = "length" | "content_filter" | "unknown" | "empty";
export type LeftOut = "history_chars" | "context";

export interface Bubble {
  part: string;
  speaker: string;
  text: string;
}

export type Entry = { seq: number; turn: number; at: number } & (
  | { type: "message"; text: string; id?: string | null }
  | ({ type: "reply"; incomplete?: Incomplete | null; thought?: string | null } & Bubble)
  | ({ type: "tool"; speaker: string } & ToolCall)
  | { type: "proposal"; run_id: string; action: string }
  | { type: "question"; text: string; speaker: string }
  | { type: "done"; cancelled: boolean; stopped: string | null; left_out?: LeftOut | null }
  | { type: "error"; text: string; code: string }
);

export interface Retry {
  text: string;
  failures: number;
}

/** The first one has every field. Later ones bring entries, or a retry. */
interface Session {
  type: "session";
  id: string;
  entries: Entry[];
  agent?: string;
  owner?: string;
  draft?: Bubble | null;
  retry?: Retry | null;
}

export type Frame =
  | Entry
  | Session
  | ({ type: "token" } & Bubble)
  | { type: "pong" }
  | { type: "error"; seq?: undefined; text: string; code: string; id?: string | null };

export interface Transcript {
  entries: Entry[];
  /** Replies that are still being written. */
  streaming: Bubble[];
  retry: Retry | null;
}

/** One message, and all that answers it. */
export interface Turn {
  number: number;
  entries: Entry[];
  state: "ended" | "working" | "asking" | "queued";
}

export const EMPTY: Transcript = { entries: [], streaming: [], retry: null };

const ends = ({ type }: Entry) => type === "done" || type === "error";

export function reduce(state: Transcript, frame: Frame): Transcript {
  if (frame.type === "token") {
    const { part, speaker, text } = frame;
    const streaming = state.streaming.some((each) => each.part === part)
      ? state.streaming.map((each) => (each.part === part ? { ...each, text: each.text + text } : each))
      : [...state.streaming, { part, speaker, text }];
    return { ...state, streaming, retry: null };
  }
  if (frame.type === "pong") return state;
  if (frame.type !== "session") return frame.seq === undefined ? state : add(state, frame);
  const { entries, streaming, retry } = frame.entries.reduce(add, state);
  return {
    entries,
    streaming: frame.draft === undefined ? streaming : frame.draft ? [frame.draft] : [],
    retry: frame.retry === undefined ? retry : frame.retry,
  };
}

export function add(state: Transcript, entry: Entry): Transcript {
  if (state.entries.some(({ seq }) => seq === entry.seq)) return state;
  const entries = [...state.entries, entry].sort((a, b) => a.seq - b.seq);
  const streaming = state.streaming.filter(({ part }) => entry.type !== "reply" || part !== entry.part);
  if (entries.at(-1) !== entry || entry.type === "message") return { ...state, entries, streaming };
  return { entries, streaming: ends(entry) ? [] : streaming, retry: null };
}

/** A message that is sent during a reply is stored before that reply, but is answered after it. */
export function turnsOf(entries: Entry[]): Turn[] {
  const grouped = new Map<number, Entry[]>();
  for (const entry of entries) grouped.set(entry.turn, [...(grouped.get(entry.turn) ?? []), entry]);
  const turns = [...grouped].sort(([a], [b]) => a - b);
  // Turns are answered in order, so all before the latest that has begun are over, even if their end is not loaded.
  const begun = turns.findLastIndex(([, own]) => own.some(({ type }) => type !== "message"));
  const current = begun < 0 || turns[begun]?.[1].some(ends) ? begun + 1 : begun;
  return turns.map(([number, own], index) => {
    if (index !== current) return { number, entries: own, state: index < current ? "ended" : "queued" };
    const asks = own.findLast(({ type }) => type === "question" || type === "message")?.type === "question";
    return { number, entries: own, state: asks ? "asking" : "working" };
  });
}

/** The entry before which some are missing: older ones, or those of a long time offline. */
export function missingBefore({ entries }: Transcript): number | null {
  return entries.findLast(({ seq }, index) => seq - 1 !== (entries[index - 1]?.seq ?? 0))?.seq ?? null;
}
