/** A page's state, kept in its address so that it survives a reload and Back, and can be sent to someone. */

import { useCallback } from "react";
import { useSearchParams } from "react-router";

/** Null or "" removes a parameter. */
type Changes = Record<string, string | null>;

/** Each change is a step for Back, unless it has `replace`. */
export function useAddress(): [URLSearchParams, (changes: Changes, options?: { replace?: boolean }) => void] {
  const [params, setParams] = useSearchParams();
  const change = useCallback(
    (changes: Changes, { replace = false } = {}) => {
      const next = new URLSearchParams(window.location.search); // `params` misses a change that is not yet drawn
      for (const [name, value] of Object.entries(changes)) {
        if (value) next.set(name, value);
        else next.delete(name);
      }
      setParams(next, { replace });
    },
    [setParams],
  );
  return [params, change];
}
