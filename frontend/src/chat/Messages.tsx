import { useMutation } from "@tanstack/react-query";
import { ArrowDown } from "lucide-react";
import { Fragment, useEffect, useRef, useState } from "react";
import { get, path } from "../api/http";
import { useGrowth } from "../ui/growth";
import { Failure } from "../ui/states";
import type { ChatState, Conversation } from "./conversation";
import { TurnView } from "./TurnView";
import { type Entry, missingBefore, type Turn } from "./transcript";

const TURNS_A_FRAME = 2;

/** Keeps the end in view as content grows, unless the reader has scrolled up. */
function useFollowing() {
  const content = useRef<HTMLDivElement>(null);
  const [following, setFollowing] = useState(true);
  useEffect(() => {
    const box = content.current?.parentElement;
    if (!content.current || !box) return;
    let [top, follows] = [box.scrollTop, following];
    box.onscroll = () => {
      const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
      follows = atEnd || (follows && box.scrollTop >= top);
      top = box.scrollTop;
      setFollowing(follows);
    };
    const observer = new ResizeObserver(() => {
      if (!follows) return;
      box.scrollTo({ top: box.scrollHeight });
      top = box.scrollTop;
    });
    observer.observe(content.current);
    observer.observe(box);
    return () => observer.disconnect();
  }, [following]);
  return [content, following, setFollowing] as const;
}

interface Props {
  chat: Conversation;
  state: ChatState;
  turns: Turn[];
  /** The chat cannot go on. */
  closed: boolean;
}

export function Messages({ chat, state: { id, transcript, outbox, link }, turns, closed }: Props) {
  const [content, following, setFollowing] = useFollowing();
  const sending = outbox.at(-1)?.id;
  useEffect(() => {
    if (sending) setFollowing(true);
  }, [sending, setFollowing]);
  const gap = missingBefore(transcript);
  const earlier = useMutation({
    mutationFn: () => get<{ entries: Entry[] }>(path`/agent/chats/${id ?? ""}`, { before: gap }),
    onSuccess: (found) => chat.addStored(found.entries),
  });
  // Only what was there on opening is drawn bit by bit, from the end. A new turn must not push out an old one.
  const [opened] = useState(turns.length);
  const hidden = opened - useGrowth(opened, TURNS_A_FRAME);
  const current = closed ? undefined : turns.find(({ state }) => state === "working");
  const since = transcript.entries.findLast(({ turn }) => turn <= (current?.number ?? 0))?.at ?? 0;
  const mayGoOn = (turn: Turn) => !closed && !sending && turn === turns.at(-1);
  return (
    <div className="transcript">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard has to reach it */}
      <div className="messages" role="log" aria-label="Transcript" aria-busy={!!current} tabIndex={0}>
        <div className="stack" ref={content}>
          {turns.slice(hidden).map((turn) => (
            <Fragment key={turn.number}>
              {turn.entries.some(({ seq }) => seq === gap) && (
                <>
                  <Failure error={earlier.error} />
                  <button type="button" disabled={earlier.isPending} onClick={() => earlier.mutate()}>
                    Show earlier messages
                  </button>
                </>
              )}
              <TurnView
                turn={turn}
                live={turn === current ? { ...transcript, since } : undefined}
                say={mayGoOn(turn) ? (text) => chat.say(text) : undefined}
              />
            </Fragment>
          ))}
          {outbox.map(({ id, text }) => (
            <Fragment key={id}>
              <p className="said unsent prose">{text}</p>
              <p className="delivery">{link === "retrying" ? "Not sent yet" : "Sending…"}</p>
            </Fragment>
          ))}
        </div>
      </div>
      {!following && (
        <button type="button" className="latest" onClick={() => setFollowing(true)}>
          <ArrowDown size={16} aria-hidden /> Latest
        </button>
      )}
    </div>
  );
}
