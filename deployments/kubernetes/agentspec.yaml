# Adds a replica to a Deployment in "shop" when Alertmanager reports HighCPU, once a person approves.
agent:
  name: cluster

decide:
  rules:
    - name: high-cpu
      condition: name == "HighCPU" && labels.namespace == "shop"
      key: labels.deployment
      cooldown: 10m
      action: scale-up

act:
  actions:
    scale-up:
      type: kubernetes.scale
      namespace: shop
      deployment: ${{ labels.deployment }}
      by: 1
      max: 10

safety:
  mode: manual
