import { Badge, type Tone } from "../ui/Badge";
import { sentence } from "../ui/format";

const TONES: [RegExp, Tone][] = [
  [/^(critical|page|emergency|error|high)$/i, "bad"],
  [/^(info|low|none)$/i, "quiet"],
];

export function Severity({ of }: { of: string | null | undefined }) {
  if (!of) return null;
  return (
    <Badge tone={TONES.find(([words]) => words.test(of))?.[1] ?? "waiting"}>
      {sentence(of.slice(0, 20))}
    </Badge>
  );
}

export function Status({ of }: { of: "open" | "closed" }) {
  return <Badge tone={of === "open" ? "busy" : "quiet"}>{sentence(of)}</Badge>;
}
