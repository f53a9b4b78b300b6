import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { Siren } from "lucide-react";
import { Link } from "react-router";
import { get, path } from "../api/http";
import { AgentPicker } from "../ui/AgentPicker";
import { useAddress } from "../ui/address";
import { count } from "../ui/format";
import { Page } from "../ui/Page";
import { SearchBox } from "../ui/SearchBox";
import { Empty, Loaded } from "../ui/states";
import { Time } from "../ui/Time";
import { Severity, Status } from "./badges";
import type { Incident } from "./types";

export function IncidentsPage() {
  const [address, change] = useAddress();
  const filter = { q: address.get("q"), status: address.get("status"), agent: address.get("agent") };
  const query = useInfiniteQuery({
    queryKey: ["incident", "list", filter],
    queryFn: ({ pageParam: cursor }) =>
      get<{ incidents: Incident[]; next: string | null }>("/agent/incidents", {
        ...filter,
        cursor,
        limit: 25,
        each: 1,
      }),
    initialPageParam: "",
    getNextPageParam: (page) => page.next,
    placeholderData: keepPreviousData,
    select: ({ pages }) => pages.flatMap((page) => page.incidents),
  });
  return (
    <Page title="Incidents">
      <search className="filters">
        <SearchBox label="Search alerts, labels and rules" />
        <select
          aria-label="Status"
          value={filter.status ?? ""}
          onChange={(event) => change({ status: event.target.value })}
        >
          <option value="">Open or closed</option>
          <option value="open">Open</option>
          <option value="closed">Closed</option>
        </select>
        <AgentPicker value={filter.agent ?? ""} any="Any agent" onChange={(agent) => change({ agent })} />
      </search>
      <Loaded query={query} what="incidents">
        {(incidents) =>
          incidents.length ? (
            <ul className="card rows" aria-label="Incidents">
              {incidents.map((each) => (
                <Row key={each.id} incident={each} />
              ))}
            </ul>
          ) : (
            <Empty icon={Siren} title={address.size ? "No incident matches" : "No incidents yet"} />
          )
        }
      </Loaded>
      {query.hasNextPage && (
        <button type="button" disabled={query.isFetchingNextPage} onClick={() => query.fetchNextPage()}>
          Show older
        </button>
      )}
    </Page>
  );
}

function Row({ incident }: { incident: Incident }) {
  return (
    <li>
      <Link className="opens" to={path`/incidents/${incident.id}`}>
        <strong>{incident.title}</strong>
        <Status of={incident.status} />
        <span className="detail">
          <Severity of={incident.severity} /> <Time at={incident.opened} /> ·{" "}
          {count(incident.counts.alerts, "alert")} · {incident.agent}
        </span>
      </Link>
    </li>
  );
}
