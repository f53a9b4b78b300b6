import { Compass, TriangleAlert } from "lucide-react";
import { Link, Navigate, type RouteObject, useRouteError } from "react-router";
import { Live } from "../api/live";
import { Empty, Loading } from "../ui/states";
import { Gate } from "./Gate";
import { page } from "./page";
import { Shell } from "./Shell";

function Crashed() {
  return (
    <Empty icon={TriangleAlert} title="This page could not be shown">
      <p>{String(useRouteError())}</p>
      <a href={window.location.href}>Reload</a>
    </Empty>
  );
}

const pages: RouteObject[] = [
  { index: true, lazy: page("NowPage", () => import("../now/NowPage")) },
  { path: "incidents", lazy: page("IncidentsPage", () => import("../incidents/IncidentsPage")) },
  { path: "incidents/:id", lazy: page("IncidentPage", () => import("../incidents/IncidentPage")) },
  { path: "approvals", element: <Navigate to="/" replace /> },
  { path: "changes", lazy: page("ChangesPage", () => import("../changes/ChangesPage")) },
  { path: "runs", lazy: page("RunsPage", () => import("../runs/RunsPage")) },
  { path: "runs/:id", lazy: page("RunPage", () => import("../runs/RunPage")) },
  { path: "agents", lazy: page("AgentsPage", () => import("../agents/AgentsPage")) },
  { path: "portfolio", lazy: page("PortfolioPage", () => import("../portfolio/PortfolioPage")) },
  { path: "explain", lazy: page("ExplainPage", () => import("../explain/ExplainPage")) },
  { path: "chat/:id?", lazy: page("ChatPage", () => import("../chat/ChatPage")) },
  {
    path: "*",
    element: (
      <Empty icon={Compass} title="There is no such page">
        <Link to="/">Go to the first page</Link>
      </Empty>
    ),
  },
];

export const routes: RouteObject[] = [
  {
    element: (
      <Gate>
        <Live>
          <Shell />
        </Live>
      </Gate>
    ),
    errorElement: <Crashed />,
    children: [
      { errorElement: <Crashed />, hydrateFallbackElement: <Loading what="the page" />, children: pages },
    ],
  },
];
