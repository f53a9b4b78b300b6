import { Compass, TriangleAlert } from "lucide-react";
import { Link, Navigate, type RouteObject, useRouteError } from "react-router";
import { AgentsPage } from "../agents/AgentsPage";
import { Live } from "../api/live";
import { ApprovalsPage } from "../approvals/ApprovalsPage";
import { ChatPage } from "../chat/ChatPage";
import { ExplainPage } from "../explain/ExplainPage";
import { RunPage } from "../runs/RunPage";
import { RunsPage } from "../runs/RunsPage";
import { Empty } from "../ui/states";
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

const pages: RouteObject[] = [
  { index: true, element: <ApprovalsPage /> },
  { path: "approvals", element: <Navigate to="/" replace /> },
  { path: "runs", element: <RunsPage /> },
  { path: "runs/:id", element: <RunPage /> },
  { path: "agents", element: <AgentsPage /> },
  { path: "explain", element: <ExplainPage /> },
  { path: "chat/:id?", element: <ChatPage /> },
  {
    path: "*",
    element: (
      <Empty icon={Compass} title="There is no such page">
        <Link to="/">Go to approvals</Link>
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
