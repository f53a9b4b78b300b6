import { Link } from "react-router";
import { withQuery } from "../api/http";
import { useAddress } from "../ui/address";
import { Page } from "../ui/Page";
import { useLinkTo } from "../ui/Pager";
import { ChangeList } from "./ChangeList";
import { Filters } from "./Filters";
import { Trail } from "./Trail";

export function ChangesPage() {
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
      {/* A wide window shows both, side by side. */}
      <nav className="change-views" aria-label="View">
        <Link to={linkTo({ view: null })} aria-current={!onTrail}>
          Actions
        </Link>
        <Link to={linkTo({ view: "trail" })} aria-current={onTrail}>
          Audit trail
        </Link>
      </nav>
      <div className={`changes-and-trail ${onTrail ? "on-trail" : "on-actions"}`}>
        <ChangeList />
        <Trail />
      </div>
    </Page>
  );
}
