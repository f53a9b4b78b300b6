import type { Heading } from "../api/types";
import { Badge, type Tone } from "../ui/Badge";
import { count, sentence } from "../ui/format";

const TONES: [RegExp, Tone][] = [
  [/^(error|high)$/i, "bad"],
  [/^(info|low|none)$/i, "quiet"],
];

export function Severity({ of }: { of: string | null | undefined }) {
  if (!of) return null;
  if (/^(critical|page|emergency)$/i.test(of)) return <span className="badge critical">{sentence(of)}</span>;
  return (
    <Badge tone={TONES.find(([words]) => words.test(of))?.[1] ?? "waiting"}>
      {sentence(of.slice(0, 20))}
    </Badge>
  );
}

export function Status({ of }: { of: "open" | "closed" }) {
  return <Badge tone={of === "open" ? "busy" : "quiet"}>{sentence(of)}</Badge>;
}

export function InBrief({ incident }: { incident: Heading }) {
  const { severity, title, is_cause: isCause, alerts, held } = incident;
  return (
    <>
      <Severity of={severity} /> {isCause && "Cause: "}
      {title}
      {isCause && ` · ${count(alerts, "alert")}`}
      {held > 0 && `, ${held.toLocaleString()} held`}
    </>
  );
}
