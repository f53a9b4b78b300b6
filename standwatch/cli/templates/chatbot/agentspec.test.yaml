# Run this with `standwatch test`. No model is called. Once the chatbot has actions, `propose` tests them.
spec: agentspec.yaml
tests:
  - name: a signal changes nothing
    steps:
      - {signal: {signal: test}, expect: []}
