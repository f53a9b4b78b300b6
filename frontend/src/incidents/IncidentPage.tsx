import { useQuery } from "@tanstack/react-query";
import { useParams } from "react-router";
import { get, path } from "../api/http";
import { Waiting } from "../approvals/Waiting";
import { useAddress } from "../ui/address";
import { count, duration, fullTime } from "../ui/format";
import { Page } from "../ui/Page";
import { Loaded, Notice } from "../ui/states";
import { Alerts } from "./Alerts";
import { Severity, Status } from "./badges";
import { DiagnosisView } from "./Diagnosis";
import { FailedLookups } from "./FailedLookups";
import { ModelReport } from "./ModelReport";
import { Postmortem } from "./Postmortem";
import { Responses } from "./Responses";
import { Timeline } from "./Timeline";
import type { WholeIncident } from "./types";

const PAGE = 100;
const MOST = 2000;
const DURATIONS = [
  ["detect", "To detect"],
  ["decide", "To decide"],
  ["recover", "To recover"],
] as const;

export function IncidentPage() {
  const { id = "" } = useParams();
  const [address] = useAddress();
  const limit = Math.min(MOST, Number(address.get("limit")) || PAGE);
  const query = useQuery({
    queryKey: ["incident", id, limit],
    queryFn: () => get<WholeIncident>(path`/agent/incidents/${id}`, { limit }),
    placeholderData: (shown, before) => (before?.queryKey[1] === id ? shown : undefined),
  });
  return (
    <Page title={query.data?.title ?? "Incident"} lead={query.data && <Lead incident={query.data} />}>
      <Loaded query={query} what="the incident">
        {(incident) => <Body key={incident.id} incident={incident} limit={limit} />}
      </Loaded>
    </Page>
  );
}

function Lead({ incident }: { incident: WholeIncident }) {
  const { counts } = incident;
  return (
    <>
      <Severity of={incident.severity} /> <Status of={incident.status} /> {count(counts.alerts, "alert")},{" "}
      {counts.firing.toLocaleString()} firing · {incident.agent} · opened {fullTime(incident.opened)}
    </>
  );
}

function Body({ incident, limit }: { incident: WholeIncident; limit: number }) {
  const [, change] = useAddress();
  const isWhole = incident.alerts.length === incident.counts.alerts;
  const times = DURATIONS.filter(([name]) => isWhole && incident.durations[name] !== null);
  return (
    <>
      {times.length > 0 && (
        <dl className="figures">
          {times.map(([name, label]) => (
            <div key={name}>
              <dt>{label}</dt>
              <dd>{duration(incident.durations[name] ?? 0)}</dd>
            </div>
          ))}
        </dl>
      )}
      {!isWhole && (
        <Notice tone="quiet">
          <span>
            This page covers the first {incident.alerts.length.toLocaleString()} of{" "}
            {count(incident.counts.alerts, "alert")}.
          </span>
          {limit < MOST && (
            <button type="button" onClick={() => change({ limit: `${limit * 5}` }, { replace: true })}>
              Load more
            </button>
          )}
        </Notice>
      )}
      <Alerts incident={incident} />
      {incident.status === "open" && <FailedLookups agent={incident.agent} />}
      {incident.diagnosis && <DiagnosisView diagnosis={incident.diagnosis} />}
      <ModelReport runId={incident.model_run_id}>
        <Waiting incident={incident.id} />
      </ModelReport>
      <Responses actions={incident.actions} />
      <Timeline entries={incident.timeline} />
      <Postmortem id={incident.id} />
    </>
  );
}
