import { type ReactNode, useState } from "react";
import { useApprovals } from "../api/queries";
import type { Approvals } from "../api/types";
import { Loaded } from "../ui/states";
import { ApprovalCard } from "./ApprovalCard";
import { UnknownCard } from "./UnknownCard";
import { useSteady } from "./useSteady";

const PAGE = 10;
const MOST = 1000;

/** All that needs a person, or all that does in one run. */
export function Waiting({ runId, empty }: { runId?: string; empty?: ReactNode }) {
  const [limit, setLimit] = useState(PAGE);
  return (
    <Loaded query={useApprovals(limit, runId)} what="approvals">
      {(found) => {
        const hidden =
          found.waiting_total + found.unknown_total - found.waiting.length - found.unknown.length;
        return (
          <>
            <Cards found={found} empty={empty} inRun={!!runId} />
            {hidden > 0 && limit < MOST && (
              <button type="button" onClick={() => setLimit(Math.min(MOST, limit * 2))}>
                Show more ({hidden} not shown)
              </button>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Cards({ found, empty, inRun }: { found: Approvals; empty: ReactNode; inRun: boolean }) {
  const [all, dismiss] = useSteady(found.waiting);
  // A run's page shows a runbook's path itself, so a closed card would repeat it.
  const placed = all.filter(({ item, gone }) => !(inRun && gone && item.runbook));
  if (!placed.length && !found.unknown.length) return empty;
  return (
    <>
      {found.unknown.map((action) => (
        <UnknownCard key={action.id} action={action} />
      ))}
      {placed.map(({ item, gone }) => (
        <ApprovalCard key={item.id} approval={item} gone={gone} onDismiss={() => dismiss(item.id)} />
      ))}
    </>
  );
}
