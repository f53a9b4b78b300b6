/** Untrusted values, always as text. */

import { type ReactNode, useState } from "react";
import type { ToolCall } from "../api/types";
import { StateBadge } from "./Badge";
import { asText, quantity } from "./format";

export function Code({ value }: { value: unknown }) {
  // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, which a keyboard must be able to do
  return <pre tabIndex={0}>{asText(value, 2)}</pre>;
}

const NAMES_A_LINK = /url|link|runbook|dashboard/i;
const ADDRESS = /^https?:\/\/[!-~]+$/;

/** With `links`, a fact such as `runbook_url` is a link. Its label is its whole address. */
export function Facts({ of, links }: { of: Record<string, unknown>; links?: boolean }) {
  return (
    <dl className="facts">
      {Object.entries(of).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>
            {links && NAMES_A_LINK.test(name) && ADDRESS.test(asText(value)) ? (
              <a href={asText(value)} target="_blank" rel="noreferrer">
                {asText(value)}
              </a>
            ) : (
              asText(value)
            )}
          </dd>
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
