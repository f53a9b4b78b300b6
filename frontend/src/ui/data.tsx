/** Untrusted values, always as text. */

import { type ReactNode, useState } from "react";
import type { ToolCall } from "../api/types";
import { StateBadge } from "./Badge";
import { asText, quantity } from "./format";

export function Code({ value }: { value: unknown }) {
  return <pre>{asText(value, 2)}</pre>;
}

export function Facts({ of }: { of: Record<string, unknown> }) {
  return (
    <dl className="facts">
      {Object.entries(of).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{asText(value)}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Its content is neither fetched nor drawn until it is opened. */
export function Disclosure(props: {
  summary: ReactNode;
  open?: boolean;
  className?: string;
  children: ReactNode;
}) {
  const [open, setOpen] = useState(props.open ?? false);
  return (
    <details className={props.className} open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{props.summary}</summary>
      {open && <div className="stack tight">{props.children}</div>}
    </details>
  );
}

export function ToolCallView({ call }: { call: ToolCall }) {
  const summary = (
    <>
      <code className="grow">{call.name}</code>
      <span className="muted small">{quantity(Math.round(call.seconds * 100) / 100)} s</span>
      <StateBadge state={call.status} />
    </>
  );
  return (
    <Disclosure className="boxed" summary={summary}>
      <span className="label">Arguments</span>
      <Code value={call.arguments} />
      <span className="label">Result</span>
      <Code value={call.result} />
    </Disclosure>
  );
}
