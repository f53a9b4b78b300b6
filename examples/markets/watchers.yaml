# Three background agents: prices, SEC filings, and a summary of both. See docs/background-agents.md.
agent:
  name: watchers

agents:
  prices:
    type: monitor
    exchange: kraken
    symbols: [BTC/EUR]
    alerts:
      - {name: price-move, type: percentage_change, lookback: 5m, above: 1, below: -1, cooldown: 15m}
      - {name: one-sided-flow, type: cvd_ratio, lookback: 15m, above: 0.7, below: -0.7, cooldown: 1h}
    scans:
      - name: oversold
        at_least: 2
        cooldown: 1h
        conditions:
          - {indicator: rsi, below: 25}
          - {indicator: zscore, below: -2.5}
          - {indicator: relative_volume, above: 3}
  filings:
    type: scraper
    companies: [AAPL, MSFT]
    forms: [8-K, 10-Q, 10-K]
    # The SEC wants to know who asks: SEC_API_USER_AGENT="Your Firm you@your.firm"
    user_agent: ${SEC_API_USER_AGENT}
  digest:
    type: synthesis
    every: 15m
    llm:
      provider: ${LLM_PROVIDER:-anthropic}
      model: ${LLM_MODEL:-claude-sonnet-5-6}
      budget: {max_api_calls_per_day: 100}

decide:
  rules:
    - name: tell-me
      condition: has(labels.agent)
      cooldown: 0s
      action: tell

act:
  actions:
    tell:
      type: notify       # to the log, until you add urls
      title: ${{ name }}
      body: ${{ annotations.summary }}
      approval: none
