agent:
  name: demo

schedule:
  every: 2s

observe:
  sources:
    up: {type: probe, url: "${SHOP_URL:-http://127.0.0.1:8000}/checkout"}
    latency: {type: http, url: "${SHOP_URL:-http://127.0.0.1:8000}/latency"}
    errors: {type: http, url: "${SHOP_URL:-http://127.0.0.1:8000}/errors"}

decide:
  rules:
    - {name: checkout-down, source: up, condition: value == 0, action: restart}
    - {name: checkout-slow, source: latency, condition: value > 500, for: 2s, action: grow-pool}
    - {name: wrong-prices, source: errors, condition: value > 5, action: calm-down}

act:
  runbooks:
    calm-down:
      steps:
        - {id: log, do: read-log}
        - try: [restart, roll-back]
      on_failure: [page]
  actions:
    read-log: {type: http, method: GET, url: "${SHOP_URL:-http://127.0.0.1:8000}/log", target: shop, read_only: true}
    roll-back:
      type: http
      url: ${SHOP_URL:-http://127.0.0.1:8000}/release/1
      target: shop
      verify: {within: 5s, every: 1s}
    page: {type: notify, target: shop, title: The shop needs a person, body: "${{ steps.log.output }}"}
    restart:
      type: http
      url: ${SHOP_URL:-http://127.0.0.1:8000}/restart
      target: shop
      verify: {within: 5s, every: 1s}
    grow-pool:
      type: http
      url: ${SHOP_URL:-http://127.0.0.1:8000}/pool/8
      undo: {url: "${SHOP_URL:-http://127.0.0.1:8000}/pool/4"}
      target: shop
      verify: {condition: value < 500, within: 5s, every: 1s, rollback: true}
