# A report at the opening bell, and orders only within your limits. See docs/markets.md.
agent:
  name: markets

schedule:
  cron: "30 9 * * 1-5"
  timezone: America/New_York
  calendar: XNYS

observe:
  sources:
    portfolio:
      type: portfolio
      <<: &account
        broker: paper
        prices: &prices ${PRICES:-prices}   # the files that come with it end on 1 March 2013
        cash: 100000
    market:
      type: prices
      prices: *prices
      strategies: [momentum, mean_reversion]
      timeout: 1m
    alerts:
      type: recent_signals
      within: 3d

decide:
  llm:
    provider: ${LLM_PROVIDER:-anthropic}    # or openai, with LLM_MODEL. The key: ANTHROPIC_API_KEY, OPENAI_API_KEY
    model: ${LLM_MODEL:-claude-sonnet-5-6}
    base_url: ${LLM_BASE_URL:-}
    when: name in ["account", "price"]      # whole cycles only: an alert is kept for the next report
    instructions: |
      You are a careful portfolio analyst who writes the morning report.
      1. Gather. The observations hold the account, its positions and orders, the latest prices, the
         strategies' signals (1 means hold) and recent alerts. Take the day of the latest prices as
         today, and leave start and end out of tool calls unless you need another range.
      2. Analyse with the tools: factors, a backtest of any signal you rely on, weights and risk.
      3. Suggest. Call place_order for each trade worth making, with its own reason, and protect a
         purchase with stop_loss. To reach several weights at once, call rebalance_portfolio. No position
         may pass 10% of equity. Cancel a stop before you sell its shares. Doing nothing is fine.
      4. Report under four headings: Market, Portfolio, Risk, Suggestions. Say which day the prices are
         of. Quote only figures that an observation or a tool gave you.
    tools:
      - {type: markets, prices: *prices}
      - {type: portfolio, <<: *account}
    tool_timeout: 2m
    may_propose: [order, cancel, rebalance]
    budget: {max_api_calls: 12, max_tokens: 150000}

act:
  actions:
    order:
      type: broker.order
      <<: &trading
        <<: *account
        max_position_pct: 10
        max_trades_per_day: 10
        approval: {when: plan.amount > 1000}
    rebalance:
      type: broker.rebalance
      <<: *trading
    cancel:
      type: broker.cancel
      <<: *account
      approval: {when: plan.amount > 1000}

safety:
  mode: ${TRADING:-manual}   # auto is auto-trade: an order that passes the checks and is small enough goes out
  expires: 6h
  notify:
    - ${REPORT_URL:-}        # an Apprise URL: told when an order waits, fails or is blocked
    - {urls: ["${REPORT_URL:-}"], "on": [report]}
