import { memo } from "react";
import { Disclosure } from "../ui/data";
import { Markdown } from "../ui/Markdown";
import { Notice } from "../ui/states";
import type { Incomplete } from "./transcript";
import { INCOMPLETE, splitThought } from "./wording";

interface Props {
  speaker: string;
  text: string;
  thought?: string | null;
  incomplete?: Incomplete | null;
  unfinished?: "writing" | "cut";
}

export const Reply = memo(function Reply({ speaker, incomplete, unfinished, ...given }: Props) {
  const { thought, text } = splitThought(given.text);
  const reasoning = given.thought || thought;
  return (
    <div className="reply stack tight">
      <span className="label">{speaker}</span>
      {reasoning && (
        <Disclosure className="muted small" summary="Reasoning">
          <p className="prose reasoning">{reasoning}</p>
        </Disclosure>
      )}
      {text.trim() && <Markdown text={text} unfinished={incomplete ? "cut" : unfinished} />}
      {incomplete && (
        <Notice tone={incomplete === "empty" ? "waiting" : "bad"}>{INCOMPLETE[incomplete]}</Notice>
      )}
    </div>
  );
});
