/** Pages whose code is loaded when they are first opened. */

import { useQuery } from "@tanstack/react-query";
import { CloudOff } from "lucide-react";
import { type ComponentType, useEffect } from "react";
import { get } from "../api/http";
import { Empty } from "../ui/states";

let someWasLoaded = false;

/**
 * For a route's `lazy`. The router asks for the code at once, while the gate still waits for the server.
 * `React.lazy` would ask only after that, and Suspense holds its fallback for 300 ms.
 */
export function page<Name extends string>(
  name: Name,
  load: () => Promise<NoInfer<Record<Name, ComponentType>>>,
) {
  return async (): Promise<{ Component: ComponentType }> => {
    try {
      const found = await load();
      someWasLoaded = true;
      return { Component: found[name] };
    } catch {
      return { Component: NotLoaded };
    }
  };
}

/**
 * The server was down, or has been upgraded. A browser never tries a failed import again, so only a reload helps.
 * If no page has loaded since the last one, another would only go round in a circle.
 */
function NotLoaded() {
  const { isSuccess: answers } = useQuery({
    enabled: someWasLoaded,
    queryKey: ["answers"],
    queryFn: () => get("/health/live"),
    refetchInterval: 2000,
  });
  useEffect(() => {
    if (answers) window.location.reload();
  }, [answers]);
  return (
    <Empty icon={CloudOff} title="This page could not be loaded">
      {someWasLoaded && <p>It opens as soon as Standwatch answers.</p>}
      <a href={window.location.href}>Reload</a>
    </Empty>
  );
}
