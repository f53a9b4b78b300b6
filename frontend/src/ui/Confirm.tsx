import { type ReactNode, useEffect, useId, useRef, useState } from "react";
import { useCommand } from "../api/queries";
import { useMayAct } from "../shell/caller";
import { SteadyButton } from "./SteadyButton";
import { Failure, Notice } from "./states";

interface Props {
  /** Whose it is: null for every agent's, and undefined for the caller's own. */
  agent: string | null | undefined;
  label: string;
  title: string;
  children: ReactNode;
  danger?: boolean;
  /** Someone else has been quicker. The button goes, but an open question stays, with this and the typed reason. */
  overtaken?: string;
  /** For what the audit trail does not record. */
  withoutReason?: boolean;
  send(reason: string | null): Promise<unknown>;
}

/** A button that says what will happen, and takes a reason, before it does it. It is for the agent's approvers. */
export function Confirm(props: Props) {
  const [asking, setAsking] = useState(false);
  if (!useMayAct(props.agent)) return null;
  return (
    <>
      {!props.overtaken && (
        <SteadyButton className={props.danger ? "danger" : undefined} onClick={() => setAsking(true)}>
          {props.label}
        </SteadyButton>
      )}
      {asking && <Question {...props} onClose={() => setAsking(false)} />}
    </>
  );
}

function Question({
  label,
  title,
  children,
  danger,
  overtaken,
  withoutReason,
  send,
  onClose,
}: Props & { onClose(): void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const [reason, setReason] = useState("");
  const command = useCommand(send);
  const close = () => dialog.current?.close();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          command.mutate(reason.trim() || null, { onSuccess: close });
        }}
      >
        <h2 id={heading}>{title}</h2>
        <p className="muted">{children}</p>
        {!withoutReason && (
          <label className="field">
            Reason (optional)
            <input value={reason} maxLength={2000} onChange={(event) => setReason(event.target.value)} />
          </label>
        )}
        {overtaken && !command.isPending && !command.isSuccess ? (
          <Notice tone="bad">{overtaken}</Notice>
        ) : (
          <Failure error={command.error} />
        )}
        <div className="row end">
          <button type="button" onClick={close}>
            Go back
          </button>
          <SteadyButton
            type="submit"
            className={danger ? "danger solid" : "primary"}
            disabled={command.isPending || !!overtaken}
          >
            {label}
          </SteadyButton>
        </div>
      </form>
    </dialog>
  );
}
