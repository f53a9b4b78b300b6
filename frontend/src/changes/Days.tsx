import { Fragment, type ReactNode } from "react";
import { serverNow } from "../ui/clock";
import { fullTime } from "../ui/format";

// A formatter takes long to make, and a list needs one for each row.
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

export function TimeOfDay({ at }: { at: number }) {
  return (
    <time className="muted small" dateTime={new Date(at * 1000).toISOString()} title={fullTime(at)}>
      {TIME.format(at * 1000)}
    </time>
  );
}

interface Props<T> {
  items: T[];
  at(item: T): number;
  className: string;
  children(item: T): ReactNode;
}

/** A list for each day, under its date. */
export function Days<T>({ items, at, className, children }: Props<T>) {
  const days = new Map<string, T[]>();
  for (const item of items) {
    const day = DAY.format(at(item) * 1000);
    days.set(day, [...(days.get(day) ?? []), item]);
  }
  const today = DAY.format(serverNow() * 1000);
  return [...days].map(([day, own]) => (
    <Fragment key={day}>
      <h3>{day === today ? "Today" : day}</h3>
      <ul className={className}>{own.map((item) => children(item))}</ul>
    </Fragment>
  ));
}
