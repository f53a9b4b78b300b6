# Run these with `standwatch test`. They need no cluster, and time is simulated.
spec: agentspec.yaml
tests:
  - name: scales once approved, and is verified when the alert resolves
    steps:
      - signal: &firing
          version: "4"
          status: firing
          alerts: [{status: firing, labels: &web {alertname: HighCPU, namespace: shop, deployment: web}}]
        expect: [{name: scale-up, target: shop/web, state: awaiting_approval}]
      - {at: 1m, approve: true, expect: [{state: verifying}]}
      - at: 3m
        signal: &resolved {version: "4", status: resolved, alerts: [{status: resolved, labels: *web}]}
        changed: [{name: scale-up, state: verified}]

  - name: takes the change back if the alert goes on firing
    steps:
      - signal: *firing
      - {at: 1m, approve: true}
      - {at: 6m, changed: [{name: scale-up, state: rolled_back}]}

  - name: changes nothing if the alert resolved before the approval
    steps:
      - signal: *firing
      - {at: 1m, signal: *resolved}
      - {at: 2m, approve: true, expect: [{state: stale}]}
