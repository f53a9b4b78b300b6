import type { ReactNode } from "react";
import { Link } from "react-router";
import { ApiError, path } from "../api/http";
import { useRun } from "../api/queries";
import { ShownReport } from "../runs/quotes";
import { ReportView } from "../runs/Report";
import { sentence } from "../ui/format";
import { Loaded, Notice } from "../ui/states";

/** What the model made of the incident. The cards in `children` then need not quote it. */
export function ModelReport({ runId, children }: { runId: string | null; children: ReactNode }) {
  const query = useRun(runId ?? "", { enabled: runId !== null });
  const isPruned = query.error instanceof ApiError && query.error.status === 404;
  return (
    <>
      {runId && !isPruned && (
        <Loaded query={query} what="the model’s report">
          {(run) => (
            <>
              <ReportView run={run} />
              {run.stages.decide.status === "failed" && (
                <Notice tone="waiting">
                  <span>{sentence(run.result)}</span>
                  <Link to={path`/runs/${run.id}`}>View run</Link>
                </Notice>
              )}
            </>
          )}
        </Loaded>
      )}
      <ShownReport value={query.data?.report?.text ?? ""}>{children}</ShownReport>
    </>
  );
}
