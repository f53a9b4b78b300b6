/** The caller's token. It travels in a header or a subprotocol, never in a URL. */

import { keep, recall } from "./storage";

let token = recall("sessionStorage", "token") ?? recall("localStorage", "token");

export function setToken(value: string | null, remember = false): void {
  token = value;
  keep("sessionStorage", "token", remember ? null : value);
  keep("localStorage", "token", remember ? value : null);
}

export function authorization(value = token): Record<string, string> {
  return value ? { Authorization: `Bearer ${value}` } : {};
}

export function subprotocols(): string[] {
  if (!token) return ["standwatch"];
  const base64url = btoa(token).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return ["standwatch", `bearer.${base64url}`];
}
