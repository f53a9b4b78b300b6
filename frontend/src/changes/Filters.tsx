import { type ReactNode, useEffect, useRef } from "react";
import { useAgentList } from "../api/queries";
import { AgentPicker } from "../ui/AgentPicker";
import { useAddress } from "../ui/address";
import { Disclosure } from "../ui/data";
import { SearchBox } from "../ui/SearchBox";
import { Failure } from "../ui/states";
import { LOOKS } from "./outcome";
import { usePeople } from "./queries";
import { OF_A_SEARCH, PERIODS } from "./search";

function useFilters(): ReturnType<typeof useAddress> {
  const [address, change] = useAddress();
  return [address, (changes, options) => change({ ...OF_A_SEARCH, ...changes }, options)];
}

export function Filters() {
  const [address, change] = useFilters();
  const between = address.has("since") || address.has("until") || address.get("period") === "between";
  const more = ["by", "rule", "agent"].flatMap((name) => address.get(name) ?? []);
  return (
    <search className="stack tight">
      <div className="change-filters">
        <SearchBox label="Search by target, rule or label" resets={OF_A_SEARCH} />
        <Choice name="outcome" label="Outcome">
          <option value="changed">Any change</option>
          {Object.entries(LOOKS).map(([name, { label }]) => (
            <option key={name} value={name}>
              {label}
            </option>
          ))}
        </Choice>
        <select
          aria-label="Period"
          value={between ? "between" : (address.get("period") ?? "")}
          onChange={(event) => change({ period: event.target.value, since: null, until: null })}
        >
          <option value="">Any time</option>
          {PERIODS.map(({ name, label }) => (
            <option key={name} value={name}>
              {label}
            </option>
          ))}
          <option value="between">Between…</option>
        </select>
      </div>
      {address.has("q") && <Tick name="whole">Whole words only</Tick>}
      {between && (
        <div className="row">
          <Moment name="since" label="From" />
          <Moment name="until" label="To" />
        </div>
      )}
      <Disclosure
        className="small"
        summary={<span>More filters{more.length > 0 && <strong>: {more.join(", ")}</strong>}</span>}
      >
        <More />
      </Disclosure>
    </search>
  );
}

function More() {
  const [address, change] = useFilters();
  const [agent, people] = [address.get("agent") ?? "", usePeople()];
  const agents = useAgentList().data?.agents.filter(({ name }) => !agent || name === agent) ?? [];
  const rules = agents.flatMap((each) => each.rules.map(({ name }) => name)).sort();
  // What the address names is offered too, even if it is no longer in the spec.
  const options = (name: string, known: string[]) =>
    [...new Set([...known, ...address.getAll(name)])].map((each) => <option key={each}>{each}</option>);
  return (
    <>
      <div className="change-filters">
        <Choice name="by" label="Person">
          {options("by", people.data?.people ?? [])}
        </Choice>
        <Choice name="rule" label="Rule">
          {options("rule", rules)}
        </Choice>
        <AgentPicker value={agent} any="Any agent" onChange={(name) => change({ agent: name })} />
      </div>
      <Failure error={people.error} />
      <Tick name="repeats">Show every time that the same action was blocked</Tick>
    </>
  );
}

function Tick({ name, children }: { name: string; children: ReactNode }) {
  const [address, change] = useFilters();
  return (
    <label className="check small">
      <input
        type="checkbox"
        checked={address.has(name)}
        onChange={(event) => change({ [name]: event.target.checked ? "1" : null })}
      />
      {children}
    </label>
  );
}

function Choice({ name, label, children }: { name: string; label: string; children: ReactNode }) {
  const [address, change] = useFilters();
  return (
    <select
      aria-label={label}
      value={address.get(name) ?? ""}
      onChange={(event) => change({ [name]: event.target.value })}
    >
      <option value="">Any {label.toLowerCase()}</option>
      {children}
    </select>
  );
}

/** The address has epoch seconds, so a link means the same time in every time zone. */
function Moment({ name, label }: { name: string; label: string }) {
  const [address, change] = useFilters();
  const field = useRef<HTMLInputElement>(null);
  const given = new Date(Number(address.get(name) ?? Number.NaN) * 1000);
  const local = given.getTime() - given.getTimezoneOffset() * 60_000;
  useEffect(() => {
    // Setting the value of a field that is being typed in would clear its unfinished parts.
    if (field.current && field.current !== document.activeElement) field.current.valueAsNumber = local;
  }, [local]);
  return (
    <label className="row muted small">
      {label}
      <input
        ref={field}
        type="datetime-local"
        max="9999-12-31T00:00"
        onChange={({ target: { value } }) => {
          const seconds = new Date(value).getTime() / 1000;
          change({ period: "between", [name]: seconds >= 0 ? `${seconds}` : null }, { replace: true });
        }}
      />
    </label>
  );
}
