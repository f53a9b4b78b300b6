import { Clock } from "lucide-react";
import { Badge } from "../ui/Badge";
import { useNow } from "../ui/clock";
import { duration } from "../ui/format";

export function TimeLeft({ until }: { until: number | null }) {
  const left = (until ?? 0) - useNow();
  if (until === null) return null;
  return (
    <Badge tone={left < 300 ? "bad" : "quiet"}>
      <Clock size={14} aria-hidden /> {left > 0 ? `${duration(left)} left` : "Expired"}
    </Badge>
  );
}
