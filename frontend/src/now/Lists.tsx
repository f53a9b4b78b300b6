/** The first page's rows. A row only opens or selects, so it does no harm if a live update moves it. */

import { ChevronRight } from "lucide-react";
import type { ReactNode } from "react";
import { Link, useLocation, useSearchParams } from "react-router";
import { path } from "../api/http";
import type { Heading } from "../api/types";
import { TimeLeft } from "../approvals/TimeLeft";
import { InBrief } from "../incidents/badges";
import { useMayAct } from "../shell/caller";
import { Badge } from "../ui/Badge";
import { Time } from "../ui/Time";
import type { Attention, Question, Unsettled } from "./attention";
import type { Selection } from "./selection";

const KINDS = { unknown: "Outcome unknown", left_in_place: "Left in place", failed: "Not fixed" };

/** This page's address, with one parameter set. */
function useAddressWith(name: string, value: string): string {
  const [params] = useSearchParams();
  return `?${new URLSearchParams({ ...Object.fromEntries(params), [name]: value })}`;
}

/** From one card to another is no step for Back, which so always leads to the list. */
export function CardLink({
  id,
  className,
  children,
}: {
  id: string;
  className: string;
  children: ReactNode;
}) {
  const open = useSearchParams()[0].get("open");
  const { state } = useLocation();
  return (
    <Link
      className={className}
      to={useAddressWith("open", id)}
      replace={open !== null}
      state={open === null ? "from the list" : state}
      aria-current={open === id || undefined}
      data-proposal={id}
    >
      {children}
    </Link>
  );
}

export function UnsettledList({ rows, total }: { rows: Unsettled[]; total: number }) {
  const all = useAddressWith("kind", "unsettled");
  const isAlone = useSearchParams()[0].has("kind");
  return (
    <ul className="card rows alarming" aria-label="Unknown outcomes and changes left in place">
      {rows.map((row) => (
        <UnsettledRow key={`${row.id} ${row.kind}`} row={row} />
      ))}
      {total > rows.length && !isAlone && (
        <More to={all}>{(total - rows.length).toLocaleString()} more like these</More>
      )}
    </ul>
  );
}

function UnsettledRow({ row }: { row: Unsettled }) {
  return (
    <li>
      <CardLink id={row.id} className="opens">
        <strong>{row.title}</strong>
        <Badge tone="bad">{KINDS[row.kind]}</Badge>
        <span className="detail">
          <Time at={row.at} /> · {row.summary}
        </span>
      </CardLink>
    </li>
  );
}

export function Group({ group, selection }: { group: Attention["groups"][number]; selection: Selection }) {
  const all = useAddressWith("incident", group.incident_id ?? "");
  const isAlone = useSearchParams()[0].has("incident");
  const hidden = group.total - group.rows.length;
  return (
    <ul className="card rows" aria-label={group.title || "A proposal"}>
      {group.title && <IncidentRow incident={group} />}
      {group.rows.map((row) =>
        row.kind === "question" ? (
          <QuestionRow key={row.id} question={row} selection={selection} />
        ) : (
          <UnsettledRow key={row.id} row={row} />
        ),
      )}
      {hidden > 0 && !isAlone && <More to={all}>{hidden.toLocaleString()} more in this incident</More>}
    </ul>
  );
}

export function IncidentRow({ incident }: { incident: Heading }) {
  const id = incident.incident_id;
  const said = (
    <span className={incident.is_cause ? "grow" : "grow one-line"}>
      <InBrief incident={incident} />
    </span>
  );
  return (
    <li className="incident small">
      {id ? (
        <Link to={path`/incidents/${id}`}>
          {said}
          <ChevronRight size={16} aria-hidden />
        </Link>
      ) : (
        <p>{said}</p>
      )}
    </li>
  );
}

function QuestionRow({ question, selection }: { question: Question; selection: Selection }) {
  const { id, title, steps, approvers, approved_by: given } = question;
  return (
    <li>
      {useMayAct(question.agent) && (
        <label className="check">
          <input
            type="checkbox"
            aria-label={`Select ${title}`}
            checked={selection.ids.includes(id)}
            onChange={() => selection.toggle(id)}
          />
        </label>
      )}
      <CardLink id={id} className="opens">
        <strong>{title}</strong>
        <TimeLeft until={question.expires_at} />
        <span className="detail">
          {approvers > 1 && `${given.length} of ${approvers} approvals · `}
          {steps > 1 && `${steps} steps · `}
          {question.summary}
        </span>
      </CardLink>
    </li>
  );
}

export function More({ to, children }: { to: string; children: ReactNode }) {
  return (
    <li className="more small">
      <Link to={to}>{children}</Link>
    </li>
  );
}
