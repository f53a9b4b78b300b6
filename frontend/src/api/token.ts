/** The caller's token. It travels in a header or a subprotocol, never in a URL. */

import { forgetTab, keep, recall } from "./storage";

// Each sign-out leaves a new mark in the storage that all tabs share, and each tab keeps the mark that it
// last saw. So a tab that was asleep, or on another site, finds out as well.
const latestSignOut = () => recall("localStorage", "signedOut");
let knownSignOut = latestSignOut();
if (recall("sessionStorage", "signedOut") !== knownSignOut) forgetTab();
keep("sessionStorage", "signedOut", knownSignOut);

let token = recall("sessionStorage", "token") ?? recall("localStorage", "token");
/** Reaches the open tabs where the storage is full or forbidden. */
let otherTabs: BroadcastChannel | undefined;

const validToken = () => (latestSignOut() === knownSignOut ? token : null);

export function setToken(value: string, remember: boolean): void {
  token = value;
  knownSignOut = latestSignOut();
  keep("sessionStorage", "signedOut", knownSignOut);
  keep("sessionStorage", "token", remember ? null : value);
  keep("localStorage", "token", remember ? value : null);
}

/** Signs out every tab of this browser. */
export function signOut(): void {
  keep("localStorage", "token", null);
  keep("localStorage", "signedOut", String(Date.now()));
  otherTabs?.postMessage(null);
  leave();
}

export function followSignOuts(): void {
  const check = () => validToken() === null && leave();
  window.addEventListener("storage", check);
  window.addEventListener("pageshow", check);
  document.addEventListener("visibilitychange", check);
  otherTabs = new BroadcastChannel("standwatch.signedOut");
  otherTabs.onmessage = leave;
}

/** Loading the page anew closes its sockets, and drops all that it has read. */
function leave(): void {
  if (token === null) return;
  token = null;
  forgetTab();
  window.location.assign(import.meta.env.BASE_URL);
}

export function authorization(value = validToken()): Record<string, string> {
  return value ? { Authorization: `Bearer ${value}` } : {};
}

export function subprotocols(): string[] {
  const value = validToken();
  if (!value) return ["standwatch"];
  const base64url = btoa(value).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return ["standwatch", `bearer.${base64url}`];
}
