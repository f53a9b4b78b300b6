agent:
  name: demo

schedule:
  every: 2s

observe:
  sources:
    up: {type: probe, url: "${SHOP_URL:-http://127.0.0.1:8000}/checkout"}
    latency: {type: http, url: "${SHOP_URL:-http://127.0.0.1:8000}/latency"}

decide:
  rules:
    - {name: checkout-down, source: up, condition: value == 0, action: restart}
    - {name: checkout-slow, source: latency, condition: value > 500, for: 2s, action: grow-pool}

act:
  actions:
    restart:
      type: http
      url: ${SHOP_URL:-http://127.0.0.1:8000}/restart
      target: shop
      verify: {within: 15s, every: 1s}
    grow-pool:
      type: http
      url: ${SHOP_URL:-http://127.0.0.1:8000}/pool/8
      undo: {url: "${SHOP_URL:-http://127.0.0.1:8000}/pool/4"}
      target: shop
      verify: {condition: value < 500, within: 5s, every: 1s, rollback: true}
