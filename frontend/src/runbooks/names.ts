import type { Action } from "../api/types";

export const titleOf = ({ name, target_name: target }: Action) =>
  target && target !== name ? `${name} on ${target}` : name;

/** Null unless these are a runbook's steps. */
export const runbookTitle = (steps: Action[]) => steps.find((step) => step.runbook)?.runbook?.title ?? null;

export function byProposal(actions: Action[]): [Action, ...Action[]][] {
  const groups = new Map<string, [Action, ...Action[]]>();
  for (const action of actions) {
    const group = groups.get(action.proposal_id);
    if (group) group.push(action);
    else groups.set(action.proposal_id, [action]);
  }
  return [...groups.values()];
}
