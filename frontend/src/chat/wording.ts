/** Says in plain words what went wrong in a turn. The server's own texts are for programs too, and name spec keys. */

import type { Incomplete, LeftOut } from "./transcript";

export const INCOMPLETE: Record<Incomplete, string> = {
  length: "Cut off: the reply reached its length limit.",
  content_filter: "Withheld: the model refused, or the provider’s content filter stopped this reply.",
  unknown: "Cut off: the model’s server broke off this reply.",
  empty: "The model sent an empty reply.",
};

export const LEFT_OUT: Record<LeftOut, string> = {
  history_chars:
    "This chat is too long for the model to get in full. It answered without the oldest messages, or the middle of a long one. Send again what it needs.",
  context:
    "This was more than the model can read at once. It answered without the middle of the longest messages and tool results.",
};

const LIMITS: Record<string, string> = {
  max_api_calls: "the limit on model requests for one message",
  max_tokens: "the limit on tokens for one message",
  max_api_calls_per_day: "today’s limit on model requests",
  max_tokens_per_day: "today’s limit on tokens",
};
const LIMIT = "max_(?:api_calls|tokens)(?:_per_day)?";
const PAGE =
  /<(?:!doctype|html|head|body|title|h1|center)\b.*?(?=( \((?:tries: \d+|[^()]+ further try)\))?$)/is;

export const limitName = (key: string) => LIMITS[key] ?? "a limit";

export function plainError(text: string, code = "model"): string {
  if (code === "budget") {
    const key = text.match(LIMIT)?.[0] ?? "";
    const next = key.endsWith("_per_day") ? " It starts again at midnight, in the budget’s time zone." : "";
    return `The agent has reached ${limitName(key)}.${next}`;
  }
  return text
    .replace(PAGE, (page) => `a web page${titleOf(page)} came in place of a reply`)
    .replace(RegExp(`${LIMIT}(?= allows)`), limitName);
}

function titleOf(page: string): string {
  const title = page.match(/<(?:title|h1)[^>]*>([^<]+)</i)?.[1]?.trim();
  return title ? ` (“${title}”)` : "";
}

/** Earlier releases stored a model's reasoning at the start of its reply. Some models leave out the opening tag. */
export function splitThought(reply: string): { thought: string; text: string } {
  const [whole = "", thought = ""] =
    reply.match(/^\s*<think>(.*?)(?:<\/think>|$)/s) ??
    reply.match(/^((?:(?!<think>|```).)*?)\n<\/think>\n/s) ??
    [];
  return { thought: thought.trim(), text: reply.slice(whole.length) };
}
