/** What a user has typed or sent in each chat that the server does not have yet. The tab keeps it for one user. */

import { keep, recall } from "../api/storage";

export interface Unsent {
  agent: string | null;
  draft: string;
  /** Sent again after a reconnect, until the server echoes them. It ignores an id that it has seen. */
  outbox: { id: string; text: string }[];
}

function chatsOf(user: string): Record<string, Unsent | undefined> {
  const kept = JSON.parse(recall("sessionStorage", "unsent") ?? "null");
  if (kept?.user === user) return kept.chats;
  keep("sessionStorage", "unsent", null);
  return {};
}

/** A new chat's id is null. */
export function recallUnsent(user: string, id: string | null): Unsent {
  return chatsOf(user)[`chat.${id}`] ?? { agent: null, draft: "", outbox: [] };
}

export function keepUnsent(user: string, id: string | null, unsent: Unsent | null): void {
  const own = unsent?.draft || unsent?.outbox.length ? unsent : undefined;
  const chats = { ...chatsOf(user), [`chat.${id}`]: own };
  keep("sessionStorage", "unsent", JSON.stringify({ user, chats }));
}
