import { ArrowLeft } from "lucide-react";
import { useLayoutEffect, useRef } from "react";
import { useLocation, useNavigate } from "react-router";
import { ApprovalCard } from "../approvals/ApprovalCard";
import { useAddress } from "../ui/address";
import { type Attention, rowsOf } from "./attention";
import { CardLink } from "./Lists";

/** Beside the list or, on a narrow screen, in its place. Nothing that arrives in the list can move its buttons. */
export function OpenCard({ id, found }: { id: string; found?: Attention }) {
  const [, change] = useAddress();
  const [navigate, { state }] = [useNavigate(), useLocation()];
  const pane = useRef<HTMLElement>(null);
  const next = found && rowsOf(found).find((row) => row.id !== id && row.kind !== "failed");
  const critical = found?.severities.critical;

  useLayoutEffect(() => {
    const element = pane.current as HTMLElement;
    element.focus({ preventScroll: true });
    (getComputedStyle(element).position === "sticky" ? element : window).scrollTo(0, 0);
    // The focus goes back to the row, once the list is shown again.
    return () =>
      queueMicrotask(() => {
        const row = document.querySelector<HTMLElement>(`[data-proposal="${CSS.escape(id)}"]`);
        if (!element.isConnected) (row ?? document.querySelector("main"))?.focus({ preventScroll: true });
      });
  }, [id]);

  return (
    <section ref={pane} className="pane stack tight" aria-label="The open proposal" tabIndex={-1}>
      <div className="pane-head">
        <button type="button" onClick={() => (state ? navigate(-1) : change({ open: null }))}>
          <ArrowLeft size={16} aria-hidden /> List
        </button>
        {found && found.needed > 0 && (
          <span className="muted small">
            {found.needed.toLocaleString()} listed{critical ? `, ${critical.toLocaleString()} critical` : ""}
          </span>
        )}
      </div>
      <ApprovalCard
        id={id}
        afterwards={
          next && (
            <CardLink id={next.id} className="next">
              Next: {next.title}
            </CardLink>
          )
        }
      />
    </section>
  );
}
