import { useThoughts } from "../api/live";
import type { Run } from "../api/types";
import { ToolCallView } from "../ui/data";
import { count } from "../ui/format";
import { Markdown } from "../ui/Markdown";
import { Section } from "../ui/Page";
import { Notice } from "../ui/states";

/** The model's report, or until there is one, what the model is doing. */
export function ReportView({ run: { id, report } }: { run: Run }) {
  const thoughts = useThoughts(id);
  if (report === null) {
    return (
      thoughts.length > 0 && (
        <section className="card stack tight">
          <h2>The model is investigating</h2>
          {thoughts.map((each) =>
            each.type === "tool" ? (
              <ToolCallView key={each.seq} call={each} />
            ) : (
              <Markdown key={each.seq} text={each.text} />
            ),
          )}
        </section>
      )
    );
  }
  if (!report.text && !report.tool_calls.length) return null;
  return (
    <section className="card stack">
      <div className="row between">
        <h2>The model’s report</h2>
        {report.api_calls > 0 && (
          <span className="muted small">
            {count(report.api_calls, "request")} · {count(report.tokens, "token")}
          </span>
        )}
      </div>
      {report.cut_off && <Notice tone="bad">{report.cut_off} Do not run or copy its last part.</Notice>}
      {report.budget_exhausted && (
        <Notice tone="waiting">Its budget ran out, so the report may be incomplete.</Notice>
      )}
      {report.tool_errors?.map((error) => (
        <Notice key={error} tone="waiting">
          {error}
        </Notice>
      ))}
      {report.cut_off ? (
        <Markdown text={report.text.slice(0, -report.cut_off.length).trimEnd()} unfinished="cut" />
      ) : (
        <Markdown text={report.text} />
      )}
      {report.tool_calls.length > 0 && (
        <Section title="Tool calls">
          {[...report.tool_calls.entries()].map(([place, call]) => (
            <ToolCallView key={place} call={call} />
          ))}
        </Section>
      )}
    </section>
  );
}
