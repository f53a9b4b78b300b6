/** Parses Markdown into trees. Blocks and the text in them are parsed apart, so that unchanged text is parsed once. */

import MarkdownIt, { type Env, type Token } from "markdown-it";

export interface Node {
  token: Token;
  children: Node[];
  /** The text ends inside this code block. */
  open: boolean;
}

const parser = new MarkdownIt({ linkify: true }); // HTML is off by default, and stays text
parser.validateLink = () => true; // Markdown.tsx shows any link but a web page's as it was written
// Its inline rule links addresses that have a scheme. This one would also link the file name "main.py".
parser.core.ruler.disable("linkify");

/** `references` are the text's link definitions, as JSON so that they can be compared. */
export function parseBlocks(text: string): { blocks: Node[]; references: string } {
  const tokens: Token[] = [];
  const env: Env = {};
  parser.block.parse(text.replace(/\r\n?/g, "\n"), parser, env, tokens);
  const last = tokens.findLast(({ nesting }) => nesting === 0);
  const open = last?.tag === "code" && !isClosed(last) ? last : undefined;
  return { blocks: nest(tokens, open), references: JSON.stringify(env.references ?? {}) };
}

export function parseInline(text: string, references: string): Node[] {
  return nest(parser.parseInline(text, { references: JSON.parse(references) })[0]?.children ?? []);
}

export function isSame(a: Node, b: Node): boolean {
  return (
    a.token.type === b.token.type &&
    a.token.content === b.token.content &&
    a.token.attrs?.join() === b.token.attrs?.join() &&
    a.open === b.open &&
    a.children.length === b.children.length &&
    a.children.every((child, index) => isSame(child, b.children[index] as Node))
  );
}

/** Whether a code block has its closing fence, as a line of its own beside the opening one and the code. */
function isClosed({ type, map, content }: Token): boolean {
  const lines = content.split("\n").length - (content === "" || content.endsWith("\n") ? 1 : 0);
  return type === "fence" && map !== null && map[1] - map[0] === lines + 2;
}

function nest(tokens: Token[], open?: Token): Node[] {
  const top: Node[] = [];
  const levels = [top];
  for (const token of tokens) {
    const node: Node = { token, children: [], open: token === open };
    if (token.nesting < 0) levels.pop();
    else levels.at(-1)?.push(node);
    if (token.nesting > 0) levels.push(node.children);
  }
  return top;
}
