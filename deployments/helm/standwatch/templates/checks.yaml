{{- /* Refuses values that cannot work together. values.schema.json checks each one alone. */ -}}
{{- with .Values }}

{{- if not .image.repository }}
{{- fail "set image.repository. No image is published: build the Dockerfile and push it to a registry of yours" }}
{{- end }}

{{- if and (not .pack.namespaces) (or .pack.nodes .pack.page .pack.hosts .pack.skip .pack.with) }}
{{- fail "the pack is off until pack.namespaces lists a namespace, so its other values would do nothing" }}
{{- end }}
{{- range $key, $_ := pick .pack.with "namespaces" "nodes" "alertmanager" "page" "hosts" }}
{{- fail (printf "write pack.with.%s as pack.%s" $key $key) }}
{{- end }}
{{- range include "standwatch.uses" $ | fromJsonArray }}
{{- if and $.Values.pack.namespaces (kindIs "map" .) (eq (toString .pack) "kube-prometheus") }}
{{- fail "pack.namespaces adds the pack kube-prometheus, and agentspec uses it too. Take it out of agentspec" }}
{{- end }}
{{- end }}
{{- range $name, $_ := pick .files "agentspec.yaml" "own.yaml" }}
{{- fail (printf "files cannot hold %s, which the chart writes. Give the spec as agentspec" $name) }}
{{- end }}

{{- if and .access.file .access.existingSecret }}
{{- fail "give access.file or access.existingSecret, not both" }}
{{- end }}
{{- if not (or .tokens.admin .access.file .access.existingSecret) }}
{{- fail "with tokens.admin false nobody could approve. Give access.file or access.existingSecret" }}
{{- end }}

{{- $settings := dict "STANDWATCH_TOKENS" "tokens or access" "STANDWATCH_ACCESS" "access" "STANDWATCH_PUBLIC_URL" "publicUrl" "STANDWATCH_HOME" "persistence" }}
{{- if .scaled.enabled }}
{{- $_ := set $settings "PREFECT_API_URL" "scaled.prefectApiUrl" }}
{{- range list "DATABASE_URL" "REDIS_URL" "PREFECT_API_AUTH_STRING" }}
{{- $_ := set $settings . "scaled.existingSecret" }}
{{- end }}
{{- range list "STANDWATCH_METRICS_HOST" "STANDWATCH_METRICS_PORT" }}
{{- $_ := set $settings . "serviceMonitor" }}
{{- end }}
{{- else }}
{{- $_ := set $settings "STANDWATCH_POD_UID" "the one that it sets" }}
{{- end }}
{{- range $name, $instead := $settings }}
{{- if hasKey $.Values.env $name }}
{{- fail (printf "env cannot hold %s, which the chart decides. Use %s" $name $instead) }}
{{- end }}
{{- end }}

{{- if and .scaled.enabled (not .scaled.existingSecret) }}
{{- fail "the scaled form needs PostgreSQL. Set scaled.existingSecret to a Secret that holds DATABASE_URL" }}
{{- end }}
{{- if and .scaled.enabled .persistence.existingClaim }}
{{- fail "the scaled form keeps its state in PostgreSQL, and would not use persistence.existingClaim" }}
{{- end }}
{{- if and (not .scaled.enabled) (or .scaled.existingSecret .scaled.prefectApiUrl (ne (int .scaled.serveReplicas) 2) (ne (int .scaled.workers) 2)) }}
{{- fail "the values under scaled need scaled.enabled. Without it there is one pod, since SQLite cannot be shared" }}
{{- end }}

{{- if and (not .ingress.host) (or .ingress.className .ingress.tlsSecret .ingress.annotations) }}
{{- fail "there is no Ingress until ingress.host is set" }}
{{- end }}
{{- if not (or .serviceAccount.create .serviceAccount.name) }}
{{- fail "with serviceAccount.create false, set serviceAccount.name" }}
{{- end }}
{{- if and (not .rbac.create) (or .rbac.rules .rbac.clusterRules) }}
{{- fail "rbac.rules and rbac.clusterRules need rbac.create" }}
{{- end }}
{{- if and .prometheusRule.enabled (not .serviceMonitor.enabled) }}
{{- fail "prometheusRule.enabled needs serviceMonitor.enabled, or StandwatchDown would always fire" }}
{{- end }}

{{- /* Helm would fail half way, and keep the name of the failed release. A parent chart may make the namespace itself. */}}
{{- $needed := .alertmanagerConfig.namespaces }}
{{- if .rbac.create }}{{ $needed = concat $needed .pack.namespaces (keys .rbac.rules) }}{{ end }}
{{- if .alertmanagerNetworkPolicy }}{{ $needed = append $needed .monitoringNamespace }}{{ end }}
{{- range without $needed $.Release.Namespace }}
{{- /* Under `helm template`, `lookup` finds nothing at all. */}}
{{- if and $.Chart.IsRoot (not (lookup "v1" "Namespace" "" .)) (lookup "v1" "Namespace" "" "default") }}
{{- fail (printf "the cluster has no namespace %s. Create it, or correct %s" . (ternary "monitoringNamespace" "its name" (eq . $.Values.monitoringNamespace))) }}
{{- end }}
{{- end }}

{{- end }}
