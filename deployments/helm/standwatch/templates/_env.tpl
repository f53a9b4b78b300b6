{{/* The environment of `serve` or `worker`. Takes `root` and `role`. */}}
{{- define "standwatch.env" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
- {name: STANDWATCH_PUBLIC_URL, value: {{ include "standwatch.publicUrl" $root | quote }}}
{{- if eq .role "serve" }}
{{- $entries := list }}
{{- range $name, $role := include "standwatch.roles" $root | fromYaml }}
{{- /* A `command` action inherits no variable that is named like this. */}}
{{- $variable := printf "STANDWATCH_%s_TOKEN" (upper $name) }}
{{- $entries = append $entries (printf "%s:%s:$(%s)" $name $role $variable) }}
- name: {{ $variable }}
  valueFrom: {secretKeyRef: {name: {{ include "standwatch.tokenSecret" $root | quote }}, key: {{ $name }}}}
{{- end }}
- {name: STANDWATCH_TOKENS, value: {{ join "," $entries | quote }}}
{{- if or $values.access.file $values.access.existingSecret }}
- {name: STANDWATCH_ACCESS, value: /access/access.yaml}
{{- end }}
{{- else }}
- {name: STANDWATCH_METRICS_HOST, value: 0.0.0.0}
- {name: STANDWATCH_METRICS_PORT, value: "9020"}
{{- end }}
{{- with $values.scaled }}
{{- if not .enabled }}
{{- /* A drain leaves the only pod. Of several, another takes the drain over. */}}
- name: STANDWATCH_POD_UID
  valueFrom: {fieldRef: {fieldPath: metadata.uid}}
{{- else }}
{{- range $key, $optional := dict "DATABASE_URL" false "REDIS_URL" true "PREFECT_API_AUTH_STRING" (not (empty .prefectApiUrl)) }}
- name: {{ $key }}
  valueFrom: {secretKeyRef: {name: {{ quote $values.scaled.existingSecret }}, key: {{ $key }}, optional: {{ $optional }}}}
{{- end }}
- name: PREFECT_API_URL
  value: {{ .prefectApiUrl | default (printf "http://%s-prefect:4200/api" (include "standwatch.name" $root)) | quote }}
{{- if not (or .prefectApiUrl (hasKey $values.env "PREFECT_UI_URL")) }}
- {name: PREFECT_UI_URL, value: "http://127.0.0.1:4200"}
{{- end }}
{{- end }}
{{- end }}
{{- range $name, $value := $values.env }}
- name: {{ quote $name }}
  {{- if kindIs "map" $value }}
  valueFrom: {{ toJson $value }}
  {{- else }}
  {{- /* `quote` would write a large number as 1e+06. */}}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
  {{- end }}
{{- end }}
{{- end -}}

{{- define "standwatch.prefectEnv" -}}
{{- $secret := quote .Values.scaled.existingSecret -}}
- name: PREFECT_SERVER_DATABASE_CONNECTION_URL
  valueFrom: {secretKeyRef: {name: {{ $secret }}, key: PREFECT_SERVER_DATABASE_CONNECTION_URL}}
- name: PREFECT_SERVER_API_AUTH_STRING
  valueFrom: {secretKeyRef: {name: {{ $secret }}, key: PREFECT_API_AUTH_STRING}}
- {name: PREFECT_SERVER_ANALYTICS_ENABLED, value: "false"}
- {name: PREFECT_SERVER_UI_API_URL, value: /api}
- {name: PREFECT_SERVER_UI_STATIC_DIRECTORY, value: /data/ui}
- {name: PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED, value: "events,flow_runs"}
- {name: PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD, value: P3D}
- {name: PREFECT_SERVER_EVENTS_RETENTION_PERIOD, value: P3D}
{{- end -}}
