import { useAddress } from "../ui/address";
import { toneOf } from "../ui/Badge";
import { fullTime, moment } from "../ui/format";
import { Part } from "./Part";
import type { Entry } from "./types";

/** Only these are coloured: a change that was applied has not helped yet. */
const TELLING = ["verified", "failed", "unknown", "ineffective", "rolled_back", "recurred", "unverified"];
const dayOf = (at: number) => moment(at, { month: "short", day: "numeric" });

/** Many alerts at once would bury what was decided, so a long series of one event is cut to its start. */
function folded(entries: Entry[]): Entry[] {
  const series: [Entry, ...Entry[]][] = [];
  for (const entry of entries) {
    const last = series.at(-1);
    if (last?.[0].event === entry.event && last[0].by === entry.by) last.push(entry);
    else series.push([entry]);
  }
  return series.flatMap((each) => {
    const third = each.length > 3 && each[2];
    return third
      ? [...each.slice(0, 2), { ...third, text: `${(each.length - 2).toLocaleString()} more like this` }]
      : each;
  });
}

export function Timeline({ entries }: { entries: Entry[] }) {
  const [address, change] = useAddress();
  const shown = address.has("timeline") ? entries : folded(entries);
  return (
    <Part title="Timeline">
      <ol className="events small">
        {shown.map(({ at, event, text, by }, index) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: entries have no id, and hold no state
          <li key={index}>
            {dayOf(at) !== dayOf(shown[index - 1]?.at ?? 0) && <span className="label">{dayOf(at)}</span>}
            <time className="muted" title={fullTime(at)}>
              {moment(at, { timeStyle: "medium" })}
            </time>
            <span className={`dot ${TELLING.includes(event) ? toneOf(event) : "quiet"}`} />
            <span>
              {text}
              {by && <strong> · {by}</strong>}
            </span>
          </li>
        ))}
      </ol>
      {shown.length < entries.length && (
        <button type="button" onClick={() => change({ timeline: "all" }, { replace: true })}>
          Show all {entries.length.toLocaleString()} entries
        </button>
      )}
    </Part>
  );
}
