import { Compass, TriangleAlert } from "lucide-react";
import { type ComponentType, lazy, Suspense } from "react";
import { Link, Navigate, type RouteObject, useRouteError } from "react-router";
import { Live } from "../api/live";
import { Empty, Loading } from "../ui/states";
import { Gate } from "./Gate";
import { Shell } from "./Shell";

function Crashed() {
  return (
    <Empty icon={TriangleAlert} title="This page could not be shown">
      <p>{String(useRouteError())}</p>
      <a href={window.location.href}>Reload</a>
    </Empty>
  );
}

/** A page whose code is loaded when it is first opened. */
function page<Name extends string>(name: Name, load: () => Promise<NoInfer<Record<Name, ComponentType>>>) {
  const Page = lazy<ComponentType>(async () => ({ default: (await load())[name] }));
  return (
    <Suspense key={name} fallback={<Loading what="the page" />}>
      <Page />
    </Suspense>
  );
}

const pages: RouteObject[] = [
  { index: true, element: page("NowPage", () => import("../now/NowPage")) },
  { path: "incidents", element: page("IncidentsPage", () => import("../incidents/IncidentsPage")) },
  { path: "incidents/:id", element: page("IncidentPage", () => import("../incidents/IncidentPage")) },
  { path: "approvals", element: <Navigate to="/" replace /> },
  { path: "changes", element: page("ChangesPage", () => import("../changes/ChangesPage")) },
  { path: "runs", element: page("RunsPage", () => import("../runs/RunsPage")) },
  { path: "runs/:id", element: page("RunPage", () => import("../runs/RunPage")) },
  { path: "agents", element: page("AgentsPage", () => import("../agents/AgentsPage")) },
  { path: "portfolio", element: page("PortfolioPage", () => import("../portfolio/PortfolioPage")) },
  { path: "explain", element: page("ExplainPage", () => import("../explain/ExplainPage")) },
  { path: "chat/:id?", element: page("ChatPage", () => import("../chat/ChatPage")) },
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
    children: [{ errorElement: <Crashed />, children: pages }],
  },
];
