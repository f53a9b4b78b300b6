import { useQuery, useQueryClient } from "@tanstack/react-query";
import { useEffect, useState, useSyncExternalStore } from "react";
import { useNavigate, useParams } from "react-router";
import { get, path } from "../api/http";
import { useCaller } from "../shell/caller";
import { Conversation } from "./conversation";
import type { Entry } from "./transcript";

/** The conversation that the address names. A new one puts its id in the address once it has one. */
export function useConversation() {
  const id = useParams().id ?? null;
  const [user, navigate, client] = [useCaller().name, useNavigate(), useQueryClient()];
  const [held, setHeld] = useState(() => ({ id, chat: new Conversation(user, id), visit: 0 }));
  if (held.id !== id) {
    const same = id === held.chat.state.id;
    setHeld(same ? { ...held, id } : { id, chat: new Conversation(user, id), visit: held.visit + 1 });
  }
  const { chat, visit } = held;
  const state = useSyncExternalStore(chat.subscribe, () => chat.state);
  const begun = state.transcript.entries.length > 0;
  useEffect(() => {
    chat.open();
    return () => chat.close();
  }, [chat]);
  useEffect(() => {
    if (id === null && state.id !== null) void navigate(path`/chat/${state.id}`, { replace: true });
  }, [id, state.id, navigate]);
  useEffect(() => {
    if (begun) void client.invalidateQueries({ queryKey: ["chats"] });
  }, [begun, client]);

  // The socket also refuses a chat that exists but cannot go on, as when its agent is not served.
  const closed = state.id !== null && state.refusal?.code === "not_found";
  const stored = useQuery({
    enabled: closed,
    queryKey: ["chat", state.id],
    queryFn: () => get<{ agent: string; entries: Entry[] }>(path`/agent/chats/${state.id ?? ""}`),
    gcTime: 0,
    refetchInterval: false,
  });
  useEffect(() => {
    if (stored.data) chat.addStored(stored.data.entries);
  }, [chat, stored.data]);
  return { chat, state, visit, stored: closed ? stored : null };
}
