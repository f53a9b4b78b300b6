/** A new page opens at its top. Back and a reload return to where the page was left. */

import { useLayoutEffect, useRef } from "react";
import { NavigationType, useLocation, useNavigationType } from "react-router";
import { keep, recall } from "../api/storage";

const INPUTS = ["wheel", "pointerdown", "keydown"];
const SETTLED_MS = 3000;

/** The router's own ScrollRestoration scrolls once, before a page's data has come and made it long enough. */
export function useScrollMemory(place: string): void {
  const { key, pathname, search } = useLocation();
  const entry = `scroll.${key}${pathname}${search}`; // every page that was opened afresh has the same key
  const returned = useNavigationType() === NavigationType.Pop;
  const before = useRef(place);

  useLayoutEffect(() => {
    window.history.scrollRestoration = "manual";
    const saved = returned ? recall("sessionStorage", entry) : null;
    if (saved === null && before.current !== place) window.scrollTo(0, 0);
    before.current = place;

    const restoring = new AbortController();
    if (saved === null) restoring.abort();
    else holdAt(Number(saved), restoring);
    const remember = () => restoring.signal.aborted && keep("sessionStorage", entry, `${window.scrollY}`);
    remember();
    window.addEventListener("scroll", remember, { passive: true });
    restoring.signal.addEventListener("abort", remember);
    return () => {
      restoring.signal.removeEventListener("abort", remember);
      window.removeEventListener("scroll", remember);
      restoring.abort();
    };
  }, [entry, place, returned]);
}

/** While the page fills, and until the person does anything. */
function holdAt(top: number, control: AbortController): void {
  const { signal } = control;
  const sizes = new ResizeObserver(() => window.scrollTo(0, top));
  sizes.observe(document.body);
  signal.addEventListener("abort", () => sizes.disconnect());
  for (const input of INPUTS)
    window.addEventListener(input, () => control.abort(), { signal, passive: true });
  window.setTimeout(() => control.abort(), SETTLED_MS);
}
