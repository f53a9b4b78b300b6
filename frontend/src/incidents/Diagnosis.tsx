import { Plot } from "../approvals/Plot";
import { moment } from "../ui/format";
import { Part } from "./Part";
import type { Diagnosis, Suspect } from "./types";

export function DiagnosisView({ diagnosis }: { diagnosis: Diagnosis }) {
  const { likely_cause: likely, causes, notes, symptom, service } = diagnosis;
  return (
    <Part title="Diagnosis">
      <p>
        <strong>{likely ? `Likely cause: ${likely}` : "No clear cause"}</strong>{" "}
        <span className="muted">
          for the {symptom} of {service}
        </span>
      </p>
      <ol className="suspects">
        {causes.map((cause, index) => (
          <li key={cause.service} className="stack tight">
            <p>
              <strong>
                {index + 1}. {cause.service}
              </strong>{" "}
              <span className="muted small">score {cause.score.toFixed(2)}</span>
            </p>
            <p className="small">{cause.why}</p>
            <SuspectPlot {...cause} />
          </li>
        ))}
      </ol>
      {notes.map((note) => (
        <p key={note} className="muted small">
          {note}
        </p>
      ))}
    </Part>
  );
}

function SuspectPlot({ service, plot }: Suspect) {
  const [scale, unit] = plot.unit === "share" ? [100, "%"] : [1000, "ms"];
  const series = {
    source: service,
    title: `${plot.metric} (${unit})`,
    threshold: plot.usual * scale,
    points: plot.points.map(([at, value]): [number, number | null] => [at, value && value * scale]),
  };
  // The cause's sentence has this time in UTC, and the axis is in the browser's zone.
  const began = moment(plot.onset, { hour: "2-digit", minute: "2-digit", timeZoneName: "short" });
  return (
    <Plot series={series} marks={[{ at: plot.onset, label: `began ${began}` }]} levelName="usual level" />
  );
}
