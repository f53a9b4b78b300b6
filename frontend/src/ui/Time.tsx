import { useNow } from "./clock";
import { fullTime, relative } from "./format";

export function Time({ at }: { at: number }) {
  return (
    <time dateTime={new Date(at * 1000).toISOString()} title={fullTime(at)}>
      {relative(at, useNow())}
    </time>
  );
}
