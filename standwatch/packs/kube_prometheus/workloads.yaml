x-in: &in {namespace: "${{ labels.namespace }}"}
x-read: &read {<<: *in, type: kubernetes.inspect}
x-pod: &pod {pod: "${{ labels.pod }}"}
x-deployment: &deployment {deployment: "${{ labels.deployment }}"}
x-statefulset: &statefulset {statefulset: "${{ labels.statefulset }}"}
x-daemonset: &daemonset {daemonset: "${{ labels.daemonset }}"}
x-job: &job {job: "${{ labels.job_name }}"}
x-claim: &claim {kind: PersistentVolumeClaim, name: "${{ labels.persistentvolumeclaim }}"}
x-autoscaler: &autoscaler {kind: HorizontalPodAutoscaler, name: "${{ labels.horizontalpodautoscaler }}"}
# Most of these alerts end as soon as a pod is replaced, and take 15 minutes to fire again. So the workload itself gives the
# verdict. Where it cannot, the alert must stay away for longer than that.
x-healthy: &healthy {source: kube-workloads, condition: data.rolled_out, for: 10m, within: 30m, every: 20s}
x-stays-away: &stays-away {for: 20m, within: 40m, every: 30s}
x-change: &change {<<: *in, approval: required, gitops: $gitops, verify: *healthy}
x-undo: &undo {<<: *change, type: kubernetes.undo, if_deployed_within: $recent}
x-memory: &memory
  <<: [*change, *pod]
  type: kubernetes.patch
  container: ${{ labels.container }}
  path: resources.limits.memory
  factor: 1.5
  max: $memory
# More memory is the wrong answer to a release that cut the limit, and no answer where there is no limit to raise.
x-needs-memory: &needs-memory >-
  steps.end.output.reason == "OOMKilled" && !(steps.release.output.recent
  && ("memory" in steps.release.output.lowered || !has(steps.release.output.limits.memory)))
x-needs-undo: &needs-undo >-
  steps.end.output.reason != "OOMKilled" || (steps.release.output.recent
  && ("memory" in steps.release.output.lowered || !has(steps.release.output.limits.memory)))
x-rolled-out: &rolled-out {<<: *read, what: rollout, retries: 0, timeout: 5s}
x-rule: &rule {cooldown: 1h}
x-by-owner: &by-owner {<<: *rule, key: 'labels.namespace + "/" + labels.owner'}

observe:
  sources:
    kube-workloads: {type: kubernetes, resource: workloads, namespace: $namespaces}

incidents:
  group_by:
    - [namespace, deployment]
    - [namespace, statefulset]
    - [namespace, daemonset]
    - [namespace, job_name]
    - [namespace, persistentvolumeclaim]
    - [node]
  wait: 1m
  causes:
    - when: name in ["KubeNodeNotReady", "KubeNodeUnreachable"]  # a cordon ends the first, even on a dead node
      explains: >-
        name.matches("^Kube(Pod|Container|Deployment|StatefulSet|DaemonSet|Job|letPleg|NodePressure|NodeReadiness)")
      equal: [node]
    - when: name == "KubePodCrashLooping"
      explains: &any-but-a-crash >-
        name in ["KubePodNotReady", "KubeContainerWaiting", "CPUThrottlingHigh"]
        || name.matches("^Kube(Deployment|StatefulSet|DaemonSet)")
      equal: [namespace, deployment]
    - {when: name == "KubePodCrashLooping", explains: *any-but-a-crash, equal: [namespace, statefulset]}
    - {when: name == "KubePodCrashLooping", explains: *any-but-a-crash, equal: [namespace, daemonset]}
    - when: name == "KubeDeploymentRolloutStuck"
      explains: name in ["KubePodNotReady", "KubeContainerWaiting", "KubeDeploymentReplicasMismatch"]
      equal: [namespace, deployment]
    - when: name == "KubeStatefulSetUpdateNotRolledOut"
      explains: name in ["KubePodNotReady", "KubeContainerWaiting", "KubeStatefulSetReplicasMismatch"]
      equal: [namespace, statefulset]
    - when: name == "KubeDaemonSetRolloutStuck"
      explains: name in ["KubePodNotReady", "KubeContainerWaiting"]
      equal: [namespace, daemonset]
    - when: name == "KubeDeploymentReplicasMismatch"  # a pending replacement is on no node
      explains: name == "KubePodNotReady"
      equal: [namespace, deployment]

decide:
  rules:
    - name: crash-loop
      <<: *by-owner
      condition: name == "KubePodCrashLooping" && (has(labels.deployment) || has(labels.daemonset))
      action: kube-crash-loop
    - name: statefulset-crash-loop
      <<: *by-owner
      condition: name == "KubePodCrashLooping" && has(labels.statefulset)
      action: kube-statefulset-crash-loop
    - name: other-crash-loop
      <<: *rule
      condition: >-
        name == "KubePodCrashLooping" && !(has(labels.deployment) || has(labels.statefulset) || has(labels.daemonset))
      key: labels.namespace + "/" + labels.container
      action: kube-other-crash-loop
    - name: cannot-start
      <<: *by-owner
      condition: >-
        name == "KubeContainerWaiting" && (has(labels.deployment) || has(labels.daemonset)) && labels.reason in
        ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"]
      action: kube-cannot-start
    - name: pod-not-ready
      <<: *by-owner
      condition: >-
        name == "KubePodNotReady" && has(labels.node)
        && (has(labels.deployment) || has(labels.statefulset) || has(labels.daemonset))
      action: kube-pod-not-ready
    - name: cpu-throttled
      <<: *by-owner
      condition: >-
        name == "CPUThrottlingHigh" && (has(labels.deployment) || has(labels.statefulset) || has(labels.daemonset))
      action: kube-cpu-throttled
    - name: stuck-deployment
      <<: *rule
      condition: name == "KubeDeploymentRolloutStuck"
      key: labels.namespace + "/" + labels.deployment
      action: kube-stuck-deployment
    - name: missing-replicas
      <<: *rule
      condition: name == "KubeDeploymentReplicasMismatch"
      key: labels.namespace + "/" + labels.deployment
      action: kube-missing-replicas
    - name: stuck-statefulset
      <<: *rule
      condition: name == "KubeStatefulSetUpdateNotRolledOut"
      key: labels.namespace + "/" + labels.statefulset
      action: kube-stuck-statefulset
    - name: stuck-daemonset
      <<: *rule
      condition: name == "KubeDaemonSetRolloutStuck"
      key: labels.namespace + "/" + labels.daemonset
      action: kube-stuck-daemonset
    - name: volume-filling
      <<: *rule
      condition: name in ["KubePersistentVolumeFillingUp", "KubePersistentVolumeInodesFillingUp"]
      key: labels.namespace + "/" + labels.persistentvolumeclaim
      action: kube-volume-filling
    - name: autoscaler-at-maximum
      <<: *rule
      condition: name == "KubeHpaMaxedOut"
      key: labels.namespace + "/" + labels.horizontalpodautoscaler
      action: kube-autoscaler-at-maximum
    - name: failed-job
      <<: *rule
      condition: name == "KubeJobFailed" && !labels.job_name.matches("-retry-[0-9a-f]{6}$")  # a copy's runbook has told of it
      key: labels.namespace + "/" + labels.job_name
      action: kube-failed-job
    - name: overdue-job
      <<: *rule
      condition: name == "KubeJobNotCompleted" && labels.?owner_kind.orValue("") == "CronJob"
      key: labels.namespace + "/" + labels.job_name
      action: kube-overdue-job

act:
  runbooks:
    kube-crash-loop:
      description: More memory if the container was killed for lack of it, unless a release has just cut it. Otherwise undo a recent release.
      steps:
        - {id: release, do: kube-read-release}
        - {id: end, do: kube-read-termination}
        - kube-read-crash
        - {do: kube-raise-memory, when: *needs-memory}
        - {do: kube-undo-release, when: *needs-undo}
    kube-statefulset-crash-loop:
      description: As for any crash loop. Then evict the pods that the StatefulSet would not replace.
      steps:
        - {id: release, do: kube-read-release}
        - {id: end, do: kube-read-termination}
        - kube-read-crash
        - {do: kube-raise-statefulset-memory, when: *needs-memory}
        - {do: kube-undo-statefulset, when: *needs-undo}
        - kube-replace-stuck
    kube-other-crash-loop:
      description: The pod has no workload, or that could not be looked up. The last step fails with the reason.
      steps: [kube-read-crash, kube-check-rollout]
    kube-cannot-start:
      description: Undo a recent release whose image or configuration cannot be had.
      steps: [kube-read-events, kube-undo-release]
    kube-pod-not-ready:
      description: Undo a recent release if the pod's image or configuration cannot be had. Otherwise evict it.
      steps:
        - {id: why, do: kube-read-pod}
        - kube-read-events
        - {do: kube-undo-release, when: 'steps.why.output.waiting.matches("Image|ConfigError") && !has(labels.statefulset)'}
        - {do: kube-stuck-statefulset, when: 'steps.why.output.waiting.matches("Image|ConfigError") && has(labels.statefulset)'}
        - {do: kube-evict, when: '!steps.why.output.waiting.matches("Image|ConfigError")'}
    kube-cpu-throttled:
      description: Raise the container's CPU limit by half.
      steps: [kube-read-events, kube-raise-cpu, kube-check-rollout]
    kube-stuck-deployment:
      description: Undo a recent release.
      steps: [kube-read-deployment-pods, kube-read-deployment, kube-undo-deployment]
    kube-missing-replicas:
      description: Undo a recent release whose pods cannot start, or else restart. Neither helps a pod that finds no node.
      steps:
        - {id: why, do: kube-read-deployment-pods}
        - kube-read-deployment
        - {do: kube-check-deployment, when: steps.why.output.waiting == "Unscheduled"}
        - {do: kube-undo-deployment, when: 'steps.why.output.waiting.matches("Image|ConfigError")'}
        - {do: kube-restart-deployment, when: '!steps.why.output.waiting.matches("Image|ConfigError|Unscheduled")'}
    kube-stuck-statefulset:
      description: Undo a recent release, and evict the pods that the StatefulSet would not replace.
      steps: [kube-read-statefulset, kube-undo-statefulset, kube-replace-stuck]
    kube-stuck-daemonset:
      description: Undo a recent release. If there is none, or that does not help, restart the DaemonSet.
      steps:
        - kube-read-daemonset
        - try: [kube-undo-daemonset, kube-restart-daemonset]
    kube-volume-filling:
      description: Grow the volume by a quarter.
      steps: [kube-read-claim, kube-grow-volume]
    kube-autoscaler-at-maximum:
      description: Raise the autoscaler's maximum by half.
      steps: [kube-read-autoscaler, kube-raise-replicas]
    kube-failed-job:
      description: Run the Job once more. If that succeeds, delete the failed one, which ends its alert.
      steps:
        - kube-read-job
        - {id: copy, do: kube-retry-job}
        - {do: kube-wait-for-job, with: {job: "${{ steps.copy.output.job }}"}}
        - kube-delete-job
    kube-overdue-job:
      description: Delete a Job that has run for twelve hours, so that its CronJob can start another.
      steps: [kube-read-job, kube-delete-job]

  actions:
    kube-read-termination: {<<: [*read, *pod], what: terminations, container: "${{ labels.container }}"}
    kube-read-crash: {<<: [*read, *pod], what: logs, lines: 30, previous: true, container: "${{ labels.container }}"}
    kube-read-release: {<<: [*read, *pod], what: release, container: "${{ labels.container }}", deployed_within: $recent}
    kube-read-pod: {<<: [*read, *pod], what: terminations}
    kube-read-deployment-pods: {<<: [*read, *deployment], what: terminations}
    kube-read-events: {<<: [*read, *pod], what: events}
    kube-read-deployment: {<<: [*read, *deployment], what: events}
    kube-read-statefulset: {<<: [*read, *statefulset], what: events}
    kube-read-daemonset: {<<: [*read, *daemonset], what: events}
    kube-read-claim: {<<: [*read, *claim], what: status}
    kube-read-autoscaler: {<<: [*read, *autoscaler], what: status}
    kube-read-job: {<<: [*read, *job], what: logs, lines: 30}
    kube-check-rollout: {<<: [*rolled-out, *pod]}
    kube-check-deployment: {<<: [*rolled-out, *deployment]}
    kube-wait-for-job: {<<: *rolled-out, job: "${{ params.job }}", params: {job: {type: string}}, timeout: 30m}

    kube-raise-memory: *memory
    kube-raise-cpu: {<<: *memory, path: resources.limits.cpu, max: $cpu, verify: *stays-away}
    kube-undo-release: {<<: [*undo, *pod]}
    kube-undo-deployment: {<<: [*undo, *deployment]}
    # The third follows either of the first two, and is what is verified.
    kube-raise-statefulset-memory: {<<: *memory, verify: null}
    kube-undo-statefulset: {<<: [*undo, *statefulset], verify: null}
    kube-replace-stuck: {<<: [*in, *statefulset], type: kubernetes.replace_stuck, approval: required, verify: *healthy}
    kube-undo-daemonset: {<<: [*undo, *daemonset]}
    kube-restart-deployment: {<<: [*change, *deployment], type: kubernetes.restart}
    kube-restart-daemonset: {<<: [*change, *daemonset], type: kubernetes.restart}
    kube-evict:
      <<: [*in, *pod]
      type: kubernetes.evict
      target: ${{ labels.namespace }}/${{ labels.owner }}
      approval: required
      verify: *healthy
    kube-grow-volume:
      <<: [*change, *claim]
      type: kubernetes.patch
      path: spec.resources.requests.storage
      factor: 1.25
      max: $volume
      verify: {within: 30m, every: 30s}
    kube-raise-replicas:
      <<: [*change, *autoscaler]
      type: kubernetes.patch
      path: spec.maxReplicas
      factor: 1.5
      max: $replicas
      verify: *stays-away
    kube-retry-job: {<<: [*in, *job], type: kubernetes.retry_job, approval: required}
    kube-delete-job:
      <<: *change
      type: kubernetes.delete
      kind: Job
      name: ${{ labels.job_name }}
      verify: {within: 15m, every: 30s}

safety:
  budgets:
    - max: 4
      per: 6h
      scope: target
      actions: &changes
        - kube-raise-memory
        - kube-undo-release
        - kube-raise-statefulset-memory
        - kube-replace-stuck
        - kube-raise-cpu
        - kube-undo-deployment
        - kube-undo-statefulset
        - kube-undo-daemonset
        - kube-restart-deployment
        - kube-restart-daemonset
        - kube-evict
        - kube-grow-volume
        - kube-raise-replicas
        - kube-retry-job
        - kube-delete-job
    - {max: 20, per: 1h, actions: *changes}
    - {max: 1, per: 6h, scope: target, actions: [kube-grow-volume]}
