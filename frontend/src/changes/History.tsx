import type { ReactNode } from "react";
import type { AuditEntry } from "../api/types";
import { TimeOfDay } from "./Days";
import { inWords, type Told } from "./entries";

export function History({ entries }: { entries: AuditEntry[] }) {
  return (
    <ol className="timeline">
      {inWords(entries).map((entry) => (
        <EntryView key={entry.seq} entry={entry} />
      ))}
    </ol>
  );
}

export function EntryView({ entry, children }: { entry: AuditEntry & Told; children?: ReactNode }) {
  return (
    <li>
      <span className={`dot ${entry.tone}`} />
      <div>
        {entry.label}
        {entry.actor !== "standwatch" && ` by ${entry.actor}`}
        {children}
        {entry.reason && <p className="muted prose">{entry.reason}</p>}
      </div>
      <TimeOfDay at={entry.at} />
    </li>
  );
}
