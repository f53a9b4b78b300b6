import { BASE } from "./base";
import { subprotocols } from "./token";

export type Link = "connecting" | "open" | "retrying" | "closed";

interface Handlers<Frame> {
  /** Asked for before each try, so that it can say where to resume. */
  path(): string;
  onFrame(frame: Frame): void;
  onLink(link: Link): void;
}

const GONE = 4404;
const PING = { type: "ping" };
const QUIET_MS = 10_000;
const PATIENCE_MS = 10_000;

/** Doubles up to 10 s. The jitter keeps every tab from calling a restarted server at once. */
export function backOff(failures: number, random = Math.random()): number {
  return Math.min(10_000, 500 * 2 ** failures) * (0.5 + random / 2);
}

/** A JSON WebSocket that reconnects until it is closed. A connection can die unnoticed, so a quiet one is pinged. */
export class Socket<Frame> {
  private socket: WebSocket | null = null;
  private failures = 0;
  private retry: number | undefined;
  private deadline: number | undefined;
  private quiet: number | undefined;

  constructor(private readonly handlers: Handlers<Frame>) {
    window.addEventListener("online", this.hurry);
    document.addEventListener("visibilitychange", this.hurry);
    handlers.onLink("connecting");
    this.connect();
  }

  /** A connection that stays silent after this is replaced. */
  ask(message: object): void {
    if (this.send(message)) this.expectFrame();
  }

  send(message: object): boolean {
    if (this.socket?.readyState !== WebSocket.OPEN) return false;
    this.socket.send(JSON.stringify(message));
    return true;
  }

  close(): void {
    window.removeEventListener("online", this.hurry);
    document.removeEventListener("visibilitychange", this.hurry);
    this.drop();
    this.handlers.onLink("closed");
  }

  /** Skip the rest of the back-off, or of the wait for the next ping. */
  readonly hurry = (): void => {
    if (document.hidden) return;
    if (this.socket === null) this.connect();
    else this.ask(PING);
  };

  private connect(): void {
    this.drop();
    const origin = window.location.origin.replace(/^http/, "ws");
    const socket = new WebSocket(origin + BASE + this.handlers.path(), subprotocols());
    this.socket = socket;
    this.expectFrame();
    socket.onopen = () => {
      this.heard();
      this.handlers.onLink("open");
    };
    socket.onmessage = (message) => {
      const frame = JSON.parse(message.data);
      if (frame.type !== "error") this.failures = 0; // a server that only says "try later" is still down
      this.heard();
      this.handlers.onFrame(frame);
    };
    socket.onclose = (event) => (event.code === GONE ? this.close() : this.lost());
  }

  private lost(): void {
    this.drop();
    this.retry = window.setTimeout(() => this.connect(), backOff(this.failures++));
    this.handlers.onLink("retrying");
  }

  private expectFrame(): void {
    this.deadline ??= window.setTimeout(() => this.lost(), PATIENCE_MS);
  }

  private heard(): void {
    this.stopWaiting();
    this.quiet = window.setTimeout(() => this.ask(PING), QUIET_MS);
  }

  private stopWaiting(): void {
    window.clearTimeout(this.quiet);
    window.clearTimeout(this.deadline);
    this.deadline = undefined;
  }

  private drop(): void {
    window.clearTimeout(this.retry);
    this.stopWaiting();
    if (this.socket) {
      this.socket.onopen = this.socket.onmessage = this.socket.onclose = null;
      this.socket.close();
    }
    this.socket = null;
  }
}
