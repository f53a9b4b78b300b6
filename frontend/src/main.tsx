import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { createBrowserRouter, RouterProvider } from "react-router";
import { addBaseToAddress, CONSOLE } from "./api/base";
import { makeClient } from "./api/queries";
import { followSignOuts } from "./api/token";
import { routes } from "./shell/routes";
import { applyTheme } from "./shell/Theme";
import "@fontsource-variable/inter/wght.css";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/parts.css";
import "./styles/shell.css";
import "./styles/pages.css";
import "./styles/now.css";
import "./styles/incident.css";
import "./styles/steps.css";
import "./styles/charts.css";
import "./styles/changes.css";
import "./styles/chat.css";

addBaseToAddress();
applyTheme();
followSignOuts();
createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={makeClient()}>
    <RouterProvider router={createBrowserRouter(routes, { basename: CONSOLE })} />
  </QueryClientProvider>,
);
