import { useState } from "react";
import { keep, recall } from "../api/storage";

/** Text that outlasts its page and a reload of the tab. `key` must not change while the component is mounted. */
export function useDraft(key: string): [string, (text: string) => void] {
  const [text, setText] = useState(() => recall("sessionStorage", key) ?? "");
  const change = (next: string) => {
    keep("sessionStorage", key, next);
    setText(next);
  };
  return [text, change];
}
