/** The API's replies. Times are epoch seconds. Any text in them may come from a signal or a model. */

import type { RefusedReload } from "../agents/Reload";
import type { Outcome } from "../changes/outcome";

export const RUN_STATUSES = [
  "queued",
  "running",
  "awaiting_approval",
  "completed",
  "failed",
  "cancelled",
] as const;
export type RunStatus = (typeof RUN_STATUSES)[number];

export interface Caller {
  name: string;
  /** The highest for any agent. Null without a grant. */
  role: "viewer" | "approver" | null;
  authenticated: boolean;
  groups: string[];
  /** In `agents`, `*` stands for anything. */
  grants: { role: "sender" | "viewer" | "approver"; agents: string[] }[];
}

/** Where an action stands in its runbook. */
export interface RunbookStep {
  name: string;
  /** Of the whole proposal. */
  title: string;
  /** As in `2`, `2b` for a fallback, `3.1` for an item, and `F1` in `on_failure`. */
  number: string;
  role: "step" | "fallback" | "on_failure";
  changes: boolean;
  /** What an approver must know of it, besides its plan. */
  conditions: string[];
  /** It failed, but its `try` went on. */
  excused: boolean;
  wait_until: number | null;
}

export interface Action {
  id: string;
  proposal_id: string;
  incident_id: string | null;
  run_id: string;
  agent: string;
  name: string;
  type: string;
  rule: string;
  key: string;
  target: string;
  /** The target for a person to read, where that is a fingerprint or JSON. */
  target_name: string;
  summary: string;
  state: string;
  outcome: Outcome;
  /** Why it is in its state. `reason` says the same to a person. */
  code: string | null;
  reason: string | null;
  why: string;
  /** Null for a model's proposal. */
  source: string | null;
  /** Who sent the signal behind it. */
  sender: string | null;
  /** The outside agent that proposed it. */
  proposer: string | null;
  params: Record<string, unknown>;
  before: unknown;
  after: unknown;
  amount: number | null;
  can_undo: boolean;
  left_in_place: boolean;
  /** Who has accepted that. */
  kept_by: string | null;
  approvals: { by: string; at: number; reason: string | null }[];
  approvers: number;
  /** Groups and names. Empty if any approver of the agent will do. */
  approve_by: string[];
  expires_at: number | null;
  receipt: { summary?: string; detail?: unknown } | null;
  output: unknown;
  runbook: RunbookStep | null;
  can_retry: boolean;
  /** The run that this one tries again, and the run that tries this one again. */
  retry_of: string | null;
  retried_in: string | null;
  ts: number;
  /** When its change was sent. Null if it was not, or failed. */
  sent_at: number | null;
}

export interface Stage {
  status: string;
  reason?: string;
  data_sources?: string[];
  errors?: Record<string, string>;
  warnings?: Record<string, string[]>;
  decision?: string | null;
  confidence?: number | null;
  reasoning?: string | null;
}

export interface ToolCall {
  name: string;
  arguments: unknown;
  status: string;
  result: string;
  seconds: number;
}

export interface Report {
  text: string;
  tool_calls: ToolCall[];
  api_calls: number;
  tokens: number;
  budget_exhausted: boolean;
  /** The sentence at the end of `text` that says why it stops early. */
  cut_off?: string | null;
  tool_errors?: string[];
}

export interface Run {
  id: string;
  agent: string;
  status: RunStatus;
  result: string;
  trigger: string;
  by: string;
  payload: unknown;
  ts: number;
  finished: number | null;
  flow_run_url: string | null;
  stages: { observe: Stage; decide: Stage; act: Stage };
  actions: Action[];
  report: Report | null;
  /** The run that has the proposals which were planned after this one was shown as waiting. */
  continued_in: string | null;
}

export interface AuditEntry {
  seq: number;
  at: number;
  actor: string;
  event: string;
  action_id: string | null;
  reason: string | null;
}

/** Each proposal in a rule's record is in exactly one of these. */
export const OUTCOMES = [
  "verified",
  "applied",
  "rejected",
  "failed",
  "ineffective",
  "rolled_back",
  "unverified",
  "unknown",
  "expired",
  "stale",
  "blocked",
  "cancelled",
  "unplanned",
  "other",
] as const;

export interface Rule {
  name: string;
  description: string;
  source: string | null;
  condition: string | null;
  actions: string[];
  record: Record<(typeof OUTCOMES)[number] | "proposed" | "approved" | "bad_in_a_row", number> & {
    confidence: number | null;
    time_to_recover: number | null;
    fallbacks: Record<string, { tried: number; helped: number }>;
  };
  breaker_open: boolean;
  autonomy: { earned: boolean; streak: number; needed: number } | null;
}

export interface Halt {
  /** Null for the halt that covers every agent. */
  agent: string | null;
  by: string;
  at: number;
  reason: string | null;
}

/** An incident in brief. */
export interface Heading {
  incident_id: string | null;
  title: string;
  is_cause: boolean;
  severity: string | null;
  alerts: number;
  held: number;
}

export interface Proposal {
  /** If it was asked for. */
  heading?: Heading;
  id: string;
  run_id: string;
  incident_id: string | null;
  agent: string;
  title: string;
  /** Of the steps that wait. */
  plan_hash: string | null;
  actions: [Action, ...Action[]];
  decisions: { by: string; at: number; approve: boolean; reason: string | null }[];
  /** Its actions whose outcome is not known. With `undoing`, it is the outcome of the rollback. */
  unknown: { id: string; undoing: boolean }[];
  rule: Rule;
  halt: Omit<Halt, "agent"> | null;
}

export interface Series {
  source: string;
  title: string;
  threshold: number | null;
  points: [number, number | null][];
}

export interface Evidence {
  observation: {
    name: string;
    labels: Record<string, string>;
    annotations: Record<string, string>;
    value: number | string | null;
    data: unknown;
  } | null;
  payload: unknown;
  proposed_at: number;
  applied_at: number | null;
  series: Series[];
}

export interface Budget {
  max: number;
  per: number | "day";
  scope: "target" | "rule" | "agent";
  actions: string[];
  left: number;
  /** How many targets or rules have none left. */
  exhausted: number;
  spent: { by: string; count: number }[];
}

export interface Agent {
  name: string;
  description: string;
  mode: "production" | "simulation";
  safety_mode: "manual" | "auto";
  has_account: boolean;
  halts: Halt[];
  next_run: number | null;
  sources: { name: string; type: string; ok: boolean | null; error: string | null; at: number | null }[];
  enrichers: Agent["sources"];
  targets_down: { name: string; error: string; at: number }[];
  budgets: Budget[];
  rules: Rule[];
  /** For Explain, by source. */
  samples: Record<string, unknown>;
  model: {
    provider: string;
    name: string;
    today: { api_calls: number; tokens: number };
    max_api_calls_per_day: number | null;
    max_tokens_per_day: number | null;
  } | null;
}

export interface Agents {
  prefect_ui_url: string;
  refused_reload: RefusedReload | null;
  agents: Agent[];
}
