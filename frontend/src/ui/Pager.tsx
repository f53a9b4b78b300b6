import { Link, useLocation } from "react-router";

/** The address of this page with some parameters changed. Null removes one. */
export function useLinkTo(): (changes: Record<string, string | null>) => string {
  const { pathname, search } = useLocation();
  return (changes) => {
    const next = new URLSearchParams(search);
    for (const [name, value] of Object.entries(changes)) {
      if (value) next.set(name, value);
      else next.delete(name);
    }
    return next.size ? `${pathname}?${next}` : pathname;
  };
}

interface Props {
  what: string;
  /** The parameter that holds the cursor. */
  name?: string;
  next: string | null;
  /** Parameters that belong to one page of the list. */
  resets?: Record<string, null>;
}

/** A page of a list has an address of its own, so a reload reads that page alone. */
export function Pager({ what, name = "cursor", next, resets }: Props) {
  const linkTo = useLinkTo();
  const paged = new URLSearchParams(useLocation().search).has(name);
  const link = (cursor: string | null, label: string) => (
    <Link
      className="button"
      to={linkTo({ ...resets, [name]: cursor })}
      onClick={({ currentTarget }) => {
        const list = currentTarget.closest<HTMLElement>("section, main");
        // After the new address is drawn, or Back would return to the top too.
        window.setTimeout(() => list?.scrollIntoView(), 50);
        list?.focus({ preventScroll: true });
      }}
    >
      {label} {what}
    </Link>
  );
  return (
    <div className="row">
      {paged && link(null, "Newest")}
      {next && link(next, "Older")}
    </div>
  );
}
