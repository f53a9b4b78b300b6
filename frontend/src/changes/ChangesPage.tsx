import { useSyncExternalStore } from "react";
import { Link } from "react-router";
import { withQuery } from "../api/http";
import { useAddress } from "../ui/address";
import { Page } from "../ui/Page";
import { useLinkTo } from "../ui/Pager";
import { ChangeList } from "./ChangeList";
import { Filters } from "./Filters";
import { Trail } from "./Trail";

/** Room for both lists. Without it, the one that is not shown is not searched either. */
const WIDE = window.matchMedia("(width > 1000px)");

function followWidth(changed: () => void) {
  WIDE.addEventListener("change", changed);
  return () => WIDE.removeEventListener("change", changed);
}

export function ChangesPage() {
  const wide = useSyncExternalStore(followWidth, () => WIDE.matches);
  const [address] = useAddress();
  const linkTo = useLinkTo();
  const onTrail = address.get("view") === "trail";
  const runs = (
    <Link className="button" to={withQuery("/runs", { agent: address.get("agent") })}>
      Runs
    </Link>
  );
  return (
    <Page title="Changes" tools={runs}>
      <Filters />
      {!wide && (
        <nav className="change-views" aria-label="View">
          <Link to={linkTo({ view: null })} aria-current={!onTrail}>
            Actions
          </Link>
          <Link to={linkTo({ view: "trail" })} aria-current={onTrail}>
            Audit trail
          </Link>
        </nav>
      )}
      <div className="changes-and-trail">
        {(wide || !onTrail) && <ChangeList />}
        {(wide || onTrail) && <Trail />}
      </div>
    </Page>
  );
}
