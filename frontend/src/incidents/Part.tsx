import { type ReactNode, useId } from "react";
import { useAddress } from "../ui/address";

export function Part({ title, tools, children }: { title: string; tools?: ReactNode; children: ReactNode }) {
  const heading = useId();
  return (
    <section className="card stack tight" aria-labelledby={heading}>
      <div className="row between">
        <h2 id={heading}>{title}</h2>
        {tools}
      </div>
      {children}
    </section>
  );
}

/** The first few of a list, and a button for the rest. `name` is the parameter that keeps the choice. */
export function useFirst<T>(name: string, items: T[], few: number): [T[], ReactNode] {
  const [address, change] = useAddress();
  if (address.has(name) || items.length <= few + 1) return [items, null];
  return [
    items.slice(0, few),
    <button key={name} type="button" onClick={() => change({ [name]: "all" }, { replace: true })}>
      Show {(items.length - few).toLocaleString()} more
    </button>,
  ];
}
