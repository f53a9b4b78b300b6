import { useDraft } from "../ui/useDraft";

/** What the server takes in one decision. */
export const MOST_SELECTED = 500;

export interface Selection {
  ids: string[];
  set(ids: string[]): void;
  toggle(id: string): void;
}

/** Ids of proposals. They are too many for an address, so the tab keeps them. */
export function useSelection(): Selection {
  const [text, setText] = useDraft("selection");
  const ids = text.split(" ").filter(Boolean);
  const set = (next: string[]) => setText(next.slice(0, MOST_SELECTED).join(" "));
  return {
    ids,
    set,
    toggle: (id) => set(ids.includes(id) ? ids.filter((each) => each !== id) : [...ids, id]),
  };
}
