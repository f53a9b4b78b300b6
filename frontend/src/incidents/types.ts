import type { Action } from "../api/types";

export interface Alert {
  id: string;
  title: string;
  labels: Record<string, string>;
  annotations: Record<string, string>;
  status: "firing" | "resolved" | "moved";
  received: number;
  /** The id of the alert that is its cause. */
  explained_by: string | null;
  hold: "waiting" | "symptom" | "recovering" | null;
  released: boolean;
}

export interface Suspect {
  service: string;
  score: number;
  why: string;
  plot: {
    metric: string;
    unit: "seconds" | "share";
    usual: number;
    onset: number;
    points: [number, number | null][];
  };
}

export interface Diagnosis {
  service: string;
  symptom: string;
  at: number;
  likely_cause: string | null;
  causes: Suspect[];
  notes: string[];
}

export interface Incident {
  id: string;
  agent: string;
  title: string;
  status: "open" | "closed";
  severity: string | null;
  opened: number;
  closed: number | null;
  cause: Alert | null;
  counts: { alerts: number; firing: number; held: number };
  diagnosis: Diagnosis | null;
  model_run_id: string | null;
  alerts: Alert[];
  actions: Action[];
}

export interface Entry {
  at: number;
  kind: string;
  event: string;
  text: string;
  by: string | null;
}

export interface WholeIncident extends Incident {
  timeline: Entry[];
  durations: Record<"detect" | "decide" | "recover", number | null>;
}
