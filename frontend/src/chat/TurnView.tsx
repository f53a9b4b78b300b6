/** One message and all that answers it, down to how the answer stands or ended. */

import type { ReactNode } from "react";
import { useNow } from "../ui/clock";
import { ToolCallView } from "../ui/data";
import { duration } from "../ui/format";
import { Markdown } from "../ui/Markdown";
import { Notice } from "../ui/states";
import { Proposal } from "./Proposal";
import { Reply } from "./Reply";
import type { Bubble, Entry, Retry, Turn } from "./transcript";
import { INCOMPLETE, LEFT_OUT, limitName, plainError, splitThought } from "./wording";

const SLOW_SECONDS = 10;
const GO_ON = "Go on from where you stopped. If that was in a code block, give the whole block again.";

interface Props {
  turn: Turn;
  /** For the turn that is being answered. */
  live?: { streaming: Bubble[]; retry: Retry | null; since: number };
  /** For the last turn, if the chat can go on. */
  say?(text: string): void;
}

export function TurnView({ turn: { entries, state }, live, say }: Props) {
  const ending = entries.at(-1);
  const broken =
    ending?.type === "error" || (ending?.type === "done" && (ending.cancelled || !!ending.stopped));
  const lastReply = entries.findLast((entry) => entry.type === "reply");
  // One list, so that a reply keeps its elements, and so its selection and scrolling, when it is stored.
  const shown: ReactNode[] = entries.map((entry) =>
    entry.type === "reply" ? (
      <Reply key={entry.part} {...entry} unfinished={broken && entry === lastReply ? "cut" : undefined} />
    ) : (
      <EntryView key={entry.seq} entry={entry} />
    ),
  );
  for (const bubble of live?.streaming ?? [])
    shown.push(<Reply key={bubble.part} {...bubble} unfinished="writing" />);
  const answered = entries.some(
    (entry) => entry.type === "proposal" || (entry.type === "reply" && splitThought(entry.text).text.trim()),
  );
  const [opening] = entries;
  const failed = ending?.type === "error" || !!lastReply?.incomplete;
  // Earlier releases did not mark an empty reply.
  const unmarked = state === "ended" && ending?.type === "done" && !answered && !broken && !failed;
  return (
    <>
      {shown}
      {unmarked && opening?.type === "message" && <Notice tone="waiting">{INCOMPLETE.empty}</Notice>}
      {state === "queued" && <p className="delivery">Will be answered next</p>}
      {live && state === "working" && live.streaming.length === 0 && <Working {...live} />}
      {say && state === "ended" && (failed || unmarked) && opening?.type === "message" && (
        <button type="button" className="again" onClick={() => say(answered ? GO_ON : opening.text)}>
          {answered ? "Ask it to go on" : "Try again"}
        </button>
      )}
    </>
  );
}

function Working({ retry, since }: { retry: Retry | null; since: number }) {
  const seconds = useNow() - since;
  return (
    <div className="small">
      <p className="muted">
        Working… {seconds >= SLOW_SECONDS && <span aria-hidden>{duration(seconds)}</span>}
      </p>
      {retry && (
        <p className="caution">
          Trying again. Try {retry.failures} failed: {plainError(retry.text)}
        </p>
      )}
    </div>
  );
}

function EntryView({ entry }: { entry: Exclude<Entry, { type: "reply" }> }) {
  switch (entry.type) {
    case "message":
      return <p className="said prose">{entry.text}</p>;
    case "question":
      return (
        <div className="reply question">
          <span className="label">{entry.speaker} asks</span>
          <Markdown text={entry.text} />
        </div>
      );
    case "tool":
      return entry.status !== "proposed" && <ToolCallView call={entry} />; // a proposal has its own card
    case "proposal":
      return <Proposal runId={entry.run_id} action={entry.action} />;
    case "error":
      return (
        <Notice tone="bad">
          <span>
            <strong>Not finished.</strong> {plainError(entry.text, entry.code)}
          </span>
        </Notice>
      );
    case "done":
      return (
        <>
          {entry.cancelled && <p className="muted small">Stopped.</p>}
          {entry.stopped && <Notice tone="waiting">Cut short by {limitName(entry.stopped)}.</Notice>}
          {entry.left_out && <p className="caution small">{LEFT_OUT[entry.left_out]}</p>}
        </>
      );
  }
}
