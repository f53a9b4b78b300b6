import { History } from "lucide-react";
import { Link } from "react-router";
import { path } from "../api/http";
import { useAgentList } from "../api/queries";
import type { Action } from "../api/types";
import { titleOf } from "../runbooks/names";
import { runOf } from "../runs/address";
import { Retry } from "../runs/Retry";
import { ActionNotice, needsPerson } from "../runs/standing";
import { useAddress } from "../ui/address";
import { Fold } from "../ui/Fold";
import { moment } from "../ui/format";
import { Pager, useLinkTo } from "../ui/Pager";
import { Empty, Loaded } from "../ui/states";
import { ActionDetails } from "./ActionDetails";
import { Days, TimeOfDay } from "./Days";
import { ActionBadge } from "./outcome";
import { useActions } from "./queries";
import { FILTERS, OF_A_PAGE } from "./search";

export function ChangeList() {
  const [address] = useAddress();
  const query = useActions(address);
  const linkTo = useLinkTo();
  const filtered = FILTERS.some((name) => address.has(name));
  return (
    <section className="section" aria-label="Actions" aria-busy={query.isPlaceholderData} tabIndex={-1}>
      <h2>
        Actions <span className="muted small">in the order in which they were proposed</span>
      </h2>
      <Loaded query={query} what="actions">
        {({ actions, cursor, next }) => (
          <>
            {actions.length === 0 && <Nothing filtered={filtered} />}
            <Days items={actions} at={(action) => action.ts} className="card change-list">
              {(action) => <Row key={action.id} action={action} pin={cursor} />}
            </Days>
            <Pager what="actions" next={next} resets={OF_A_PAGE} />
          </>
        )}
      </Loaded>
      {address.has("pin") && !address.has("cursor") && (
        <p className="muted small">
          No newer action is added while one is open. <Link to={linkTo(OF_A_PAGE)}>Close all</Link>
        </p>
      )}
    </section>
  );
}

function Nothing({ filtered }: { filtered: boolean }) {
  return filtered ? (
    <Empty icon={History} title="No action matches">
      Older ones may be left only in the audit trail. <Link to="/changes">Clear the filters</Link>
    </Empty>
  ) : (
    <Empty icon={History} title="No action yet">
      Whatever a rule or a model proposes is listed here. <Link to="/explain">Explain</Link> says why a signal
      led to nothing.
    </Empty>
  );
}

/** `pin` is the cursor of this page. With it, new actions cannot push an open row down or off the page. */
function Row({ action, pin }: { action: Action; pin: string | null }) {
  const severalAgents = (useAgentList().data?.agents.length ?? 0) > 1;
  const approvers = action.approvals.map(({ by }) => by).join(", ");
  const about = [
    action.sent_at !== null &&
      action.sent_at - action.ts >= 1 &&
      `proposed ${moment(action.ts, { timeStyle: "medium" })}`,
    severalAgents && action.agent,
    action.proposer ? `proposed by ${action.proposer}` : action.rule,
    action.runbook && `${action.runbook.name}, step ${action.runbook.number}`,
    approvers && `approved by ${approvers}`,
    action.summary,
  ];
  const summary = (
    <span className="change-row">
      <strong>{titleOf(action)}</strong>
      <TimeOfDay at={action.sent_at ?? action.ts} />
      <ActionBadge action={action} />
      <span className="about muted small">{about.filter(Boolean).join(" · ")}</span>
    </span>
  );
  const asks = needsPerson(action);
  return (
    <li>
      <Fold name={action.id} summary={summary} whileOpen={{ pin }}>
        <ActionNotice action={action} />
        <Retry action={action} />
        <div className="row">
          <Link className={asks ? "button primary" : "button"} to={runOf(action)}>
            {asks ? "Answer it in its run" : "View run"}
          </Link>
          {action.incident_id && (
            <Link className="button" to={path`/incidents/${action.incident_id}`}>
              View incident
            </Link>
          )}
        </div>
        <ActionDetails action={action} />
      </Fold>
    </li>
  );
}
