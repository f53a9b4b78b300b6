# docs/helm.md explains these.

image:
  repository: ""  # required: no image is published, so build and push your own
  tag: ""  # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []  # names

# The agentspec: a mapping, or text from --set-file. A change restarts the pods.
agentspec:
# Further files beside it, as name: text.
files: {}

# The pack kube-prometheus, and its RBAC. Listing a namespace turns it on.
pack:
  namespaces: []
  nodes: false  # true lets it cordon and drain nodes, and evict any pod of the cluster
  alertmanager: "http://alertmanager-operated.{{ .Values.monitoringNamespace }}:9093"
  page:
  hosts:
  skip: []
  with: {}  # any other key of the pack

tokens:
  existingSecret: ""  # with the keys admin, alertmanager and prometheus. Default: generated once
  admin: true  # false leaves approving to the people of the access file
access:
  file:  # the access file: a mapping, or text from --set-file
  existingSecret: ""  # or a Secret with the key access.yaml

publicUrl: ""  # default: the Ingress's address, or else that of a port-forward
env: {}  # NAME: text, or NAME: {secretKeyRef: {name: …, key: …}}
envFrom: []
extraVolumes: []
extraVolumeMounts: []

# The volume of the one pod. `helm uninstall` leaves it.
persistence:
  size: 5Gi
  storageClass: ""
  accessMode: ReadWriteOnce
  existingClaim: ""

# Several processes on PostgreSQL, in place of the one pod.
scaled:
  enabled: false
  # DATABASE_URL, PREFECT_API_AUTH_STRING, PREFECT_SERVER_DATABASE_CONNECTION_URL and, if you like, REDIS_URL
  existingSecret: ""
  serveReplicas: 2
  workers: 2
  prefectApiUrl: ""  # a Prefect server of your own. Default: the chart runs one

service:
  type: ClusterIP
  annotations: {}
ingress:
  host: ""  # turns it on
  className: ""
  tlsSecret: ""
  annotations: {}

serviceAccount:
  create: true
  name: ""
  annotations: {}
rbac:
  create: true
  rules: {}  # for your own actions, as NAMESPACE: [rule, …]
  clusterRules: []

# What follows needs prometheus-operator.
monitoringNamespace: monitoring  # where Prometheus and Alertmanager run
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  prometheusAccount: prometheus-k8s  # may then find the pods of this namespace. Empty: no such Role
prometheusRule:
  enabled: false
  labels: {}
alertmanagerConfig:
  namespaces: []  # each gets an AlertmanagerConfig, and a copy of the token `alertmanager`
  labels: {}
# Lets Standwatch through a NetworkPolicy that Alertmanager already has, as in kube-prometheus.
# If Alertmanager has none, leave this off: the first policy of a pod shuts out all that it does not name.
alertmanagerNetworkPolicy: false

resources:  # of each container
  requests: {cpu: 250m, memory: 512Mi}
  limits: {cpu: "2", memory: 1536Mi}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch  # or each start would open the state files to the group
  seccompProfile: {type: RuntimeDefault}
terminationGracePeriodSeconds: 45  # past STANDWATCH_DRAIN
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
fullnameOverride: ""
