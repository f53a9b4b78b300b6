import { Link } from "react-router";
import { path } from "../api/http";
import { useAddress } from "../ui/address";
import { Code, Disclosure } from "../ui/data";
import { Pager } from "../ui/Pager";
import { Loaded } from "../ui/states";
import { Days } from "./Days";
import { inWords } from "./entries";
import { EntryView } from "./History";
import { type TrailEntry, useTrail } from "./queries";

export function Trail() {
  const [address] = useAddress();
  const query = useTrail(address);
  return (
    <section className="section" aria-label="Audit trail" aria-busy={query.isPlaceholderData} tabIndex={-1}>
      <h2>Audit trail</h2>
      <Loaded query={query} what="the audit trail">
        {({ entries, next }) => (
          <>
            {entries.length === 0 && <p className="muted">No entry matches.</p>}
            <Days
              items={inWords([...entries].reverse()).reverse()}
              at={(entry) => entry.at}
              className="card timeline trail"
            >
              {(entry) => (
                <EntryView key={entry.seq} entry={entry}>
                  <Subject entry={entry} />
                </EntryView>
              )}
            </Days>
            <Pager what="entries" name="entry" next={next} />
          </>
        )}
      </Loaded>
    </section>
  );
}

function Subject({ entry: { title, subject, agent, run_id, diff } }: { entry: TrailEntry }) {
  return (
    <>
      {title && run_id ? (
        <p>
          <Link to={path`/runs/${run_id}`}>{title}</Link>
        </p>
      ) : (
        <p className="prose">{[agent, subject].filter(Boolean).join(" · ")}</p>
      )}
      {diff && (
        <Disclosure summary="What changed">
          <Code value={diff} />
        </Disclosure>
      )}
    </>
  );
}
