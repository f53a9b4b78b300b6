const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
] as const;

/** The largest unit, and the next one too while the first is small: "45 s", "2 min 5 s", "59 min". */
export function duration(seconds: number): string {
  const whole = Math.max(0, Math.round(seconds));
  const index = UNITS.findIndex(([, size]) => whole >= size);
  const [unit, next] = [UNITS[index], UNITS[index + 1]];
  if (!unit) return "0 s";
  const first = Math.floor(whole / unit[1]);
  const rest = next && first < 5 ? Math.floor((whole % unit[1]) / next[1]) : 0;
  return rest ? `${first} ${unit[0]} ${rest} ${next?.[0]}` : `${first} ${unit[0]}`;
}

export function relative(at: number, now: number): string {
  if (at > now + 2) return `in ${duration(at - now)}`;
  return now - at < 10
    ? "just now"
    : `${duration(now - at)
        .split(" ")
        .slice(0, 2)
        .join(" ")} ago`;
}

/** A formatter takes long to make, and a list needs several for each row. */
const formatters = new Map<string, Intl.DateTimeFormat>();

export function moment(at: number, parts: Intl.DateTimeFormatOptions): string {
  const key = JSON.stringify(parts);
  const formatter = formatters.get(key) ?? new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...parts });
  formatters.set(key, formatter);
  const date = new Date(at * 1000);
  return Number.isNaN(date.getTime()) ? "an unknown time" : formatter.format(date);
}

export const fullTime = (at: number) => moment(at, { dateStyle: "medium", timeStyle: "long" });

export function quantity(value: number): string {
  const size = Math.abs(value);
  if (size >= 1e6)
    return value.toLocaleString(undefined, { notation: "compact", maximumSignificantDigits: 4 });
  return value.toLocaleString(
    undefined,
    size < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 },
  );
}

export const count = (number: number, noun: string) =>
  `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const words = (name: string) => name.replaceAll("_", " ");

export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export const asText = (value: unknown, indent?: number) =>
  typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? "");

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export const isEmpty = (value: unknown) => value == null || (isRecord(value) && !Object.keys(value).length);
