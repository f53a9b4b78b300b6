import { useEffect, useRef, useState } from "react";
import { useAddress } from "./address";

const PAUSE_MS = 200;

interface Props {
  name?: string;
  label: string;
  /** Parameters that a new search removes, such as a cursor. */
  resets?: Record<string, null>;
}

/** A field whose text is the address's parameter `name`. The address follows once the typing pauses. */
export function SearchBox({ name = "q", label, resets }: Props) {
  const [address, change] = useAddress();
  const [typed, setTyped] = useState<string | null>(null);
  const timer = useRef<number>(undefined);
  const given = address.get(name) ?? "";
  if (typed === given) setTyped(null);
  useEffect(() => () => window.clearTimeout(timer.current), []);
  return (
    <input
      type="search"
      className="search"
      aria-label={label}
      placeholder={label}
      maxLength={200}
      autoCapitalize="none"
      autoCorrect="off"
      spellCheck={false}
      value={typed ?? given}
      onChange={({ target: { value } }) => {
        setTyped(value);
        window.clearTimeout(timer.current);
        // A new search is one step for Back, however many letters it has.
        timer.current = window.setTimeout(
          () => change({ ...resets, [name]: value }, { replace: given !== "" }),
          PAUSE_MS,
        );
      }}
    />
  );
}
