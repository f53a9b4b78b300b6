/** A model's Markdown. HTML in it shows as text, as does every image, and every link that is not to a web page. */

import type { Token } from "markdown-it";
import { createElement, memo, type ReactNode } from "react";
import { useGrowth } from "./growth";
import { isSame, type Node, parseBlocks, parseInline } from "./markdownTree";
import "./Markdown.css";

/** Why a text stops before its end. */
type Unfinished = "writing" | "cut";

const CHARS_A_FRAME = 3000;
const TASK = /^\[([ xX])\] /;
const CAPTIONS = { writing: "Still being written", cut: "Cut off. Do not run or copy this." };

export const Markdown = memo(function Markdown(props: { text: string; unfinished?: Unfinished }) {
  const length = useGrowth(props.text.length, CHARS_A_FRAME);
  const unfinished = length < props.text.length ? "writing" : props.unfinished;
  const { blocks, references } = parseBlocks(props.text.slice(0, length));
  return <div className="markdown">{blocksOf(blocks, { references, unfinished })}</div>;
});

interface Context {
  references: string;
  unfinished?: Unfinished;
}

function blocksOf(nodes: Node[], context: Context): ReactNode[] {
  // biome-ignore lint/suspicious/noArrayIndexKey: a text grows only at its end
  return nodes.map((node, index) => <Block key={index} node={node} {...context} />);
}

/** Drawn again only if it has changed, so a growing text costs little more than its last block, item or row. */
const Block = memo(
  function Block({ node: { token, children, open }, ...context }: Context & { node: Node }): ReactNode {
    const inner = blocksOf(children, context);
    switch (token.type) {
      case "inline":
        return <Inline text={token.content} references={context.references} />;
      case "fence":
      case "code_block":
        return <CodeBlock code={token.content} unfinished={open ? context.unfinished : undefined} />;
      case "heading_open": // a model's headings are no part of the page's outline
        return <p className="heading">{inner}</p>;
      case "table_open":
        return (
          // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard has to reach it
          <div className="table" tabIndex={0}>
            <table>{inner}</table>
          </div>
        );
      case "hr":
        return <hr />;
      default:
        return token.tag && createElement(token.tag, attributes(token), inner);
    }
  },
  (a, b) => a.references === b.references && a.unfinished === b.unfinished && isSame(a.node, b.node),
);

/** A list's first number, and a column's alignment. */
function attributes(token: Token) {
  return { start: token.attrGet("start"), className: `${token.attrGet("style")}`.split(":")[1] };
}

function CodeBlock({ code, unfinished }: { code: string; unfinished?: Unfinished }) {
  return (
    <figure className={unfinished}>
      {unfinished && <figcaption>{CAPTIONS[unfinished]}</figcaption>}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard has to reach it */}
      <pre tabIndex={0}>
        <code>{code}</code>
      </pre>
    </figure>
  );
}

const Inline = memo(function Inline({ text, references }: { text: string; references: string }) {
  const ticked = text.replace(TASK, (_, mark) => (mark === " " ? "☐ " : "☑ "));
  return parseInline(ticked, references).map(span);
});

function span({ token, children }: Node, key: number): ReactNode {
  switch (token.type) {
    case "text":
      return token.content;
    case "softbreak":
      return "\n";
    case "hardbreak":
      return <br key={key} />;
    case "code_inline":
      return <code key={key}>{token.content}</code>;
    case "image":
      return `![${token.content}](${token.attrGet("src")})`;
    case "link_open":
      return <Anchor key={key} href={`${token.attrGet("href")}`} label={children.map(span)} />;
    default:
      return createElement(token.tag, { key }, children.map(span));
  }
}

function webAddress(href: string): URL | null {
  try {
    return /^https?:\/\//i.test(href) ? new URL(href) : null;
  } catch {
    return null;
  }
}

function Anchor({ href, label }: { href: string; label: ReactNode[] }) {
  const url = webAddress(href);
  const bare = label.length === 1 && [`${label[0]}`, `mailto:${label[0]}`].includes(href);
  if (url === null) {
    if (bare || href.startsWith("#")) return label;
    return (
      <span>
        [{label}]({href})
      </span>
    );
  }
  return (
    <>
      <a href={url.href} target="_blank" rel="noopener noreferrer nofollow">
        {label}
      </a>
      {/* The label is the model's word; on a phone there is no hovering to see where it leads. */}
      {!bare && <span className="muted"> ({url.host})</span>}
    </>
  );
}
