import { serverNow } from "../ui/clock";

export const PERIODS = [
  { name: "24h", label: "24 hours", step: 3600, count: 24 },
  { name: "7d", label: "7 days", step: 86400, count: 7 },
  { name: "30d", label: "30 days", step: 86400, count: 30 },
] as const;

export type Period = (typeof PERIODS)[number];

export const periodOf = (name: string | null) => PERIODS.find((each) => each.name === name) ?? PERIODS[1];

/** A period is whole hours or days of the viewer's own, of which the last is under way. */
export function startOf({ step, count }: Period): number {
  const now = new Date(serverNow() * 1000);
  const last = step === 3600 ? now.setMinutes(0, 0, 0) : now.setHours(0, 0, 0, 0);
  return last / 1000 - step * (count - 1);
}
