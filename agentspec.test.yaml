# Run these with `standwatch test`. They need no server, and time is simulated.
spec: agentspec.yaml
tests:
  - name: reports a full disk after ten minutes, once a person approves
    steps:
      - {at: 0s, source: machine, observations: &full [{name: disk, labels: {mount: /}, value: 97}], expect: []}
      - {at: 10m, source: machine, observations: *full, expect: [{name: disk-report, state: awaiting_approval}]}
      - {at: 12m, approve: true, expect: [{name: disk-report, state: applied}]}
      - {at: 1h, source: machine, observations: *full, expect: [{state: blocked, guard: cooldown}]}

  - name: lets a short spike in memory pass
    steps:
      - {at: 0s, source: machine, observations: [{name: memory, value: 99}], expect: []}
      - {at: 5m, source: machine, observations: [{name: memory, value: 60}], expect: []}
      - {at: 10m, source: machine, observations: [{name: memory, value: 99}], expect: []}
      - at: 20m
        source: machine
        observations: [{name: memory, value: 99}]
        expect: [{name: warn, state: applied, body: 99% is in use.}]

  - name: checks the disk when asked, and ignores other signals
    steps:
      - {signal: {signal: test}, expect: []}
      - {signal: {signal: disk-check}, expect: [{name: disk-report, state: awaiting_approval}]}
