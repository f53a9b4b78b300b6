# Looks after the namespace "shop". Every change waits for a person.
agent:
  name: shop-ops

schedule:
  every: 30s

observe:
  sources:
    cpu:  # percent of what each Deployment requests, from cAdvisor and kube-state-metrics
      type: prometheus
      url: ${PROMETHEUS_URL:-http://localhost:9090}
      query: |
        100 * sum by (deployment) (label_replace(
          rate(container_cpu_usage_seconds_total{namespace="shop", container!=""}[2m]),
          "deployment", "$1", "pod", "(.+)-[^-]+-[^-]+"))
        / sum by (deployment) (label_replace(
          kube_pod_container_resource_requests{namespace="shop", resource="cpu"},
          "deployment", "$1", "pod", "(.+)-[^-]+-[^-]+"))
    errors:  # percent of requests that fail; 0, not "no data", where none does
      type: prometheus
      url: ${PROMETHEUS_URL:-http://localhost:9090}
      query: |
        100 - 100 * sum by (deployment) (
          rate(http_requests_total{namespace="shop", code!~"5.."}[2m])
          or 0 * rate(http_requests_total{namespace="shop"}[2m]))
        / sum by (deployment) (rate(http_requests_total{namespace="shop"}[2m]))
    pods:
      type: kubernetes
      resource: pods
      namespace: shop
    deployments:
      type: kubernetes
      resource: deployments
      namespace: shop
    workflows:
      type: workflow_runs
      states: [failed, crashed]

decide:
  rules:
    - name: high-cpu
      source: cpu
      condition: value > 80
      for: 2m
      key: labels.deployment
      cooldown: 10m
      action: scale-up
    - name: high-error-rate
      source: errors
      condition: value > 5
      for: 2m
      key: labels.deployment
      cooldown: 30m
      action: restart
    - name: crash-loop
      source: pods
      condition: data.reason == "CrashLoopBackOff" && value >= 5 && labels.owner != ""
      key: labels.owner
      cooldown: 30m
      action: replace-pod
    - name: bad-rollout
      source: deployments
      condition: data.stalled
      key: labels.deployment
      cooldown: 1h
      action: roll-back
    - name: full-disk  # sent by Alertmanager; the alert is in prometheus-rules.yaml
      condition: name == "NodeDiskFull"
      key: labels.node
      cooldown: 1h
      action: cordon
    - name: failed-workflow
      source: workflows
      condition: has(labels.deployment) && !("started-by-standwatch" in data.tags)
      key: labels.run_id
      cooldown: 1h  # as long as the source lists a failed run
      action: run-again

act:
  actions:
    scale-up:
      type: kubernetes.scale
      namespace: shop
      deployment: ${{ labels.deployment }}
      by: 1
      max: 10
      verify: {condition: value < 70, within: 5m, rollback: true}
    restart:
      type: kubernetes.restart
      namespace: shop
      deployment: ${{ labels.deployment }}
      verify: {condition: value < 1, within: 10m}
    replace-pod:
      type: kubernetes.evict
      namespace: shop
      pod: ${{ labels.pod }}
      verify: {condition: data.ready, for: 1m, within: 10m}
    roll-back:
      type: kubernetes.undo
      namespace: shop
      deployment: ${{ labels.deployment }}
      verify: {condition: data.rolled_out, within: 10m}
    cordon:
      type: kubernetes.cordon
      node: ${{ labels.node }}
    run-again:
      type: prefect.run_deployment
      deployment: ${{ labels.deployment }}

safety:
  mode: manual
  expires: 1h
  # notify: ["${SLACK_URL}"]
  budgets:
    - {max: 3, per: 1h, scope: target}
    - {max: 1, per: 1h, scope: agent, actions: [cordon]}  # a fault on every node must not cordon them all
