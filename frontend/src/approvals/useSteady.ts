import { useState } from "react";

export interface Placed<T> {
  item: T;
  gone: boolean;
}

const GONE_KEPT = 10;

/** Each item keeps its place, also once it has left the list, and new ones come last. */
export function place<T extends { id: string }>(before: Placed<T>[], items: T[]): Placed<T>[] {
  const fresh = new Map(items.map((item) => [item.id, item]));
  const known = new Set(before.map(({ item }) => item.id));
  const all = [
    ...before.map(({ item }) => ({ item: fresh.get(item.id) ?? item, gone: !fresh.has(item.id) })),
    ...items.filter((item) => !known.has(item.id)).map((item) => ({ item, gone: false })),
  ];
  const dropped = new Set(all.filter(({ gone }) => gone).slice(0, -GONE_KEPT));
  return all.filter((each) => !dropped.has(each));
}

/** So that a live update never slides another action's Approve button under a finger. */
export function useSteady<T extends { id: string }>(items: T[]): [Placed<T>[], (id: string) => void] {
  const [state, setState] = useState(() => ({ items, placed: place([], items) }));
  if (state.items !== items) setState({ items, placed: place(state.placed, items) });
  const dismiss = (id: string) =>
    setState((now) => ({ ...now, placed: now.placed.filter(({ item, gone }) => !gone || item.id !== id) }));
  return [state.placed, dismiss];
}
