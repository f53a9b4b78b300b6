/** One chat: its socket, its transcript, and what the user has typed or sent that the server does not have yet. */

import { withQuery } from "../api/http";
import { type Link, Socket } from "../api/socket";
import { keep, recall } from "../api/storage";
import { add, EMPTY, type Entry, type Frame, reduce, type Transcript } from "./transcript";

export interface ChatState {
  id: string | null;
  agent: string | null;
  link: Link;
  /** The server has sent the transcript at least once. */
  loaded: boolean;
  transcript: Transcript;
  draft: string;
  /** Sent again after a reconnect, until the server echoes them. It ignores an id that it has seen. */
  outbox: { id: string; text: string }[];
  refusal: { text: string; code: string } | null;
}

export class Conversation {
  state: ChatState;
  private socket: Socket<Frame> | null = null;
  private ready = false;
  private readonly listeners = new Set<() => void>();

  constructor(id: string | null) {
    const unsent = JSON.parse(recall("sessionStorage", `chat.${id}`) ?? "{}");
    const blank = { agent: null, draft: "", outbox: [], refusal: null, transcript: EMPTY };
    this.state = { ...blank, ...unsent, id, link: "closed", loaded: id === null };
  }

  readonly subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };

  /** A new chat stays unconnected until there is something to send. */
  open(): void {
    const { id, outbox, link } = this.state;
    if (link !== "closed" || (id === null && outbox.length === 0)) return;
    this.socket = new Socket<Frame>({
      path: () => {
        const { id: session, agent } = this.state;
        return withQuery("/ws/chat", { ...(session ? { session } : { agent }), echo: 1 });
      },
      onFrame: (frame) => this.receive(frame),
      onLink: (now) => {
        this.ready = false;
        this.set({ link: now });
      },
    });
  }

  close(): void {
    this.socket?.close();
  }

  type(draft: string): void {
    this.set({ draft });
  }

  send(agent: string): void {
    const text = this.state.draft.trim();
    if (!text) return;
    // Not randomUUID, which a page served over plain HTTP lacks.
    const message = { id: crypto.getRandomValues(new Uint32Array(3)).join("-"), text };
    this.set({ agent, draft: "", refusal: null, outbox: [...this.state.outbox, message] });
    if (this.ready) this.socket?.ask({ type: "message", ...message });
    else if (this.state.link === "retrying") this.socket?.hurry();
    else this.open();
  }

  cancel(): void {
    this.socket?.send({ type: "cancel" });
  }

  addEarlier(entries: Entry[]): void {
    this.set({ transcript: entries.reduce(add, this.state.transcript) });
  }

  private receive(frame: Frame): void {
    if (frame.type === "error" && frame.seq === undefined) {
      const refused = this.state.outbox.filter(({ id }) => id === frame.id || frame.code === "not_found");
      this.set({
        refusal: frame,
        outbox: this.state.outbox.filter((message) => !refused.includes(message)),
        draft: [...refused.map(({ text }) => text), this.state.draft].filter(Boolean).join("\n\n"),
      });
      return;
    }
    const transcript = reduce(this.state.transcript, frame);
    const stored = (id: string) =>
      transcript.entries.some((entry) => entry.type === "message" && entry.id === id);
    this.set({ transcript, outbox: this.state.outbox.filter(({ id }) => !stored(id)) });
    if (frame.type === "session" && frame.agent !== undefined) {
      if (this.state.id === null) keep("sessionStorage", "chat.null", null);
      this.ready = true;
      this.set({ id: frame.id, agent: frame.agent, loaded: true, refusal: null });
      for (const message of this.state.outbox) this.socket?.ask({ type: "message", ...message });
    }
  }

  private set(change: Partial<ChatState>): void {
    this.state = { ...this.state, ...change };
    const { id, agent, draft, outbox } = this.state;
    keep(
      "sessionStorage",
      `chat.${id}`,
      draft || outbox.length ? JSON.stringify({ agent, draft, outbox }) : null,
    );
    for (const listener of this.listeners) listener();
  }
}
