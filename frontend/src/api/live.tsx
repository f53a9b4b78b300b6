/** Follows /ws/agent, and has the pages read again whatever its events touch. */

import { useQueryClient } from "@tanstack/react-query";
import { createContext, type ReactNode, use, useEffect, useState } from "react";
import { withQuery } from "./http";
import { refresherOf } from "./refresh";
import { type Link, Socket } from "./socket";
import type { ToolCall } from "./types";

type Step = ({ type: "tool" } & ToolCall) | { type: "analysis"; text: string };
type LiveEvent = { seq: number | null; run_id: string | null } & (
  | Step
  | { type: "run" | "action" | "incident" | "pong" }
);
export type Thought = Step & { seq: number | null; run_id: string | null };

const CATCH_UP_MS = 300_000;
const THOUGHTS_KEPT = 200;
const LinkContext = createContext<Link>("connecting");
const ThoughtsContext = createContext<Thought[]>([]);

export const useLink = () => use(LinkContext);

/** What a run's model has done since this page was opened. Its report has it all, once there is one. */
export const useThoughts = (runId: string) => use(ThoughtsContext).filter((each) => each.run_id === runId);

export function Live({ children }: { children: ReactNode }) {
  const client = useQueryClient();
  const [link, setLink] = useState<Link>("connecting");
  const [thoughts, setThoughts] = useState<Thought[]>([]);

  useEffect(() => {
    const refresh = refresherOf(client);
    let after: number | null = null;
    let heardAt = 0;
    const socket = new Socket<LiveEvent>({
      // After a night asleep, reading the present is cheaper than replaying the past.
      path: () => withQuery("/ws/agent", { after: Date.now() - heardAt < CATCH_UP_MS ? after : null }),
      onLink: (state) => {
        setLink(state);
        if (state === "open") refresh("*");
        if (state === "retrying") refresh("me"); // the server closes the socket when a session or a grant ends
      },
      onFrame: (event) => {
        heardAt = Date.now();
        if (event.seq === null) return;
        after = event.seq;
        if (event.type === "tool" || event.type === "analysis") {
          setThoughts((kept) => [...kept.slice(-THOUGHTS_KEPT), event]);
        } else {
          refresh("attention", "proposal", "incident", "runs", "changes", "agents", `run/${event.run_id}`);
          if (event.run_id === null && event.type !== "incident") refresh("agent list");
          if (event.type === "action") refresh("outcomes");
          if (event.type === "run") refresh("portfolio");
        }
      },
    });
    return () => socket.close();
  }, [client]);

  return (
    <LinkContext value={link}>
      <ThoughtsContext value={thoughts}>{children}</ThoughtsContext>
    </LinkContext>
  );
}
