/** What a person must know on whichever page they are. */

import { useQuery } from "@tanstack/react-query";
import { Link } from "react-router";
import { ApiError, get } from "../api/http";
import { useLink } from "../api/live";
import { useAgents } from "../api/queries";
import { Notice } from "../ui/states";

export function Banners() {
  const link = useLink();
  const halted = useAgents().data?.agents.filter((agent) => agent.halt) ?? [];
  const { error } = useQuery({ queryKey: ["health"], queryFn: () => get("/health") });
  return (
    <div className="banners">
      {link === "retrying" && (
        <Notice tone="waiting">The connection is lost, so this page may be out of date. Reconnecting…</Notice>
      )}
      {link === "open" && error instanceof ApiError && error.status === 503 && (
        <Notice tone="bad">
          <span>
            <strong>Runs cannot execute:</strong> {error.message}
          </span>
        </Notice>
      )}
      {halted.length > 0 && (
        <Notice tone="bad">
          <span>
            <strong>Halted:</strong> no change starts for{" "}
            <Link to="/agents">{halted.map((agent) => agent.name).join(", ")}</Link>.
          </span>
        </Notice>
      )}
    </div>
  );
}
