spec: agentspec.yaml
tests:
  - name: scales after two hot minutes, and sees that it helped
    steps:
      - {at: 0s, source: cpu, observations: &hot [{labels: {deployment: web}, value: 95}], expect: []}
      - at: 2m
        source: cpu
        observations: *hot
        expect: [{name: scale-up, target: shop/web, state: awaiting_approval}]
      - {at: 3m, approve: true, expect: [{state: verifying}]}
      - at: 4m
        source: cpu
        observations: [{labels: {deployment: web}, value: 55}]
        expect: []
        changed: [{name: scale-up, state: verified}]

  - name: takes back a scale-up that did not help, then pauses
    steps:
      - {at: 0s, source: cpu, observations: *hot}
      - {at: 2m, source: cpu, observations: *hot}
      - {at: 3m, approve: true}
      - {at: 8m, changed: [{name: scale-up, state: rolled_back}]}
      - {at: 9m, source: cpu, observations: *hot, expect: [{state: blocked, guard: cooldown}]}

  - name: restarts a deployment whose requests fail
    steps:
      - {at: 0s, source: errors, observations: &failing [{labels: {deployment: api}, value: 12}], expect: []}
      - {at: 2m, source: errors, observations: *failing, expect: [{name: restart, target: shop/api}]}

  - name: replaces a pod in a crash loop only if something will make another
    steps:
      - source: pods
        observations:
          - {labels: {pod: web-1, owner: web}, value: 6, data: {reason: CrashLoopBackOff}}
          - {labels: {pod: by-hand, owner: ""}, value: 6, data: {reason: CrashLoopBackOff}}
        expect: [{name: replace-pod, target: shop/web-1}]

  - name: rolls back a stalled rollout
    steps:
      - source: deployments
        observations: [{labels: {deployment: web}, data: {stalled: true}}]
        expect: [{name: roll-back, target: shop/web, state: awaiting_approval}]

  - name: cordons one node an hour at most
    steps:
      - {signal: {signal: NodeDiskFull, labels: {node: node-1}}, expect: [{name: cordon, target: node-1}]}
      - {approve: true, expect: [{state: applied}]}
      - {at: 5m, signal: {signal: NodeDiskFull, labels: {node: node-2}}, expect: [{state: blocked, guard: budget}]}

  - name: runs a failed workflow again, but not its own second try
    steps:
      - source: workflows
        observations:
          - {labels: {run_id: a, deployment: etl/nightly}, data: {tags: []}}
          - {labels: {run_id: b, deployment: etl/nightly}, data: {tags: [started-by-standwatch]}}
        expect: [{name: run-again, key: a}]
