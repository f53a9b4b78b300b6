{{- /* prometheus-operator gives an AlertmanagerConfig the alerts and the Secrets of its own namespace only. */}}
{{- range .Values.alertmanagerConfig.namespaces }}
{{- $secret := include "standwatch.tokenSecret" $ }}
{{- if not $.Values.tokens.existingSecret }}
{{- $secret = printf "%s-sender" (include "standwatch.qualifiedName" $) }}
---
apiVersion: v1
kind: Secret
{{ include "standwatch.metadata" (dict "root" $ "namespace" . "suffix" "-sender") }}
data:
  alertmanager: {{ (include "standwatch.tokens" $ | fromYaml).alertmanager }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
{{ include "standwatch.metadata" (dict "root" $ "namespace" . "labels" $.Values.alertmanagerConfig.labels) }}
spec:
  route:
    receiver: standwatch
    matchers: [{name: alertname, matchType: "!~", value: "Watchdog|InfoInhibitor|Standwatch.*"}]
    groupWait: 10s
    groupInterval: 1m
    repeatInterval: 1h
  receivers:
    - name: standwatch
      webhookConfigs:
        - url: {{ include "standwatch.signalsUrl" $ }}
          sendResolved: true
          httpConfig:
            authorization:
              credentials: {name: {{ quote $secret }}, key: alertmanager}
{{- end }}

{{- if .Values.alertmanagerNetworkPolicy }}
{{- /* `lookup` finds nothing under `helm template`, and then this cannot be checked. */}}
{{- if lookup "v1" "ServiceAccount" .Values.monitoringNamespace "default" }}
{{- $others := list }}
{{- range (lookup "networking.k8s.io/v1" "NetworkPolicy" .Values.monitoringNamespace "").items }}
{{- $selector := .spec.podSelector | default dict }}
{{- $covers := or (empty $selector) (contains "alertmanager" (toJson $selector)) }}
{{- if and $covers (has "Ingress" .spec.policyTypes) (ne (dig "labels" "app.kubernetes.io/name" "" .metadata) "standwatch") }}
{{- $others = append $others . }}
{{- end }}
{{- end }}
{{- if not $others }}
{{- fail "no NetworkPolicy covers Alertmanager, so alertmanagerNetworkPolicy is not needed, and would shut Prometheus out. Leave it out, or correct monitoringNamespace" }}
{{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "standwatch.metadata" (dict "root" . "namespace" .Values.monitoringNamespace) }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: alertmanager}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9093, protocol: TCP}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "standwatch.selector" . | nindent 14 }}
{{- end }}
