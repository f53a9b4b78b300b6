import {
  Bot,
  ChartLine,
  CircleHelp,
  ExternalLink,
  History,
  Inbox,
  LogOut,
  MessageSquare,
  Siren,
} from "lucide-react";
import { useEffect, useRef } from "react";
import { NavLink, Outlet, useLocation, useNavigation } from "react-router";
import { useLink } from "../api/live";
import { useAgentList } from "../api/queries";
import { useSignOut } from "../api/session";
import { useNeeded } from "../now/attention";
import { SteadyButton } from "../ui/SteadyButton";
import { Failure } from "../ui/states";
import { Banners } from "./Banners";
import { Brand } from "./Brand";
import { useCaller, useMayAct, useMayOpenPrefect } from "./caller";
import { useScrollMemory } from "./scroll";
import { ThemeButton } from "./Theme";

export function Shell() {
  const main = useRef<HTMLElement>(null);
  const signOut = useSignOut();
  const { pathname } = useLocation();
  const place = pathname.startsWith("/chat") ? "/chat" : pathname; // a chat gets its id while the user types
  const before = useRef(place);
  useEffect(() => {
    if (before.current !== place) main.current?.focus({ preventScroll: true });
    before.current = place;
  }, [place]);
  useScrollMemory(place);
  const opening = useNavigation().state === "loading";
  return (
    <div className="shell">
      <button type="button" className="skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <header className="side">
        <Brand />
        <Navigation />
        <Status signOut={() => signOut.mutate()} />
      </header>
      <main ref={main} tabIndex={-1}>
        <Banners>
          <Failure error={signOut.error} />
        </Banners>
        {opening && <progress className="opening" aria-label="Loading the page" />}
        <Outlet />
      </main>
    </div>
  );
}

function Navigation() {
  const needed = useNeeded();
  const prefect = useAgentList().data?.prefect_ui_url;
  const trades = useAgentList().data?.agents.some((agent) => agent.has_account);
  const pages = [
    { to: "/", label: "Now", icon: Inbox },
    { to: "/incidents", label: "Incidents", icon: Siren, className: "wide-only" },
    ...(trades ? [{ to: "/portfolio", label: "Portfolio", icon: ChartLine }] : []),
    { to: "/changes", label: "Changes", icon: History },
    { to: "/agents", label: "Agents", icon: Bot },
    { to: "/explain", label: "Explain", icon: CircleHelp },
    ...(useMayAct() ? [{ to: "/chat", label: "Chat", icon: MessageSquare }] : []),
  ];
  return (
    <nav aria-label="Main">
      {pages.map((page) => (
        <NavLink key={page.to} to={page.to} end={page.to === "/"} className={page.className}>
          <page.icon size={18} aria-hidden />
          {page.label}
          {page.to === "/" && needed > 0 && <span className="count">{needed}</span>}
        </NavLink>
      ))}
      {useMayOpenPrefect() && prefect && (
        <a className="wide-only" href={prefect} target="_blank" rel="noreferrer">
          <ExternalLink size={18} aria-hidden />
          Prefect
        </a>
      )}
    </nav>
  );
}

function Status({ signOut }: { signOut(): void }) {
  const [caller, link] = [useCaller(), useLink()];
  const label = link === "open" ? "Live" : link === "connecting" ? "Connecting" : "Offline";
  return (
    <div className="status">
      <div className="grow small">
        <span className={`dot ${link === "open" ? "good" : "waiting"}`} /> {label}
        {caller.authenticated && (
          <div className="muted who" title={`${caller.name}, ${caller.role}`}>
            {caller.name}
          </div>
        )}
      </div>
      <ThemeButton />
      {caller.authenticated && (
        <SteadyButton className="icon" aria-label="Sign out" title="Sign out" onClick={signOut}>
          <LogOut size={18} aria-hidden />
        </SteadyButton>
      )}
    </div>
  );
}
