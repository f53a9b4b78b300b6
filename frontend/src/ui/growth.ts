import { useEffect, useState } from "react";

/** How much of something long to draw: one `step` at first, and one more in each frame, so that no frame is slow. */
export function useGrowth(total: number, step: number): number {
  const [drawn, setDrawn] = useState(step);
  const behind = drawn < total;
  useEffect(() => {
    if (!behind) return;
    const frame = requestAnimationFrame(() => setDrawn(drawn + step));
    return () => cancelAnimationFrame(frame);
  }, [behind, drawn, step]);
  return Math.min(drawn, total);
}
