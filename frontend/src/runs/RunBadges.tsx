import type { Run } from "../api/types";
import { OutcomeBadges } from "../changes/outcome";
import { Badge, StateBadge } from "../ui/Badge";

/** What became of its actions. A run's own `completed` says only that it has ended, so it is never shown. */
export function RunBadges({ run: { actions, status, stages } }: { run: Run }) {
  if (actions.length === 0) {
    return status === "completed" ? (
      <Badge tone="quiet">Nothing proposed</Badge>
    ) : (
      <StateBadge state={status} />
    );
  }
  return (
    <span className="badges">
      <OutcomeBadges actions={actions} />
      {[stages.observe, stages.decide].some((stage) => stage.status === "failed") && (
        <Badge tone="bad">Run failed</Badge>
      )}
    </span>
  );
}
