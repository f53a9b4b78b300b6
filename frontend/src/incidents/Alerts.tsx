import { path, request } from "../api/http";
import { Badge, type Tone } from "../ui/Badge";
import { Confirm } from "../ui/Confirm";
import { Facts } from "../ui/data";
import { Fold } from "../ui/Fold";
import { count, isEmpty } from "../ui/format";
import { Time } from "../ui/Time";
import { Part, useFirst } from "./Part";
import type { Alert, Incident } from "./types";

const isHeld = ({ hold }: Alert) => hold === "symptom" || hold === "recovering";

function standing(alert: Alert): [Tone, string] {
  if (alert.status === "resolved") return ["good", "Ended"];
  if (alert.status === "moved") return ["quiet", "In another incident"];
  if (isHeld(alert)) return ["quiet", "Held"];
  return alert.hold === "waiting" ? ["waiting", "Waits for a cause"] : ["bad", "Firing"];
}

export function Alerts({ incident }: { incident: Incident }) {
  const { cause, counts } = incident;
  const others = incident.alerts.filter(({ id }) => id !== cause?.id);
  const [shown, more] = useFirst("alerts", others, 5);
  const release = counts.held > 0 && (
    <Release incident={incident} label={`Release ${counts.held.toLocaleString()} held`}>
      {count(counts.held, "symptom")}
    </Release>
  );
  return (
    <Part title={cause ? "Cause and symptoms" : "Alerts"} tools={release}>
      {cause && (
        <>
          <h3>Cause</h3>
          <AlertView alert={cause} incident={incident} />
          <h3>
            {others.every((each) => each.explained_by) ? "Symptoms" : "Symptoms and other alerts"} (
            {(counts.alerts - 1).toLocaleString()})
          </h3>
        </>
      )}
      {shown.map((alert) => (
        <AlertView key={alert.id} alert={alert} incident={incident} />
      ))}
      {more}
    </Part>
  );
}

function AlertView({ alert, incident }: { alert: Alert; incident: Incident }) {
  const [tone, said] = standing(alert);
  const cause = incident.alerts.find(({ id }) => id === alert.explained_by);
  const summary = (
    <>
      <span className="grow">{alert.title}</span>
      <Badge tone={tone}>{said}</Badge>
    </>
  );
  return (
    <Fold name={alert.id.slice(0, 8)} summary={summary}>
      <p className="muted small">
        Received <Time at={alert.received} />.{cause && ` Explained by ${cause.title}.`}
        {alert.released && " A person has released it."}
      </p>
      {!isEmpty(alert.annotations) && <Facts of={alert.annotations} links />}
      <Facts of={alert.labels} />
      {isHeld(alert) && (
        <div className="row">
          <Release incident={incident} label="Release" only={[alert.id]}>
            {alert.title}
          </Release>
        </div>
      )}
    </Fold>
  );
}

function Release(props: { incident: Incident; label: string; only?: string[]; children: string }) {
  const { incident, label, only, children } = props;
  const send = (reason: string | null) =>
    request("POST", path`/agent/incidents/${incident.id}/release`, { body: { reason, only } });
  return (
    <Confirm agent={incident.agent} label={label} title={`Release ${children}?`} send={send}>
      What was held is proposed now, without waiting for the cause to end. It meets the guards like any other
      proposal, and an action that needs no approval is applied.
    </Confirm>
  );
}
