import { useQuery } from "@tanstack/react-query";
import { ChartLine } from "lucide-react";
import { Link } from "react-router";
import { get, path } from "../api/http";
import { useAgentList } from "../api/queries";
import { AgentPicker } from "../ui/AgentPicker";
import { useAddress } from "../ui/address";
import { sentence } from "../ui/format";
import { Markdown } from "../ui/Markdown";
import { Page, Section } from "../ui/Page";
import { Empty, Loaded, Notice } from "../ui/states";
import { Time } from "../ui/Time";
import { Curve } from "./Curve";
import { money } from "./figures";
import { Orders, Positions } from "./Holdings";
import type { Account, Portfolio } from "./types";
import "./portfolio.css";

export function PortfolioPage() {
  const query = useAgentList();
  const [params, change] = useAddress();
  const trading = query.data?.agents.filter((each) => each.has_account) ?? [];
  const names = trading.map(({ name }) => name);
  const agent = params.get("agent") ?? trading.find(({ model }) => model)?.name ?? names[0];
  const picker = agent && (
    <AgentPicker
      value={agent}
      only={(name) => names.includes(name)}
      onChange={(name) => change({ agent: name })}
    />
  );
  return (
    <Page title="Portfolio" tools={picker}>
      <Loaded query={query} what="agents">
        {() =>
          agent ? (
            <OfAgent agent={agent} />
          ) : (
            <Empty icon={ChartLine} title="No agent has an account">
              An agent gets one from the source <code>portfolio</code> or the action <code>broker.order</code>
              .
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function OfAgent({ agent }: { agent: string }) {
  const query = useQuery({
    queryKey: ["portfolio", agent],
    queryFn: () => get<Portfolio>("/agent/portfolio", { agent }),
    refetchInterval: 60_000, // each read counts against the broker's rate limit
  });
  return (
    <Loaded query={query} what="the portfolio">
      {({ accounts, report }) => (
        <>
          {accounts.map((account) => (
            <article key={account.name} className="card stack account" aria-label={account.name}>
              <h2>{sentence(account.name)}</h2>
              {account.error === null ? (
                <Statement account={account} />
              ) : (
                <Notice tone="bad">It cannot be read: {account.error}</Notice>
              )}
            </article>
          ))}
          {report && (
            <section className="card stack tight">
              <div className="row between">
                <h2>Latest report</h2>
                <Link className="small" to={path`/runs/${report.run_id}`}>
                  View run
                </Link>
              </div>
              <h3>
                Written <Time at={report.at} />
              </h3>
              <Markdown text={report.text} />
            </section>
          )}
        </>
      )}
    </Loaded>
  );
}

function Statement({ account }: { account: Account }) {
  const { positions, orders, curve, currency } = account;
  const unpriced = positions.filter(({ price }) => price === null).map(({ symbol }) => symbol);
  const [open, ended] = [orders.filter((each) => each.open), orders.filter((each) => !each.open)];
  return (
    <>
      <dl className="figures">
        <div>
          <dt>Equity in {currency}</dt>
          <dd>{money(account.equity)}</dd>
        </div>
        <div>
          <dt>Cash</dt>
          <dd>{money(account.cash)}</dd>
        </div>
      </dl>
      {unpriced.length > 0 && (
        <Notice tone="waiting">
          There is no price for {unpriced.join(", ")}, so equity is not known and purchases are blocked.
        </Notice>
      )}
      {curve.length > 1 && <Curve days={curve} />}
      <Section title="Positions">
        {positions.length > 0 ? (
          <Positions positions={positions} />
        ) : (
          <p className="muted small">
            None. To start a paper account from your broker’s export, run{" "}
            <code>standwatch portfolio import FILE</code>.
          </p>
        )}
        {account.notes.map((note) => (
          <p key={note} className="muted small">
            {note}
          </p>
        ))}
      </Section>
      <Section title="Open orders">
        {open.length > 0 ? <Orders orders={open} /> : <p className="muted small">None.</p>}
      </Section>
      {ended.length > 0 && (
        <Section title="Today’s other orders">
          <Orders orders={ended} />
        </Section>
      )}
    </>
  );
}
