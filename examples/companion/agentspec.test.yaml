# No model is called: `propose` stands for what one would ask for.
spec: agentspec.yaml
tests:
  - name: publishes and speaks without waiting for a person
    steps:
      - propose:
          - {action: publish, params: {text: The chat is lively.}}
          - {action: say, params: {text: Greet the new viewers.}}
        expect: [{name: publish, state: applied}, {name: say, state: applied, text: Greet the new viewers.}]

  - name: goes on after the VTuber has refused prompts
    steps:
      - {at: 0s, propose: &say {action: say, params: {text: Hello}}, outcome: failed}
      - {at: 20s, propose: *say, outcome: failed}
      - {at: 40s, propose: *say, outcome: failed}
      - {at: 60s, propose: *say, expect: [{name: say, state: applied}]}

  - name: does not say the same words twice in ten minutes
    steps:
      - {at: 0s, propose: {action: say, params: {text: "Hello, chat!"}}, expect: [{name: say, state: applied}]}
      - {at: 20s, propose: &again {action: say, params: {text: hello chat}}, expect: [{guard: cooldown}]}
      - {at: 40s, propose: {action: say, params: {text: Hello Mira}}, expect: [{name: say, state: applied}]}
      - {at: 10m, propose: *again, expect: [{name: say, state: applied}]}

  - name: rests while the blackboard or the VTuber is down
    steps:
      - {sources: {board: null, vtuber: []}, propose: *say, expect: []}
      - {sources: {board: [], vtuber: null}, propose: *say, expect: []}
      - {sources: {board: [], vtuber: []}, propose: *say, expect: [{name: say, state: applied}]}
