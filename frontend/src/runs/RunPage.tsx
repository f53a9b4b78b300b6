import { ExternalLink } from "lucide-react";
import { useState } from "react";
import { Link, Navigate, useLocation, useParams } from "react-router";
import { path, request } from "../api/http";
import { useHistory, useRun } from "../api/queries";
import type { Run } from "../api/types";
import { ApprovalCard } from "../approvals/ApprovalCard";
import { CARDS, Waiting } from "../approvals/Waiting";
import { History } from "../changes/History";
import { RunExplanation } from "../explain/Explanation";
import { useAttention } from "../now/attention";
import { byProposal } from "../runbooks/names";
import { useMayOpenPrefect } from "../shell/caller";
import { Confirm } from "../ui/Confirm";
import { Code } from "../ui/data";
import { Fold } from "../ui/Fold";
import { count, duration, fullTime, isEmpty, sentence } from "../ui/format";
import { Page } from "../ui/Page";
import { useLinkTo } from "../ui/Pager";
import { Loaded, Notice } from "../ui/states";
import { Actions, needsMending } from "./Actions";
import { Export } from "./Export";
import { ShownReport } from "./quotes";
import { ReportView } from "./Report";
import { RunBadges } from "./RunBadges";
import { Stages } from "./Stages";
import { needsPerson } from "./standing";

/** Signals that queue up share a run, whose own `by` and `payload` are those of the first. */
function sendersOf(run: Run): string[] {
  if (run.trigger === "retry") return [run.by]; // its actions keep the sender of the first signal
  const names = [run.by, ...run.actions.flatMap(({ sender }) => sender ?? [])];
  return [...new Set(names)].filter((name) => name !== "standwatch");
}

export function RunPage() {
  const { id = "" } = useParams();
  const query = useRun(id);
  const run = query.data;
  useAttention({ run_id: id }, CARDS, query.isPending); // what `Waiting` shows need not wait for the run
  const { search } = useLocation();
  const proposal = new URLSearchParams(search).get("proposal");
  if (run && run.id !== id) return <Navigate replace to={path`/runs/${run.id}` + search} />; // from a short id
  const senders = run ? sendersOf(run) : [];
  const lead = run && (
    <>
      {run.agent} · {run.trigger}
      {senders.length > 0 && ` by ${senders.join(", ")}`} · {fullTime(run.ts)}
      {run.finished !== null && ` · took ${duration(run.finished - run.ts)}`}
    </>
  );
  return (
    <Page title={`Run ${id.slice(0, 8)}`} lead={lead} tools={run && <Tools run={run} />}>
      <Loaded query={query} what="the run">
        {(found) => (
          <ShownReport value={found.report?.text ?? ""}>
            <Body key={found.id + proposal} whole={found} proposal={proposal} />
          </ShownReport>
        )}
      </Loaded>
    </Page>
  );
}

function Tools({ run }: { run: Run }) {
  return (
    <>
      {useMayOpenPrefect() && run.flow_run_url && (
        <a className="button" href={run.flow_run_url} target="_blank" rel="noreferrer">
          Open in Prefect <ExternalLink size={14} aria-hidden />
        </a>
      )}
      {["queued", "running", "awaiting_approval"].includes(run.status) && (
        <Confirm
          agent={run.agent}
          danger
          label="Cancel run"
          title="Cancel this run?"
          send={(reason) => request("POST", path`/agent/cancel/${run.id}`, { body: { reason } })}
        >
          No further action starts, of any of its proposals. A change that is under way finishes, and is
          verified.
        </Confirm>
      )}
    </>
  );
}

function Body({ whole, proposal }: { whole: Run; proposal: string | null }) {
  const linkTo = useLinkTo();
  const proposals = byProposal(whole.actions);
  const named = proposals.filter(([first]) => proposal && first.proposal_id.startsWith(proposal));
  const one = proposals.length > 1 && named.length === 1 ? named[0] : undefined;
  const run = one ? { ...whole, actions: one } : whole;
  const asks = run.actions.some(needsPerson);
  const [asked, setAsked] = useState(asks);
  if (asks && !asked) setAsked(true);
  const [urgent] = useState(one !== undefined || run.actions.some(needsMending));
  return (
    <>
      <p className="row">
        <RunBadges run={run} />
        {run.status === "cancelled" && sentence(run.result)}
      </p>
      {proposal && named.length !== 1 && (
        <Notice tone="bad">
          The address names no single proposal of this run, so the whole run is shown.
        </Notice>
      )}
      {one && (
        <Notice tone="quiet">
          <span>This is one of the run’s {count(proposals.length, "proposal")}.</span>
          <Link to={linkTo({ proposal: null })}>Show them all</Link>
        </Notice>
      )}
      {run.continued_in && (
        <Notice tone="quiet">
          <span>
            Proposals that were planned later are in{" "}
            <Link to={path`/runs/${run.continued_in}`}>run {run.continued_in.slice(0, 8)}</Link>.
          </span>
        </Notice>
      )}
      {asked && (one ? <ApprovalCard id={one[0].proposal_id} /> : <Waiting runId={run.id} />)}
      {/* The actions come first if one needs a person or was asked for. The order is fixed as the page opens, so nothing jumps. */}
      {urgent && <Actions run={run} />}
      <Stages run={run} />
      <ReportView run={run} />
      <Fold name="export" className="boxed" summary="Export as a test">
        <Export run={run} />
      </Fold>
      {!urgent && <Actions run={run} />}
      <Fold name="history" className="boxed" summary="The run’s own history">
        <OwnHistory runId={run.id} />
      </Fold>
      <Fold name="explain" className="boxed" summary="Explain: what each rule saw, and each guard’s verdict">
        <RunExplanation runId={run.id} />
      </Fold>
      {!isEmpty(run.payload) && (
        <Fold
          name="payload"
          className="boxed"
          summary={`What was submitted${sendersOf(whole).length > 1 ? ` by ${run.by}` : ""}`}
        >
          <Code value={run.payload} />
        </Fold>
      )}
    </>
  );
}

function OwnHistory({ runId }: { runId: string }) {
  return (
    <Loaded query={useHistory(runId)} what="the history">
      {(entries) => {
        const own = entries.filter((entry) => entry.action_id === null);
        return own.length ? (
          <History entries={own} />
        ) : (
          <p className="muted">Only its actions have entries.</p>
        );
      }}
    </Loaded>
  );
}
