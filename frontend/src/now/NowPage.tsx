import { useMutation } from "@tanstack/react-query";
import { CircleCheck, SearchX } from "lucide-react";
import { useEffect, useRef } from "react";
import { Link } from "react-router";
import { useMayAct } from "../shell/caller";
import { useAddress } from "../ui/address";
import { count } from "../ui/format";
import { Page } from "../ui/Page";
import { Empty, Failure, Loaded, Notice } from "../ui/states";
import { type Attention, FILTERS, type Filter, readWaitingIds, rowsOf, useAttention } from "./attention";
import { BulkDecision } from "./BulkDecision";
import { Filters } from "./Filters";
import { Group, IncidentRow, More, UnsettledList } from "./Lists";
import { OpenCard } from "./OpenCard";
import { MOST_SELECTED, type Selection, useSelection } from "./selection";

const PAGE = 30;
const MOST = 1000;
/** A shorter list needs no search. */
const FEW = 4;

export function NowPage() {
  const [address, change] = useAddress();
  const filter: Filter = Object.fromEntries(
    FILTERS.flatMap((name) => (address.get(name) ? [[name, address.get(name)]] : [])),
  );
  const isFiltered = Object.keys(filter).length > 0;
  const limit = Math.min(MOST, Number(address.get("limit")) || PAGE);
  const query = useAttention(filter, limit);
  const [found, open, decide] = [query.data, address.get("open"), address.get("decide")];
  const selection = useSelection();
  useLoneCard(found);
  return (
    <Page title="Now">
      <div className={open ? "now opened" : "now"}>
        <div className="list">
          {(isFiltered || (found?.needed ?? 0) > FEW) && <Filters found={found} />}
          <Loaded query={query} what="what needs a person">
            {(found) => <Body {...{ found, filter, limit, selection }} />}
          </Loaded>
          {selection.ids.length > 0 && <SelectionBar selection={selection} />}
        </div>
        {open && <OpenCard id={open} found={found} />}
      </div>
      {(decide === "approve" || decide === "reject") && (
        <BulkDecision
          decision={decide}
          selection={selection}
          onClose={() => change({ decide: null }, { replace: true })}
        />
      )}
    </Page>
  );
}

/** Opens the only thing that needs a person, if the page has just been opened or was empty. */
function useLoneCard(found?: Attention): void {
  const [address, change] = useAddress();
  const wasEmpty = useRef(true);
  useEffect(() => {
    if (!found) return;
    const [row] = rowsOf(found);
    if (row && found.needed === 1 && wasEmpty.current && address.size === 0) {
      change({ open: row.id }, { replace: true });
    }
    wasEmpty.current = found.needed === 0;
  }, [found, address, change]);
}

interface BodyProps {
  found: Attention;
  filter: Filter;
  limit: number;
  selection: Selection;
}

function Body({ found, filter, limit, selection }: BodyProps) {
  const [, change] = useAddress();
  const shown = rowsOf(found).length;
  const hidden = found.unsettled_total + found.questions_total + found.failed_total - shown;
  const otherHidden = found.others_total - found.others.length;
  return (
    <>
      {found.signals_queued > 0 && (
        <Notice tone="waiting">
          Not yet looked at: {count(found.signals_queued, "signal")} in the queue.
        </Notice>
      )}
      {found.needed === 0 && found.signals_queued === 0 && (
        <Empty icon={CircleCheck} title="Nothing needs you">
          An action that waits for approval appears here at once.
        </Empty>
      )}
      {found.needed > 0 && shown === 0 && found.others.length === 0 && (
        <Empty icon={SearchX} title="Nothing matches">
          <Link to="/">Show all {found.needed.toLocaleString()}</Link>
        </Empty>
      )}
      {found.unsettled.length > 0 && <UnsettledList rows={found.unsettled} total={found.unsettled_total} />}
      {found.questions_total > 0 && <QuestionsHead {...{ found, filter, selection }} />}
      {found.groups.map((group) => (
        <Group key={group.incident_id ?? group.rows[0]?.id} group={group} selection={selection} />
      ))}
      {shown >= limit && hidden > 0 && limit < MOST && (
        <button type="button" onClick={() => change({ limit: `${limit * 2}` }, { replace: true })}>
          Show more ({hidden.toLocaleString()} not shown)
        </button>
      )}
      {found.others.length > 0 && <h2 className="label">Open incidents with no question</h2>}
      <ul className="card rows" aria-label="Other incidents">
        {found.others.map((each) => (
          <IncidentRow key={each.incident_id} incident={each} />
        ))}
        <More to="/incidents">
          All incidents{otherHidden > 0 && `, with ${otherHidden.toLocaleString()} more of these`}
        </More>
      </ul>
    </>
  );
}

function QuestionsHead({ found, filter, selection }: Omit<BodyProps, "limit">) {
  const total = found.questions_total;
  const selectAll = useMutation({ mutationFn: () => readWaitingIds(filter), onSuccess: selection.set });
  return (
    <>
      <div className="row between">
        <h2 className="label">
          {count(total, "question")}
          {found.failed_total > 0 && `, ${found.failed_total.toLocaleString()} not fixed`}
        </h2>
        {useMayAct() && total > 1 && (
          <button type="button" className="plain" onClick={() => selectAll.mutate()}>
            Select {total > MOST_SELECTED ? `the first ${MOST_SELECTED}` : `all ${total}`}
          </button>
        )}
      </div>
      <Failure error={selectAll.error} />
    </>
  );
}

function SelectionBar({ selection }: { selection: Selection }) {
  const [, change] = useAddress();
  return (
    <section className="selection" aria-label="Selection">
      <button type="button" className="plain" onClick={() => selection.set([])}>
        Clear {selection.ids.length}
      </button>
      <button type="button" onClick={() => change({ decide: "reject" })}>
        Reject…
      </button>
      <button type="button" className="primary" onClick={() => change({ decide: "approve" })}>
        Approve…
      </button>
    </section>
  );
}
