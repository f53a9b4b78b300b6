import { Link } from "react-router";
import { withQuery } from "../api/http";
import type { Action } from "../api/types";
import { titleOf } from "../runbooks/names";
import { count, sentence } from "../ui/format";
import { useFirst } from "./Part";

/** Takes one step of each proposal that changed nothing because it was held or blocked, oldest first. */
export function Blocked({ steps }: { steps: Action[] }) {
  const held = steps.filter(({ code }) => code === "symptom");
  const repeats = steps.filter(({ code }) => code !== "symptom");
  const latest = new Map(repeats.map((each) => [JSON.stringify([each.rule, each.key, each.code]), each]));
  const [shown, more] = useFirst("blocked", [...latest.values()], 3);
  return (
    <>
      {shown.map((step) => (
        <p key={step.id} className="prose small">
          <strong>Blocked: {titleOf(step)}.</strong> {sentence(step.reason ?? "")}.{" "}
          {step.code === "halt" && "Once the halt is lifted, it needs another signal. "}
          <Link to={withQuery("/changes", { agent: step.agent, q: step.target, whole: "1" })}>
            Actions on this target
          </Link>
        </p>
      ))}
      {more}
      {held.length > 0 && <p className="muted small">Held as symptoms: {count(held.length, "proposal")}.</p>}
    </>
  );
}
