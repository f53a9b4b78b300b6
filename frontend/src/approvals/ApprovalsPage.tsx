import { CircleCheck } from "lucide-react";
import { Link } from "react-router";
import { Page } from "../ui/Page";
import { Empty } from "../ui/states";
import { Waiting } from "./Waiting";

export function ApprovalsPage() {
  const empty = (
    <Empty icon={CircleCheck} title="Nothing needs you">
      An action that waits for approval appears here at once. <Link to="/runs">See recent runs</Link>
    </Empty>
  );
  return (
    <Page title="Approvals">
      <Waiting empty={empty} />
    </Page>
  );
}
