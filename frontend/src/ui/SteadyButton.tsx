import { type ComponentProps, type MouseEvent, useLayoutEffect, useRef, useState } from "react";
import { checkMovement, watchMovement } from "./movement";

/** Longer than a double-click, and than it takes to stop a hand that is already on its way. */
const HOLD_MS = 700;

/**
 * The button for whatever decides or changes something. Just after it appears or moves it ignores clicks,
 * since they were aimed at what was there before. A key press goes by the focus, so it always counts.
 */
export function SteadyButton({ onClick, ...props }: Omit<ComponentProps<"button">, "ref" | "onPointerDown">) {
  const button = useRef<HTMLButtonElement>(null);
  const heldUntil = useRef(Infinity);
  const pressedAt = useRef<number | null>(null);
  const [held, setHeld] = useState(true);

  useLayoutEffect(() => {
    let timer: number | undefined;
    const hold = () => {
      heldUntil.current = performance.now() + HOLD_MS;
      setHeld(true);
      window.clearTimeout(timer);
      timer = window.setTimeout(() => setHeld(false), HOLD_MS);
    };
    const unwatch = watchMovement(button.current as Element, hold);
    hold();
    return () => {
      unwatch();
      window.clearTimeout(timer);
    };
  }, []);

  const click = (event: MouseEvent<HTMLButtonElement>) => {
    checkMovement(event.currentTarget);
    const inTime = (pressedAt.current ?? event.timeStamp) >= heldUntil.current;
    pressedAt.current = null;
    // `detail` counts the clicks in a row, and is 0 for a key. The rest of a double-click is never meant.
    if (event.detail === 0 || (event.detail === 1 && inTime)) onClick?.(event);
    else event.preventDefault(); // or it would submit its form
  };

  return (
    <button
      type="button"
      {...props}
      ref={button}
      aria-disabled={held || undefined}
      onPointerDown={(event) => {
        pressedAt.current = event.timeStamp;
      }}
      onClick={click}
    />
  );
}
