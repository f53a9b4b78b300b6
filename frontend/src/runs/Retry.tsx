import { Link, useNavigate } from "react-router";
import { path, request } from "../api/http";
import type { Action, Run } from "../api/types";
import { titleOf } from "../runbooks/names";
import { Confirm } from "../ui/Confirm";

/** `named` is for a button that does not stand beside its step. */
export function Retry({ action, named }: { action: Action; named?: boolean }) {
  const navigate = useNavigate();
  if (!action.can_retry) return null;
  const send = async (reason: string | null) => {
    const run = await request<Run>("POST", path`/agent/retry/${action.id}`, { body: { reason } });
    await navigate(path`/runs/${run.id}`);
  };
  return (
    <div className="row">
      <Confirm
        agent={action.agent}
        label={named ? `Retry from ${action.name}` : "Retry from this step"}
        title={`Try again from ${titleOf(action)}?`}
        send={send}
      >
        It is planned anew, in a new run, and its changes wait for approval. Earlier steps that stand are not
        repeated.
      </Confirm>
    </div>
  );
}

export function RetryLinks({ action: { retry_of, retried_in } }: { action: Action }) {
  const link = (id: string) => <Link to={path`/runs/${id}`}>run {id.slice(0, 8)}</Link>;
  return (
    (retry_of || retried_in) && (
      <p className="muted small">
        {retry_of && <>A retry of {link(retry_of)}. </>}
        {retried_in && <>Tried again in {link(retried_in)}.</>}
      </p>
    )
  );
}
