import { scaleLinear, scaleTime } from "d3-scale";
import { type PointerEvent, useLayoutEffect, useRef, useState } from "react";
import type { Series } from "../api/types";
import { moment, quantity } from "../ui/format";

const HEIGHT = 210;
const MARGIN = { top: 22, right: 10, bottom: 22, left: 42 };

/** An SVG path that breaks where a read failed. A lone point shows as a dot, by its round cap. */
export function line(
  points: Series["points"],
  x: (at: number) => number,
  y: (value: number) => number,
): string {
  return points
    .map(([at, value], index) => {
      if (value === null) return "";
      const place = `${x(at).toFixed(1)},${y(value).toFixed(1)}`;
      return points[index - 1]?.[1] == null ? `M${place}h0` : `L${place}`;
    })
    .join("");
}

export function useWidth() {
  const box = useRef<HTMLElement>(null);
  const [width, setWidth] = useState(320);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => entry && setWidth(entry.contentRect.width));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  return [box, width] as const;
}

interface Props {
  series: Series;
  marks: { at: number; label: string }[];
  /** What the series' `threshold` stands for. */
  levelName?: string;
}

export function Plot({ series, marks, levelName = "threshold" }: Props) {
  const [box, width] = useWidth();
  const [pointed, setPointed] = useState<number | null>(null);
  const known = series.points.filter((point): point is [number, number] => point[1] !== null);
  const latest = known.at(-1);
  if (!latest) return null;

  const { threshold } = series;
  const times = [...series.points.map(([at]) => at), ...marks.map(({ at }) => at)];
  const values = [...known.map(([, value]) => value), ...(threshold === null ? [] : [threshold])];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const end = Math.max(...times);
  const start = Math.min(...times, end - 10);
  const room = (high - low || Math.abs(high) || 1) * 0.08;
  const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const time = scaleTime([start * 1000, end * 1000], [left, right]);
  const x = (at: number) => time(at * 1000);
  const y = scaleLinear(
    [low >= 0 ? Math.max(0, low - room) : low - room, high + room],
    [bottom, MARGIN.top],
  ).nice(4);
  const yLabel = y.tickFormat(4, Math.max(-low, high) >= 1e4 ? "~s" : undefined);
  const day: Intl.DateTimeFormatOptions = end - start > 86400 ? { month: "short", day: "numeric" } : {};
  const ticks = time.ticks(Math.max(2, width / (day.day ? 190 : 110)));
  const clock = (at: number) =>
    moment(at, {
      hour: "2-digit",
      minute: "2-digit",
      second: end - start < 300 || ticks.some((tick) => tick.getSeconds()) ? "2-digit" : undefined,
      ...day,
    });
  const shown =
    pointed === null
      ? latest
      : known.reduce((a, b) => (Math.abs(x(b[0]) - pointed) < Math.abs(x(a[0]) - pointed) ? b : a));
  const point = (event: PointerEvent) =>
    setPointed(event.clientX - event.currentTarget.getBoundingClientRect().left);
  const limit = threshold === null ? "" : `, against a ${levelName} of ${quantity(threshold)}`;

  return (
    <figure className="plot" ref={box}>
      <figcaption>
        <code>{series.title}</code>
        <span>
          <strong>{quantity(shown[1])}</strong> <span className="muted small">at {clock(shown[0])}</span>
        </span>
      </figcaption>
      <svg
        height={HEIGHT}
        role="img"
        aria-label={`${series.title}: ${known.length} readings, last ${quantity(latest[1])}${limit}`}
        onPointerMove={point}
        onPointerLeave={() => setPointed(null)}
      >
        {y.ticks(4).map((value) => (
          <g key={value} transform={`translate(0 ${y(value)})`}>
            <line className="grid" x1={left} x2={right} />
            <text x={left - 8} dy="0.32em" textAnchor="end">
              {yLabel(value)}
            </text>
          </g>
        ))}
        {ticks
          .filter((tick) => time(tick) < right - (day.day ? 34 : 16))
          .map((tick) => (
            <text key={+tick} x={time(tick)} y={HEIGHT - 4} textAnchor="middle">
              {clock(+tick / 1000)}
            </text>
          ))}
        {threshold !== null && (
          <g className="threshold" transform={`translate(0 ${y(threshold)})`}>
            <line x1={left} x2={right} />
            <text x={left + 4} dy={-5}>
              {levelName} {quantity(threshold)}
            </text>
          </g>
        )}
        {marks.map(({ at, label }, index) => (
          <g key={label} className="mark" transform={`translate(${x(at)} 0)`}>
            <line y1={12} y2={bottom} />
            <text
              y={index ? bottom - 6 : 10}
              dx={x(at) > width / 2 ? -4 : 4}
              textAnchor={x(at) > width / 2 ? "end" : "start"}
            >
              {label}
            </text>
          </g>
        ))}
        <path className="series" d={line(series.points, x, y)} />
        <circle cx={x(shown[0])} cy={y(shown[1])} r={4} />
      </svg>
    </figure>
  );
}
