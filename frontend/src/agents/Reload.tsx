import { Link, useMatch } from "react-router";
import { ApiError, request } from "../api/http";
import { useAgentList } from "../api/queries";
import { Confirm } from "../ui/Confirm";
import { Disclosure } from "../ui/data";
import { count } from "../ui/format";
import { Notice } from "../ui/states";
import { Time } from "../ui/Time";

/** A team is not shown who asked, nor the faults, which may quote any spec. */
export interface RefusedReload {
  at: number;
  by: string | null;
  faults: { file: string; line: number; column: number; message: string }[];
}

/** The reply, or else why it was refused. */
export type Reloaded = { changed: string[]; access?: string[]; warnings?: string[] } | ApiError;

export function ReloadButton({ onDone }: { onDone(result: Reloaded): void }) {
  const send = async () => {
    try {
      onDone(await request<Reloaded>("POST", "/agent/reload"));
    } catch (error) {
      if (error instanceof ApiError && error.status === 422) onDone(error);
      else throw error;
    }
  };
  return (
    <Confirm agent={null} withoutReason label="Reload specs" title="Reload the specs?" send={send}>
      This server reads its specs and its access file again. Runs that have begun keep the spec that they
      began with. If an edit has a fault, the old specs keep running.
    </Confirm>
  );
}

export function ReloadResult({ result }: { result: Reloaded }) {
  const refusal = useAgentList().data?.refused_reload;
  if (result instanceof ApiError) {
    return (
      refusal && (
        <Notice tone="waiting">
          <Disclosure summary="Refused. The whole answer">
            <p className="prose small">{result.message}</p>
          </Disclosure>
        </Notice>
      )
    );
  }
  const { changed, access = [], warnings = [] } = result;
  const specs = changed.length
    ? `Reloaded. Changed: ${changed.join(", ")}.`
    : "Reloaded. No spec had changed.";
  return (
    <Notice tone={warnings.length ? "waiting" : "good"}>
      <span className="prose">{[specs, ...access, ...warnings].join("\n")}</span>
    </Notice>
  );
}

/** Until a reload succeeds. Pages other than Agents get one line, since nobody mends a spec from there. */
export function RefusedReloadBanner() {
  const refusal = useAgentList().data?.refused_reload;
  const onAgents = useMatch("/agents");
  if (!refusal) return null;
  if (!onAgents) {
    return (
      <Notice tone="waiting">
        <Link className="small" to="/agents">
          A reload was refused
        </Link>
      </Notice>
    );
  }
  const { at, by, faults } = refusal;
  const [first, ...others] = faults.map(
    ({ file, line, column, message }) =>
      `${file.split("/").slice(-2).join("/")}:${line}:${column}: ${message}`,
  );
  return (
    <Notice tone="waiting">
      <div className="small">
        <strong>A reload was refused</strong> <Time at={at} />
        {by && ` (${by})`}, so the old specs still run.
        {first && <p className="prose">{first}</p>}
        {others.length > 0 && (
          <Disclosure summary={count(others.length, "more fault")}>
            <p className="prose">{others.join("\n")}</p>
          </Disclosure>
        )}
      </div>
    </Notice>
  );
}
