import { Clock } from "lucide-react";
import { Link } from "react-router";
import { path } from "../api/http";
import { useRun } from "../api/queries";
import type { Approval } from "../api/types";
import { Badge, StateBadge } from "../ui/Badge";
import { useNow } from "../ui/clock";
import { duration } from "../ui/format";
import { Section } from "../ui/Page";
import { SteadyButton } from "../ui/SteadyButton";
import { Loaded } from "../ui/states";
import { Time } from "../ui/Time";
import { Change, Why } from "./Change";
import { EvidenceView } from "./Evidence";
import { RuleRecord } from "./RuleRecord";
import { Verdict } from "./Verdict";

interface Props {
  approval: Approval;
  /** It no longer waits. The card stays, and shows what became of it. */
  gone: boolean;
  onDismiss(): void;
}

export function ApprovalCard({ approval, gone, onDismiss }: Props) {
  const { steps, rule } = approval;
  const [first] = steps;
  const name = steps.length > 1 ? `${steps.length} steps` : first.name;
  return (
    <article className="card approval" aria-label={`${name} on ${first.target}`}>
      <header className="card-head">
        <div>
          <h2>
            {name} <span className="muted">on</span> {first.target}
          </h2>
          <p className="muted small">
            {approval.agent} · proposed <Time at={first.ts} /> ·{" "}
            <Link to={path`/runs/${approval.run_id}`}>View run</Link>
          </p>
        </div>
        {gone ? <Badge tone="quiet">Closed</Badge> : <TimeLeft until={first.expires_at} />}
      </header>
      <div className="columns">
        <div className="stack">
          <Section title="What changes">
            {steps.map((step, index) => (
              <div key={step.id} className="stack tight">
                {steps.length > 1 && (
                  <strong>
                    {index + 1}. {step.name} on {step.target}
                  </strong>
                )}
                <Change action={step} />
              </div>
            ))}
          </Section>
          <Why action={first} />
          <Section title={`Record of ${rule.name}`}>
            <RuleRecord rule={rule} />
          </Section>
        </div>
        <EvidenceView actionId={first.id} />
      </div>
      <footer className="card-foot">
        {gone ? <Outcome approval={approval} onDismiss={onDismiss} /> : <Verdict approval={approval} />}
      </footer>
    </article>
  );
}

function TimeLeft({ until }: { until: number | null }) {
  const left = (until ?? 0) - useNow();
  if (until === null) return null;
  return (
    <Badge tone={left < 300 ? "bad" : "waiting"}>
      <Clock size={14} aria-hidden /> {left > 0 ? `${duration(left)} left` : "Expired"}
    </Badge>
  );
}

function Outcome({ approval, onDismiss }: Omit<Props, "gone">) {
  const ids = approval.steps.map((step) => step.id);
  return (
    <div className="outcome">
      <div className="stack tight grow" role="status">
        <Loaded query={useRun(approval.run_id)} what="the outcome">
          {(run) =>
            run.actions
              .filter((action) => ids.includes(action.id))
              .map((action) => (
                <p key={action.id}>
                  <StateBadge state={action.state} /> {ids.length > 1 && <strong>{action.name} </strong>}
                  {action.approvals.length > 0 &&
                    `Approved by ${action.approvals.map((a) => a.by).join(", ")}. `}
                  <span className="muted">{action.reason}</span>
                </p>
              ))
          }
        </Loaded>
      </div>
      <SteadyButton onClick={onDismiss}>Dismiss</SteadyButton>
    </div>
  );
}
