import { useState } from "react";
import { path, request } from "../api/http";
import type { Action } from "../api/types";
import { Confirm } from "../ui/Confirm";
import { Notice } from "../ui/states";

/** A change that stands, although its rollback failed or its proposal ended early. A person keeps it or takes it back. */
export function LeftInPlace({ action, named }: { action: Action; named?: boolean }) {
  const { left_in_place: isLeft, kept_by: keeper } = action;
  const [wasLeft, setWasLeft] = useState(isLeft); // so that a question which is open outlasts another person's answer
  if (isLeft && !wasLeft) setWasLeft(true);
  if (!wasLeft) return null;
  const tried = action.code === "rollback_failed";
  const gone = isLeft
    ? undefined
    : "It needs no answer any more: someone has dealt with this change meanwhile.";
  const sender = (route: string) => (reason: string | null) =>
    request("POST", path`/agent/${route}/${action.id}`, { body: { reason } });
  return (
    <>
      {isLeft && (
        <Notice tone={keeper ? "quiet" : "bad"}>
          <span>
            <strong>
              The change {named && `of ${action.name} `}
              {keeper ? `stays: ${keeper} has kept it.` : "is still in place."}
            </strong>{" "}
            {!keeper && (tried ? "It was not rolled back." : "Its proposal ended early.")}
          </span>
        </Notice>
      )}
      <div className="row">
        <Confirm
          agent={action.agent}
          label="Keep it"
          title={`Keep the change of ${action.name}?`}
          overtaken={keeper ? `${keeper} has already kept this change.` : gone}
          send={sender("keep")}
        >
          {action.target_name} stays as it is. While its problem lasts, Now still lists it as not fixed.
        </Confirm>
        {action.can_undo && (
          <Confirm
            agent={action.agent}
            label={tried ? "Try the rollback again" : "Take it back"}
            title={`Roll back ${action.name}?`}
            overtaken={gone}
            send={sender("rollback")}
          >
            Standwatch tries to undo the change to {action.target_name}.
          </Confirm>
        )}
      </div>
    </>
  );
}
