import { Badge } from "../ui/Badge";
import { sentence, words } from "../ui/format";
import { Gain, money, percent, units } from "./figures";
import type { Order, Position } from "./types";

const LASTS: Record<string, string> = { day: "for the day", gtc: "until cancelled" };

/** A narrow card has no room for four of the columns, so the main figures go under the others. */
export function Positions({ positions }: { positions: Position[] }) {
  return (
    <table className="positions" aria-label="Positions">
      <thead>
        <tr>
          <th scope="col">Symbol</th>
          {["Quantity", "Price", "Cost", "Weight"].map((title) => (
            <th key={title} scope="col" className="roomy">
              {title}
            </th>
          ))}
          <th scope="col">Value</th>
          <th scope="col">Gain</th>
        </tr>
      </thead>
      <tbody>
        {positions.map((each) => (
          <tr key={each.symbol}>
            <th scope="row">
              {each.symbol}
              <div className="cramped muted">
                {units(each.qty)}
                {each.price !== null && ` at ${money(each.price)}`}
              </div>
            </th>
            <td className="roomy">{units(each.qty)}</td>
            <td className="roomy">{money(each.price)}</td>
            <td className="roomy">{money(each.cost)}</td>
            <td className="roomy">{percent(each.weight_pct)}</td>
            <td>
              {money(each.market_value)}
              {each.weight_pct !== null && <div className="cramped muted">{percent(each.weight_pct)}</div>}
            </td>
            <td>
              <Gain value={each.gain_pct} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function Orders({ orders }: { orders: Order[] }) {
  return (
    <ul className="orders">
      {orders.map((order) => (
        <li key={order.client_order_id}>
          <div className="grow">
            {sentence(order.side)} {units(order.qty)} {order.symbol}{" "}
            <span className="muted small">{terms(order)}</span>
          </div>
          <Badge tone={order.open ? "busy" : order.status === "filled" ? "good" : "quiet"}>
            {order.status === "new" ? "Open" : sentence(words(order.status))}
          </Badge>
        </li>
      ))}
    </ul>
  );
}

function terms(order: Order): string {
  const { stop_price: stop, limit_price: limit, filled_price: fill } = order;
  return [
    stop && `stop ${money(+stop)}`,
    limit && `limit ${money(+limit)}`,
    !stop && !limit && words(order.order_type),
    order.open && (LASTS[order.time_in_force] ?? order.time_in_force),
    fill && `${units(order.filled_qty)} filled at ${money(+fill)}`,
  ]
    .filter(Boolean)
    .join(", ");
}
