/** The server's time, since a phone's own clock must not decide how long an approval has left. */

import { useSyncExternalStore } from "react";

let offset = 0;

export function setServerTime(now: number): void {
  const measured = now - Date.now() / 1000;
  if (Math.abs(measured - offset) > 2) offset = measured;
}

export const serverNow = () => Math.floor(Date.now() / 1000 + offset);

function everySecond(tick: () => void) {
  const timer = window.setInterval(tick, 1000);
  return () => window.clearInterval(timer);
}

export const useNow = () => useSyncExternalStore(everySecond, serverNow);
