import type { MouseEvent, ReactNode } from "react";
import { useAddress } from "./address";

interface Props {
  /** Unique on its page, and without a comma. */
  name: string;
  summary: ReactNode;
  className?: string;
  /** Whether it is open where the address does not say. */
  open?: boolean;
  /** Parameters that the address has for as long as any fold is open. */
  whileOpen?: Record<string, string | null>;
  children: ReactNode;
}

/** A `Disclosure` whose state is in the address, in the lists `open` and `closed`. */
export function Fold({ name, summary, className, open: usually = false, whileOpen = {}, children }: Props) {
  const [address, change] = useAddress();
  const list = usually ? "closed" : "open";
  const listed = address.get(list)?.split(",") ?? [];
  const open = listed.includes(name) !== usually;
  const toggle = (event: MouseEvent) => {
    event.preventDefault();
    const names = listed.includes(name) ? listed.filter((each) => each !== name) : [...listed, name];
    const also = Object.entries(whileOpen).map(([key, value]) => [key, names.length ? value : null]);
    change({ [list]: names.join(","), ...Object.fromEntries(also) });
  };
  return (
    <details className={className} open={open}>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: a summary is a button, and its keys send a click */}
      <summary onClick={toggle}>{summary}</summary>
      {open && <div className="stack tight">{children}</div>}
    </details>
  );
}
