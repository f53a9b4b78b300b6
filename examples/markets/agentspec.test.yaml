# standwatch test examples/markets/agentspec.test.yaml
spec: agentspec.yaml
tests:
  - name: with auto-trade off even a small order waits, and is not suggested twice
    steps:
      - at: 0s
        propose: &ibm {action: order, params: {symbol: IBM, side: buy, qty: 1}}
        plan: {amount: 203}
        expect: [{name: order, target: IBM, state: awaiting_approval}]
      - {at: 1h, propose: *ibm, expect: [{name: order, state: blocked}]}

  - name: an alert by itself trades nothing
    steps:
      - {at: 0s, signal: {signal: breakout, labels: {symbol: IBM}}, expect: []}

  - name: with auto-trade on a small order goes out, and a large one waits
    env: {TRADING: auto}
    steps:
      - {at: 0s, propose: *ibm, plan: {amount: 203}, expect: [{state: applied}]}
      - at: 1d
        propose: {action: order, params: {symbol: IBM, side: buy, qty: 10}}
        plan: {amount: 2030}
        expect: [{state: awaiting_approval, reason: plan.amount > 1000}]
      - {at: 1d6h, changed: [{state: expired}]}
