import { useState } from "react";
import { path, request } from "../api/http";
import type { Action, Proposal } from "../api/types";
import { Confirm } from "../ui/Confirm";
import { fullTime, words } from "../ui/format";
import { Time } from "../ui/Time";

type Unknown = Proposal["unknown"][number];

/** For an action whose outcome nobody knows. It blocks others for the same problem until a person settles it. */
export function Settle({ action, unknown }: { action: Action; unknown?: Unknown }) {
  const [last, setLast] = useState(unknown); // kept, so that a question which is open outlasts the settling
  if (unknown && unknown !== last) setLast(unknown);
  if (!last) return null;
  const what = last.undoing ? "rollback" : "change";
  const shared = (outcome: string) => ({
    agent: action.agent,
    overtaken: unknown
      ? undefined
      : `It needs no answer any more: it is ${words(action.state)} (${action.reason}).`,
    send: (reason: string | null) =>
      request("POST", path`/agent/settle/${action.id}`, { body: { outcome, reason } }),
  });
  return (
    <>
      {unknown && (
        <>
          <Sent action={action} />
          <p className="muted small">
            The {what} may or may not have landed. It will not be sent again. Look at {action.target_name},
            then say what you found.
          </p>
        </>
      )}
      <div className="row">
        <Confirm label="It did not land" title={`The ${what} did not land?`} {...shared("failed")}>
          You have seen that the {what} did not reach {action.target_name}.
        </Confirm>
        <Confirm label="It landed" title={`The ${what} landed?`} {...shared("applied")}>
          You have seen that the {what} reached {action.target_name}.
        </Confirm>
      </div>
    </>
  );
}

function Sent({ action }: { action: Action }) {
  const at = action.sent_at;
  const names = action.approvals.map((each) => each.by).join(" and ");
  return (
    <p>
      The change was sent{" "}
      {at !== null && (
        <>
          <Time at={at} /> ({fullTime(at)}),{" "}
        </>
      )}
      {names ? `approved by ${names}` : "with no approval needed"}.
    </p>
  );
}
