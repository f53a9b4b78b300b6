import { X } from "lucide-react";
import { AgentPicker } from "../ui/AgentPicker";
import { useAddress } from "../ui/address";
import { sentence } from "../ui/format";
import { SearchBox } from "../ui/SearchBox";
import { type Attention, SEVERITIES } from "./attention";

/** Those that a link sets. */
const FIXED = { incident: "One incident", run_id: "One run", kind: "Unknown or left in place" };

export function Filters({ found }: { found?: Attention }) {
  const [address, change] = useAddress();
  const rules = Object.keys(found?.rules ?? {}).sort();
  return (
    <search className="filters">
      <SearchBox label="Search targets, rules and alerts" />
      <Choice name="severity" values={SEVERITIES} counts={found?.severities} label={sentence} />
      <Choice name="rule" values={rules} counts={found?.rules} label={String} />
      <AgentPicker
        value={address.get("agent") ?? ""}
        any="Any agent"
        onChange={(agent) => change({ agent })}
      />
      {Object.entries(FIXED).map(
        ([name, label]) =>
          address.has(name) && (
            <button
              key={name}
              type="button"
              aria-label={`Remove the filter: ${label}`}
              onClick={() => change({ [name]: null })}
            >
              {label} <X size={14} aria-hidden />
            </button>
          ),
      )}
    </search>
  );
}

interface ChoiceProps {
  name: string;
  values: readonly string[];
  counts?: Record<string, number>;
  label(value: string): string;
}

function Choice({ name, values, counts = {}, label }: ChoiceProps) {
  const [address, change] = useAddress();
  const chosen = address.get(name) ?? "";
  const offered = new Set([...values.filter((each) => counts[each]), ...(chosen ? [chosen] : [])]);
  return (
    <select
      aria-label={sentence(name)}
      value={chosen}
      onChange={(event) => change({ [name]: event.target.value })}
    >
      <option value="">Any {name}</option>
      {[...offered].map((value) => (
        <option key={value} value={value}>
          {label(value)} ({(counts[value] ?? 0).toLocaleString()})
        </option>
      ))}
    </select>
  );
}
