import { scaleLinear, scaleUtc } from "d3-scale";
import { type KeyboardEvent, type PointerEvent, useState } from "react";
import { line, useWidth } from "../approvals/Plot";
import { Gain, money } from "./figures";
import type { Day } from "./types";

const HEIGHT = 200;
const MARGIN = { top: 10, right: 8, bottom: 22, left: 52 };

const dated = (at: number, parts: Intl.DateTimeFormatOptions) =>
  new Date(at).toLocaleDateString(undefined, { timeZone: "UTC", ...parts });

/** Equity by day. The pointer or the arrow keys pick a day. */
export function Curve({ days }: { days: Day[] }) {
  const [box, width] = useWidth();
  const [picked, setPicked] = useState<number | null>(null);
  const points = days.map(({ day, equity }): [number, number] => [Date.parse(day), equity]);
  const end = points.length - 1;
  const index = Math.min(picked ?? end, end);
  const [first, shown, last] = [points[0], points[index], points[end]];
  if (!first || !shown || !last) return null;

  const values = points.map(([, equity]) => equity);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = Math.max((high - low) * 0.08, Math.abs(high) * 0.001) || 1;
  const right = width - MARGIN.right;
  const x = scaleUtc([first[0], last[0]], [MARGIN.left, right]);
  const y = scaleLinear([low - room, high + room], [HEIGHT - MARGIN.bottom, MARGIN.top]).nice(4);
  const yLabel = y.tickFormat(4, high >= 1e4 ? "s" : undefined);
  const long = last[0] - first[0] > 300 * 86_400_000;
  const ticks = x
    .ticks(Math.max(2, width / 130))
    .filter((tick) => tick.getUTCHours() + tick.getUTCMinutes() === 0 && x(tick) < right - 24);
  const day = dated(shown[0], { dateStyle: "medium" });

  function point(event: PointerEvent) {
    const at = +x.invert(event.clientX - event.currentTarget.getBoundingClientRect().left);
    const distances = points.map(([each]) => Math.abs(each - at));
    setPicked(distances.indexOf(Math.min(...distances)));
  }
  function step(event: KeyboardEvent) {
    const to = {
      ArrowLeft: index - 1,
      ArrowDown: index - 1,
      ArrowRight: index + 1,
      ArrowUp: index + 1,
      Home: 0,
      End: end,
    }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    setPicked(Math.max(0, Math.min(to, end)));
  }

  return (
    <figure className="plot" ref={box}>
      <figcaption>
        <h3>Equity on {day}</h3>
        <span className="small">
          {money(shown[1])} · <Gain value={first[1] ? (shown[1] / first[1] - 1) * 100 : null} />{" "}
          <span className="muted">since {dated(first[0], { dateStyle: "medium" })}</span>
        </span>
      </figcaption>
      <div
        role="slider"
        tabIndex={0}
        aria-label="Equity by day"
        aria-valuemin={0}
        aria-valuemax={end}
        aria-valuenow={index}
        aria-valuetext={`${day}: ${money(shown[1])}`}
        onKeyDown={step}
        onPointerDown={point}
        onPointerMove={point}
        onPointerLeave={(event) => event.pointerType === "mouse" && setPicked(null)}
      >
        <svg height={HEIGHT} aria-hidden="true">
          {y.ticks(4).map((value) => (
            <g key={value} transform={`translate(0 ${y(value)})`}>
              <line className="grid" x1={MARGIN.left} x2={right} />
              <text x={MARGIN.left - 8} dy="0.32em" textAnchor="end">
                {yLabel(value)}
              </text>
            </g>
          ))}
          {ticks.map((tick) => (
            <text key={+tick} x={x(tick)} y={HEIGHT - 4} textAnchor="middle">
              {dated(+tick, long ? { month: "short", year: "numeric" } : { month: "short", day: "numeric" })}
            </text>
          ))}
          <path className="series" d={line(points, x, y)} />
          <circle cx={x(shown[0])} cy={y(shown[1])} r={4} />
        </svg>
      </div>
    </figure>
  );
}
