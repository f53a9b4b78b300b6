import { useQuery } from "@tanstack/react-query";
import { get } from "../api/http";
import { useAddress } from "../ui/address";
import { Fold } from "../ui/Fold";
import { Pager } from "../ui/Pager";
import { Loaded } from "../ui/states";
import { Time } from "../ui/Time";
import { type Explanation, ExplanationView } from "./Explanation";

/** The live stream has no event for these, since a storm of duplicates would flood it. */
const READ_EVERY_MS = 2000;

interface Delivery extends Explanation {
  id: string;
  signals: string[];
  omitted: number;
}

export function Unanswered({ agent }: { agent: string }) {
  const [address] = useAddress();
  const cursor = address.get("cursor") ?? address.get("pin");
  const query = useQuery({
    queryKey: ["unanswered", agent, cursor],
    queryFn: () =>
      get<{ explanations: Delivery[]; next: string | null }>("/agent/explain", { agent, cursor }),
    placeholderData: (before, old) => (old?.queryKey[1] === agent ? before : undefined),
    refetchInterval: cursor ? false : READ_EVERY_MS,
  });
  return (
    <section className="section" aria-label="Signals that started no run" tabIndex={-1}>
      <h2>Signals that started no run</h2>
      <Loaded query={query} what="recent signals">
        {({ explanations, next }) => (
          <>
            {explanations.length === 0 && <p className="muted">There are none.</p>}
            {explanations.map((each) => (
              <Row key={each.id} delivery={each} pin={`${Number(explanations[0]?.id) + 1}`} />
            ))}
            <Pager what="signals" next={next} resets={{ open: null, pin: null }} />
          </>
        )}
      </Loaded>
    </section>
  );
}

function Row({ delivery, pin }: { delivery: Delivery; pin: string }) {
  const { id, signals, omitted, at, summary } = delivery;
  const heading = (
    <span className="change-row">
      <strong>
        {signals.join(", ") || "An empty delivery"}
        {omitted > 0 && ` and ${omitted.toLocaleString()} more`}
      </strong>
      <span className="muted small">
        <Time at={at} />
      </span>
      <span className="muted small">{summary}</span>
    </span>
  );
  return (
    <Fold name={id} className="boxed" summary={heading} whileOpen={{ pin }}>
      <ExplanationView explanation={{ ...delivery, summary: "" }} />
    </Fold>
  );
}
