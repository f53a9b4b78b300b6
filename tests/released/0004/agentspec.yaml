agent: {name: shop}
decide:
  rules:
    - {name: list, condition: labels.pod.startsWith("list"), key: labels.pod, action: [ask, fix]}
    - {name: checked, condition: labels.pod.startsWith("checked"), key: labels.pod, action: checked}
    - {name: slow, condition: labels.pod == "slow", key: labels.pod, action: slow}
    - {name: slow-undo, condition: labels.pod == "slow-undo", key: labels.pod, action: slow-undo}
    - {name: plain, condition: labels.pod.startsWith("plain"), key: labels.pod, action: fix}
act:
  actions:
    fix: {type: command, argv: [sh, -c, 'echo "fix $0" >> "$EFFECTS"', "${{ labels.pod }}"]}
    ask: {type: command, argv: [sh, -c, 'echo "ask $0" >> "$EFFECTS"', "${{ labels.pod }}"], approval: required}
    checked:
      type: command
      argv: [sh, -c, 'echo "checked $0" >> "$EFFECTS"', "${{ labels.pod }}"]
      undo: [sh, -c, 'echo "undo $0" >> "$EFFECTS"', "${{ labels.pod }}"]
      verify: {within: 2m, rollback: true}
    slow: {type: command, argv: [sleep, "60"], timeout: 0.2s}
    slow-undo:
      type: command
      argv: ["true"]
      undo: [sleep, "60"]
      timeout: 1s
      verify: {within: 2m, rollback: true}
safety: {mode: auto, approvers: 2, break_after: 10}
