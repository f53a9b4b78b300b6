# Alerts about Standwatch itself, scraped as the job "standwatch". Send them to people, not to Standwatch.
# Every `serve` process reports the same gauges, so those are taken with max().
# The Helm chart has a copy in files/alerts.yaml, which must stay equal.
groups:
  - name: standwatch
    rules:
      - alert: StandwatchDown
        expr: up{job="standwatch"} == 0 or absent(up{job="standwatch"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: A Standwatch process cannot be scraped.}
      - alert: StandwatchDependencyDown
        expr: min by (dependency) (standwatch_dependency_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Standwatch cannot use its {{ $labels.dependency }}, so no run executes."}
      - alert: StandwatchRefusesSignals
        # The second half sees a counter that did not exist before its first refusal.
        expr: |
          sum by (agent) (
            increase(standwatch_signals_total{outcome="refused"}[5m]) > 0
            or (standwatch_signals_total{outcome="refused"} unless standwatch_signals_total offset 5m)
          ) > 0
        labels: {severity: critical}
        annotations: {summary: "The queue is full, and signals for {{ $labels.agent }} are refused."}
      - alert: StandwatchRefusesDeliveries
        # A full queue has the alert above, which names the agent.
        expr: sum by (reason) (increase(standwatch_deliveries_refused_total{reason!="queue_full"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Requests with signals are refused ({{ $labels.reason }}). The sender's log has the cause."}
      - alert: StandwatchBreakerOpen
        expr: max by (agent, rule) (standwatch_breaker_open) == 1
        labels: {severity: warning}
        annotations: {summary: "The rule {{ $labels.rule }} of {{ $labels.agent }} is stopped. Find the cause, then reset it."}
      - alert: StandwatchBacklog
        expr: max(standwatch_queue_depth) > 1000
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Signals wait for an executor. Raise concurrency or add workers.}
      - alert: StandwatchOutcomeUnknown
        expr: max by (agent) (standwatch_actions_unknown) > 0
        labels: {severity: warning}
        annotations: {summary: "A change by {{ $labels.agent }} may or may not have landed. Settle it."}
      - alert: StandwatchApprovalsWait
        expr: max by (agent) (standwatch_approvals_waiting) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.agent }} has been waiting for approval for 30 minutes."}
      - alert: StandwatchSourceDown
        expr: max by (agent) (standwatch_sources_down) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.agent }} cannot read a source. /health names it."}
      - alert: StandwatchModelOutOfBudget
        expr: max by (agent) (standwatch_model_out_of_budget) == 1
        labels: {severity: warning}
        annotations: {summary: "The model of {{ $labels.agent }} has used up its budget for the day."}
      - alert: StandwatchRunsFail
        expr: |
          sum by (agent) (rate(standwatch_runs_total{outcome="failed"}[15m]))
          / sum by (agent) (rate(standwatch_runs_total[15m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Most runs of {{ $labels.agent }} fail."}
      - alert: StandwatchLeftHalted
        expr: max by (agent) (standwatch_halted) == 1
        for: 4h
        labels: {severity: info}
        annotations: {summary: "{{ $labels.agent }} has been halted for four hours."}
