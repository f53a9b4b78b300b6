import { type KeyboardEvent, useRef } from "react";
import { SteadyButton } from "../ui/SteadyButton";
import type { ChatState, Conversation } from "./conversation";
import type { Turn } from "./transcript";

/** The server's limit. */
const LONGEST = 32_000;

interface Props {
  chat: Conversation;
  state: ChatState;
  turns: Turn[];
  agent?: string;
}

export function Composer({ chat, state, turns, agent }: Props) {
  const box = useRef<HTMLTextAreaElement>(null);
  const open = turns.find((turn) => turn.state !== "ended");
  const { length } = [...state.draft.trim()];
  const maySend = agent !== undefined && length > 0 && length <= LONGEST;
  const send = () => maySend && chat.send(agent);
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
    // A phone's keyboard has no Shift+Enter, so there Enter breaks the line.
    if (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    send();
  };
  /** A button that goes away or is disabled would drop the keyboard's focus. A tap must not raise a phone's keyboard. */
  const press = (action: () => unknown) => (event: { detail: number }) => {
    action();
    if (event.detail === 0) box.current?.focus();
  };
  return (
    <div className="stack tight">
      {state.link === "retrying" && (
        <p className="caution small" role="status">
          Reconnecting the chat. What you write is kept, and sent once it is back.
        </p>
      )}
      {length > LONGEST && (
        <p className="alarm small" role="alert">
          Too long to send: {length.toLocaleString()} of at most {LONGEST.toLocaleString()} characters.
        </p>
      )}
      <div className="composer">
        <textarea
          ref={box}
          aria-label="Message"
          rows={1}
          placeholder={open?.state === "asking" ? "Your answer" : "Message"}
          value={state.draft}
          onChange={(event) => chat.type(event.target.value)}
          onKeyDown={onKeyDown}
        />
        {open && (
          <SteadyButton disabled={state.link !== "open"} onClick={press(() => chat.cancel())}>
            Stop
          </SteadyButton>
        )}
        <button
          type="button"
          className="primary"
          disabled={!maySend}
          onMouseDown={(event) => event.preventDefault()} // the box keeps the focus, and so the page its layout
          onClick={press(send)}
        >
          Send
        </button>
      </div>
    </div>
  );
}
