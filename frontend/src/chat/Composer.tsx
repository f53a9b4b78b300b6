import type { KeyboardEvent } from "react";
import { SteadyButton } from "../ui/SteadyButton";
import type { ChatState, Conversation } from "./conversation";
import { openQuestion } from "./transcript";

export function Composer({ chat, state, agent }: { chat: Conversation; state: ChatState; agent?: string }) {
  const asked = openQuestion(state.transcript) !== null;
  const send = () => agent && chat.send(agent);
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
    event.preventDefault();
    send();
  };
  return (
    <div className="stack tight">
      {state.link === "retrying" && (
        <p className="muted small" role="status">
          Reconnecting the chat. What you write is kept, and sent once it is back.
        </p>
      )}
      <div className="composer">
        <textarea
          aria-label="Message"
          rows={1}
          placeholder={asked ? "Your answer" : "Message"}
          value={state.draft}
          onChange={(event) => chat.type(event.target.value)}
          onKeyDown={onKeyDown}
        />
        {(state.transcript.busy || asked) && (
          <SteadyButton disabled={state.link !== "open"} onClick={() => chat.cancel()}>
            Stop
          </SteadyButton>
        )}
        <button type="button" className="primary" disabled={!agent || !state.draft.trim()} onClick={send}>
          Send
        </button>
      </div>
    </div>
  );
}
