import { useQuery } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { get, path } from "../api/http";
import type { Run } from "../api/types";
import { Code } from "../ui/data";
import { Loaded } from "../ui/states";

export function Export({ run }: { run: Run }) {
  const query = useQuery({
    queryKey: ["run", run.id, "export"],
    queryFn: () => get<{ yaml: string }>(path`/agent/export/${run.id}`),
  });
  const file = `run-${run.id.slice(0, 8)}.test.yaml`;
  return (
    <Loaded query={query} what="the test">
      {({ yaml }) => (
        <>
          <p className="muted small">
            It replays what this run saw, and expects the same actions. Save it beside the spec, and run{" "}
            <code>standwatch test {file}</code>.
          </p>
          <div className="row">
            <button type="button" onClick={() => save(file, yaml)}>
              <Download size={16} aria-hidden /> Download
            </button>
          </div>
          <Code value={yaml} />
        </>
      )}
    </Loaded>
  );
}

function save(name: string, text: string) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/yaml" }));
  link.download = name;
  link.click();
  window.setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
