import { useMutation } from "@tanstack/react-query";
import { Fragment, memo, useEffect, useRef } from "react";
import { get, path } from "../api/http";
import { ToolCallView } from "../ui/data";
import { words } from "../ui/format";
import { Markdown } from "../ui/Markdown";
import { Failure, Notice } from "../ui/states";
import type { ChatState, Conversation } from "./conversation";
import { Proposal } from "./Proposal";
import { type Entry, missingBefore } from "./transcript";

/** Keeps the end in view as content grows, unless the reader has scrolled up. */
function useFollowing() {
  const content = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const box = content.current?.parentElement;
    if (!content.current || !box) return;
    let [following, top] = [true, 0];
    box.onscroll = () => {
      const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
      following = atEnd || (following && box.scrollTop >= top);
      top = box.scrollTop;
    };
    const observer = new ResizeObserver(() => following && box.scrollTo({ top: box.scrollHeight }));
    observer.observe(content.current);
    observer.observe(box);
    return () => observer.disconnect();
  }, []);
  return content;
}

export function Messages({ chat, state }: { chat: Conversation; state: ChatState }) {
  const { entries, streaming, busy } = state.transcript;
  const gap = missingBefore(state.transcript);
  const earlier = useMutation({
    mutationFn: () => get<{ entries: Entry[] }>(path`/agent/chats/${state.id ?? ""}`, { before: gap }),
    onSuccess: (found) => chat.addEarlier(found.entries),
  });
  return (
    <div className="messages" role="log" aria-label="Transcript" aria-busy={busy}>
      <div className="stack" ref={useFollowing()}>
        <Failure error={earlier.error} />
        {entries.map((entry) => (
          <Fragment key={entry.seq}>
            {entry.seq === gap && (
              <button type="button" disabled={earlier.isPending} onClick={() => earlier.mutate()}>
                Show earlier messages
              </button>
            )}
            <EntryView entry={entry} />
          </Fragment>
        ))}
        {streaming.map(({ part, speaker, text }) => (
          <Reply key={part} speaker={speaker} text={text} />
        ))}
        {state.outbox.map(({ id, text }) => (
          <p key={id} className="said unsent prose" title="Not delivered yet">
            {text}
          </p>
        ))}
        {busy && streaming.length === 0 && <p className="muted small">Working…</p>}
      </div>
    </div>
  );
}

function Reply({ speaker, text, asks }: { speaker: string; text: string; asks?: boolean }) {
  return (
    <div className={asks ? "reply question" : "reply"}>
      <span className="label">{asks ? `${speaker} asks` : speaker}</span>
      <Markdown text={text} />
    </div>
  );
}

const EntryView = memo(function EntryView({ entry }: { entry: Entry }) {
  switch (entry.type) {
    case "message":
      return <p className="said prose">{entry.text}</p>;
    case "reply":
    case "question":
      return <Reply speaker={entry.speaker} text={entry.text} asks={entry.type === "question"} />;
    case "tool":
      return entry.status !== "proposed" && <ToolCallView call={entry} />; // a proposal has its own card
    case "proposal":
      return <Proposal runId={entry.run_id} action={entry.action} />;
    case "error":
      return <Notice tone="bad">{entry.text}</Notice>;
    case "done":
      if (entry.cancelled) return <p className="muted small">Stopped.</p>;
      return entry.stopped && <p className="muted small">Cut short by a limit: {words(entry.stopped)}.</p>;
  }
});
