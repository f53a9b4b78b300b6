import { path } from "../api/http";
import type { Action } from "../api/types";

/** Alerts that arrive together share a run, so a link from one proposal opens the run at that proposal alone. */
export const runOf = ({ run_id, proposal_id }: Action) => path`/runs/${run_id}?proposal=${proposal_id}`;
