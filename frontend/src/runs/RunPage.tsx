import { ExternalLink } from "lucide-react";
import { useState } from "react";
import { useParams } from "react-router";
import { path, request } from "../api/http";
import { useRun } from "../api/queries";
import type { Run } from "../api/types";
import { Waiting } from "../approvals/Waiting";
import { RunExplanation } from "../explain/Explanation";
import { StateBadge } from "../ui/Badge";
import { Confirm } from "../ui/Confirm";
import { Code, Disclosure } from "../ui/data";
import { duration, fullTime, isEmpty, sentence } from "../ui/format";
import { Page } from "../ui/Page";
import { Loaded } from "../ui/states";
import { Actions } from "./Actions";
import { ReportView } from "./Report";
import { Stages } from "./Stages";

export function RunPage() {
  const { id = "" } = useParams();
  const query = useRun(id);
  const run = query.data;
  const lead = run && (
    <>
      {run.agent} · {run.trigger}
      {run.by !== "standwatch" && ` by ${run.by}`} · {fullTime(run.ts)}
      {run.finished !== null && ` · took ${duration(run.finished - run.ts)}`}
    </>
  );
  return (
    <Page title={`Run ${id.slice(0, 8)}`} lead={lead} tools={run && <Tools run={run} />}>
      <Loaded query={query} what="the run">
        {(found) => <Body key={found.id} run={found} />}
      </Loaded>
    </Page>
  );
}

function Tools({ run }: { run: Run }) {
  return (
    <>
      {run.flow_run_url && (
        <a className="button" href={run.flow_run_url} target="_blank" rel="noreferrer">
          Open in Prefect <ExternalLink size={14} aria-hidden />
        </a>
      )}
      {["queued", "running", "awaiting_approval"].includes(run.status) && (
        <Confirm
          danger
          label="Cancel run"
          title="Cancel this run?"
          send={(reason) => request("POST", path`/agent/cancel/${run.id}`, { body: { reason } })}
        >
          No further action of it starts. A change that is under way finishes, and is verified.
        </Confirm>
      )}
    </>
  );
}

function Body({ run }: { run: Run }) {
  const needsPerson = run.actions.some(({ state }) => state === "awaiting_approval" || state === "unknown");
  const [asked, setAsked] = useState(needsPerson);
  if (needsPerson && !asked) setAsked(true);
  return (
    <>
      <p>
        <StateBadge state={run.status} /> {run.result !== run.status && sentence(run.result)}
      </p>
      {asked && <Waiting runId={run.id} />}
      <Stages run={run} />
      <ReportView run={run} />
      <Actions run={run} />
      <Disclosure className="boxed" summary="Explain: what each rule saw, and each guard’s verdict">
        <RunExplanation runId={run.id} />
      </Disclosure>
      {!isEmpty(run.payload) && (
        <Disclosure className="boxed" summary="What was submitted">
          <Code value={run.payload} />
        </Disclosure>
      )}
    </>
  );
}
