import { useState } from "react";
import { Link } from "react-router";
import { withQuery } from "../api/http";
import { type Attention, rowsOf, useAttention } from "../now/attention";
import { Loaded, Notice } from "../ui/states";
import { ApprovalCard } from "./ApprovalCard";

export const CARDS = 3;

/** What needs a person in one run or incident: the first few as cards, and a link to the rest. */
export function Waiting({ runId, incident }: { runId?: string; incident?: string }) {
  const filter = { run_id: runId, incident };
  return (
    <Loaded query={useAttention(filter, CARDS)} what="what needs a person">
      {(found) => <Cards found={found} rest={withQuery("/", filter)} />}
    </Loaded>
  );
}

function Cards({ found, rest }: { found: Attention; rest: string }) {
  // A card stays once it is decided, to show the outcome, and so that no other slides under a finger.
  const [placed, setPlaced] = useState<string[]>([]);
  const open = rowsOf(found).flatMap((row) => (row.kind === "failed" ? [] : row.id));
  const all = [...new Set([...placed, ...open])].slice(0, CARDS);
  if (all.length > placed.length) setPlaced(all);
  const hidden = found.unsettled_total + found.questions_total - open.filter((id) => all.includes(id)).length;
  return (
    <>
      {all.map((id) => (
        <ApprovalCard key={id} id={id} />
      ))}
      {hidden > 0 && (
        <Notice tone="waiting">
          <Link to={rest}>
            {hidden.toLocaleString()} more {hidden === 1 ? "needs" : "need"} a person
          </Link>
        </Notice>
      )}
    </>
  );
}
