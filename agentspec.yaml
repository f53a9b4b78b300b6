# Watches this machine. To see an approval without filling the disk:
#   curl -d '{"signal": "disk-check"}' http://127.0.0.1:8020/agent/run
agent:
  name: this-machine

schedule:
  every: 1m

observe:
  sources:
    machine:
      type: host

decide:
  rules:
    - name: disk-nearly-full
      source: machine
      condition: name == "disk" && value > 95
      for: 10m
      cooldown: 6h
      action: disk-report

    - name: memory-nearly-full
      source: machine
      condition: name == "memory" && value > 95
      for: 10m
      cooldown: 1h
      action: warn

    - name: asked-to-check
      condition: name == "disk-check"
      cooldown: 0s
      action: disk-report

act:
  actions:
    disk-report:              # waits for approval, as every action does unless the spec says otherwise
      type: command
      argv: [df, -h, /]
      target: this machine

    warn:
      type: notify            # to the log, until you give it `urls`
      title: Memory is nearly full
      body: ${{ value }}% is in use.
      approval: none

safety:
  mode: manual
