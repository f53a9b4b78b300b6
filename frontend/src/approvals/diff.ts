import { asText, isEmpty, isRecord } from "../ui/format";

export interface Difference {
  field: string;
  before: string | null;
  after: string | null;
}

/** Each field of a plan by its dotted path, with what changes first. Null stands for "not there". */
export function differences(before: unknown, after: unknown): Difference[] {
  const rows = compare(before, after, "");
  return [
    ...rows.filter((row) => row.before !== row.after),
    ...rows.filter((row) => row.before === row.after),
  ];
}

function compare(before: unknown, after: unknown, field: string): Difference[] {
  if (
    [before, after].every((side) => side == null || isRecord(side)) &&
    !(isEmpty(before) && isEmpty(after))
  ) {
    const [old, next] = [new Map(Object.entries(before ?? {})), new Map(Object.entries(after ?? {}))];
    return [...new Set([...old.keys(), ...next.keys()])].flatMap((key) =>
      compare(old.get(key), next.get(key), field ? `${field}.${key}` : key),
    );
  }
  if (before == null && after == null) return [];
  // 2 → "2" is a change, and must look like one.
  const alike = typeof before !== typeof after && asText(before) === asText(after);
  const show = (value: unknown) =>
    value == null ? null : alike || value === "" ? JSON.stringify(value) : asText(value);
  return [{ field, before: show(before), after: show(after) }];
}
