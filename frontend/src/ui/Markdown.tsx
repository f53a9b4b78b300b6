/** A model's Markdown. HTML in it shows as text, as does every image, and every link that is not to a web page. */

import { memo, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";

function webAddress(href: string): URL | null {
  try {
    return /^https?:\/\//i.test(href) ? new URL(href) : null;
  } catch {
    return null;
  }
}

function Anchor({ href = "", children }: { href?: string; children?: ReactNode }) {
  const url = webAddress(href);
  if (href.startsWith("#") || href === `mailto:${children}`) return <span>{children}</span>;
  if (url === null) {
    return (
      <span>
        [{children}]({href})
      </span>
    );
  }
  return (
    <>
      <a href={url.href} target="_blank" rel="noopener noreferrer nofollow">
        {children}
      </a>
      {/* The label is the model's word; on a phone there is no hovering to see where it leads. */}
      {children !== href && <span className="muted"> ({url.host})</span>}
    </>
  );
}

const COMPONENTS: Components = {
  a: Anchor,
  img: ({ alt, src }) => <span>{`![${alt ?? ""}](${src ?? ""})`}</span>,
  h1: "h4",
  h2: "h4",
  h3: "h4",
};

export const Markdown = memo(function Markdown({ text }: { text: string }) {
  return (
    <div className="markdown">
      <ReactMarkdown remarkPlugins={[remarkGfm]} components={COMPONENTS} urlTransform={(url) => url}>
        {text}
      </ReactMarkdown>
    </div>
  );
});
