/** One chat: its socket, its transcript, and what the user has typed or sent that the server does not have yet. */

import { withQuery } from "../api/http";
import { type Link, Socket } from "../api/socket";
import { add, EMPTY, type Entry, type Frame, reduce, type Transcript } from "./transcript";
import { keepUnsent, recallUnsent, type Unsent } from "./unsent";

export interface ChatState extends Unsent {
  id: string | null;
  link: Link;
  /** The server has sent the transcript at least once. */
  loaded: boolean;
  transcript: Transcript;
  refusal: { text: string; code: string } | null;
}

/** Tokens come faster than anyone reads, so those of this long are drawn together. */
const TOKENS_MS = 60;
const OTHER_USER = { code: "other_user", text: "Someone else has signed in, so nothing was sent." };

export class Conversation {
  state: ChatState;
  private socket: Socket<Frame> | null = null;
  private ready = false;
  private tokens: Frame[] = [];
  private readonly listeners = new Set<() => void>();

  constructor(
    private readonly user: string,
    id: string | null,
  ) {
    const blank = { refusal: null, transcript: EMPTY, loaded: id === null };
    this.state = { ...blank, ...recallUnsent(user, id), id, link: "closed" };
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

  /** Sends the draft. */
  send(agent: string): void {
    const text = this.state.draft.trim();
    if (!text) return;
    this.set({ agent, draft: "" });
    this.say(text);
  }

  say(text: string): void {
    // Not randomUUID, which a page served over plain HTTP lacks.
    const message = { id: crypto.getRandomValues(new Uint32Array(3)).join("-"), text };
    this.set({ refusal: null, outbox: [...this.state.outbox, message] });
    if (this.ready) this.socket?.ask({ type: "message", ...message });
    else if (this.state.link === "retrying") this.socket?.hurry();
    else this.open();
  }

  cancel(): void {
    this.socket?.ask({ type: "cancel" });
  }

  /** Entries that were read over HTTP. */
  addStored(entries: Entry[]): void {
    const { transcript } = this.state;
    this.set({ transcript: entries.reduce(add, transcript) });
  }

  private receive(frame: Frame): void {
    if (frame.type === "pong") return;
    if (frame.type === "token") {
      if (this.tokens.push(frame) === 1) window.setTimeout(() => this.apply(), TOKENS_MS);
    } else if (frame.type === "error" && frame.seq === undefined) {
      this.refuse(frame, ({ id }) => id === frame.id || frame.code === "not_found");
    } else if (frame.type === "session" && (frame.owner ?? this.user) !== this.user) {
      this.close(); // another tab has replaced the sign-in's cookie
      this.refuse(OTHER_USER, () => true);
    } else {
      this.apply(frame);
      if (frame.type === "session" && frame.agent !== undefined) this.begin(frame.id, frame.agent);
    }
  }

  private apply(...frames: Frame[]): void {
    const transcript = [...this.tokens.splice(0), ...frames].reduce(reduce, this.state.transcript);
    const stored = (id: string) =>
      transcript.entries.some((entry) => entry.type === "message" && entry.id === id);
    const outbox = this.state.outbox.filter(({ id }) => !stored(id));
    this.set(outbox.length < this.state.outbox.length ? { transcript, outbox } : { transcript });
  }

  private begin(id: string, agent: string): void {
    if (this.state.id === null) keepUnsent(this.user, null, null);
    this.ready = true;
    this.set({ id, agent, loaded: true, refusal: null });
    for (const message of this.state.outbox) this.socket?.ask({ type: "message", ...message });
  }

  /** The refused messages go back into the draft. */
  private refuse(refusal: ChatState["refusal"], isRefused: (message: { id: string }) => boolean): void {
    const { outbox, draft } = this.state;
    this.set({
      refusal,
      outbox: outbox.filter((message) => !isRefused(message)),
      draft: [...outbox.filter(isRefused).map(({ text }) => text), draft].filter(Boolean).join("\n\n"),
    });
  }

  private set(change: Partial<ChatState>): void {
    this.state = { ...this.state, ...change };
    const { id, agent, draft, outbox } = this.state;
    if ("id" in change || "draft" in change || "outbox" in change) {
      keepUnsent(this.user, id, { agent, draft, outbox });
    }
    for (const listener of this.listeners) listener();
  }
}
