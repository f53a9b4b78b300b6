/** Loading, empty and error states. */

import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import type { Tone } from "./Badge";

export function Notice({ tone, children }: { tone: Tone; children: ReactNode }) {
  return (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </div>
  );
}

export function Failure({ error }: { error: Error | null }) {
  return error && <Notice tone="bad">{error.message}</Notice>;
}

export function Empty(props: { icon: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <props.icon size={28} strokeWidth={1.5} aria-hidden />
      <h2>{props.title}</h2>
      <div className="muted">{props.children}</div>
    </div>
  );
}

export function Loading({ what }: { what: string }) {
  return (
    <p className="loading" role="status">
      Loading {what}…
    </p>
  );
}

interface LoadedProps<T> {
  query: { data: T | undefined; error: Error | null; refetch(): unknown };
  what: string;
  children(data: T): ReactNode;
}

/** What was last read stays on the screen through an outage, and is marked as such. */
export function Loaded<T>({ query: { data, error, refetch }, what, children }: LoadedProps<T>) {
  return (
    <>
      {error && (
        <Notice tone={data === undefined ? "bad" : "waiting"}>
          <span>
            <strong>
              Could not {data === undefined ? "load" : "refresh"} {what}:
            </strong>{" "}
            {error.message}
          </span>
          <button type="button" onClick={() => refetch()}>
            Try again
          </button>
        </Notice>
      )}
      {data === undefined ? !error && <Loading what={what} /> : children(data)}
    </>
  );
}
