import { Fragment, type ReactNode } from "react";
import { serverNow } from "../ui/clock";
import { fullTime, moment } from "../ui/format";

const dayOf = (at: number) => moment(at, { dateStyle: "full" });

export function TimeOfDay({ at }: { at: number }) {
  return (
    <time className="muted small" dateTime={new Date(at * 1000).toISOString()} title={fullTime(at)}>
      {moment(at, { timeStyle: "medium" })}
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
    const day = dayOf(at(item));
    days.set(day, [...(days.get(day) ?? []), item]);
  }
  const today = dayOf(serverNow());
  return [...days].map(([day, own]) => (
    <Fragment key={day}>
      <h3>{day === today ? "Today" : day}</h3>
      <ul className={className}>{own.map((item) => children(item))}</ul>
    </Fragment>
  ));
}
