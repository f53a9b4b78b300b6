/** GET /agent/portfolio. Quantities and an order's prices are text, since they are exact. */

export interface Position {
  symbol: string;
  qty: string;
  cost: number;
  price: number | null;
  market_value: number | null;
  gain_pct: number | null;
  weight_pct: number | null;
}

export interface Order {
  client_order_id: string;
  symbol: string;
  side: string;
  qty: string;
  status: string;
  open: boolean;
  order_type: string;
  limit_price: string | null;
  stop_price: string | null;
  time_in_force: string;
  filled_qty: string;
  filled_price: string | null;
}

export interface Day {
  day: string;
  equity: number;
}

export interface Account {
  name: string;
  error: null;
  currency: string;
  cash: number;
  equity: number | null;
  positions: Position[];
  orders: Order[];
  curve: Day[];
  notes: string[];
}

export interface Portfolio {
  accounts: (Account | { name: string; error: string })[];
  report: { run_id: string; at: number; text: string } | null;
}
