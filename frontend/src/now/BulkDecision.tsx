import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect, useId, useRef, useState } from "react";
import type { Proposal } from "../api/types";
import { Plans } from "../approvals/ApprovalCard";
import { type Decision, obstacle, type Result, readProposals, useDecide } from "../approvals/proposals";
import { ReasonField, Terms } from "../approvals/Verdict";
import { useCaller } from "../shell/caller";
import { count, sentence } from "../ui/format";
import { SteadyButton } from "../ui/SteadyButton";
import { Failure, Loaded, Notice } from "../ui/states";
import type { Selection } from "./selection";

interface Props {
  decision: Decision;
  selection: Selection;
  onClose(): void;
}

const SAID = {
  approved: "approved",
  rejected: "rejected",
  awaiting_approval: "still waiting for another approver",
};

/** The plans are read once, as it opens. So the decision is bound to what is listed, whatever changes meanwhile. */
export function BulkDecision({ decision, selection, onClose }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const [ids] = useState(selection.ids);
  const query = useQuery({
    queryKey: ["selected", heading],
    queryFn: () => readProposals(ids),
    staleTime: "static",
    refetchInterval: false,
    gcTime: 0,
  });
  const close = () => dialog.current?.close();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} className="bulk" aria-labelledby={heading} onClose={onClose}>
      <h2 id={heading}>{sentence(decision)} the selected proposals</h2>
      <Loaded query={query} what="the plans">
        {(listed) => <Review {...{ decision, selection, listed }} onClose={close} />}
      </Loaded>
      {!query.data && (
        <button type="button" onClick={close}>
          Go back
        </button>
      )}
    </dialog>
  );
}

function Review({ decision, selection, listed, onClose }: Props & { listed: Proposal[] }) {
  const caller = useCaller();
  const [reason, setReason] = useState("");
  const command = useDecide();
  const possible = listed.filter((each) => !obstacle(each, caller, decision));
  const shown = possible.filter(({ id }) => selection.ids.includes(id));
  const leftOut = listed.map((each) => ({ id: each.id, detail: obstacle(each, caller, decision) }));
  const send = () => command.mutate({ decision, reason, shown }, { onSuccess: () => selection.set([]) });
  if (command.data) {
    return (
      <>
        <Listing key="results" label="What became of them">
          <Results results={command.data} listed={listed} />
          {reason && <p className="muted small prose">Your reason: {reason}</p>}
          {decision === "approve" && (
            <p className="muted small">A fix that fails or does not help comes back to this page.</p>
          )}
        </Listing>
        <button type="button" onClick={onClose}>
          Done
        </button>
      </>
    );
  }
  return (
    <>
      <Listing label="What this covers">
        <Refusals title="left out" results={leftOut} listed={listed} />
        {listed.length === 0 && <p className="muted">Nothing is selected.</p>}
        {possible.map((each, index) => (
          <div key={each.id} className="stack tight covered">
            <label className="check">
              <input
                type="checkbox"
                checked={selection.ids.includes(each.id)}
                onChange={() => selection.toggle(each.id)}
              />
              <span>
                <strong>{each.title}</strong>{" "}
                <span className="muted small">
                  {each.agent} · {index + 1} of {possible.length}
                </span>
              </span>
            </label>
            <Plans steps={each.actions} compact />
            <Terms proposal={each} />
          </div>
        ))}
      </Listing>
      <Failure error={command.error} />
      <div className="verdict">
        <ReasonField value={reason} onChange={setReason} />
        <button type="button" onClick={onClose}>
          Go back
        </button>
        <SteadyButton className="primary" disabled={command.isPending || !shown.length} onClick={send}>
          {sentence(decision)} {shown.length.toLocaleString()}
        </SteadyButton>
      </div>
    </>
  );
}

/** It takes the focus, so that it is read out, and keys scroll it. */
function Listing({ label, children }: { label: string; children: ReactNode }) {
  const box = useRef<HTMLElement>(null);
  useEffect(() => box.current?.focus(), []);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so a key must reach it
    <section ref={box} className="listing stack tight" aria-label={label} tabIndex={0}>
      {children}
    </section>
  );
}

function Results({ results, listed }: { results: Result[]; listed: Proposal[] }) {
  return (
    <>
      {Object.entries(SAID).map(([status, said]) => {
        const number = results.filter((each) => each.status === status).length;
        return (
          number > 0 && (
            <p key={status}>
              {count(number, "proposal")} {said}.
            </p>
          )
        );
      })}
      <Refusals title="refused" results={results} listed={listed} />
    </>
  );
}

function Refusals(props: { title: string; results: Pick<Result, "id" | "detail">[]; listed: Proposal[] }) {
  const refusals = props.results.filter((each) => each.detail);
  if (!refusals.length) return null;
  return (
    <Notice tone="waiting">
      <div className="stack tight">
        <strong>
          {count(refusals.length, "proposal")} {props.title}
        </strong>
        {refusals.map(({ id, detail }) => (
          <p key={id} className="small">
            <strong>{props.listed.find((each) => each.id === id)?.title}</strong>: {sentence(detail ?? "")}
          </p>
        ))}
      </div>
    </Notice>
  );
}
