{{/* The files of /agent, as a mapping from name to text. */}}
{{- define "standwatch.files" -}}
{{- $files := deepCopy .Values.files -}}
{{- $own := .Values.agentspec | default dict -}}
{{- $pack := include "standwatch.pack" . | fromYaml -}}
{{- if not (kindIs "string" $own) -}}
  {{- $spec := deepCopy $own -}}
  {{- $_ := set $spec "agent" (merge ($spec.agent | default dict) (dict "name" "cluster")) -}}
  {{- if $pack -}}
    {{- $_ := set $spec "use" (prepend (include "standwatch.uses" . | fromJsonArray) $pack) -}}
  {{- end -}}
  {{- $_ := set $files "agentspec.yaml" (toYaml $spec) -}}
{{- else if $pack -}}
  {{/* Text is not parsed and written again, which would lose its comments and line numbers, and read `no` as false. */}}
  {{- $_ := set $files "own.yaml" $own -}}
  {{- $_ := set $files "agentspec.yaml" (dict "use" (list $pack (dict "file" "own.yaml")) | toYaml) -}}
{{- else -}}
  {{- $_ := set $files "agentspec.yaml" $own -}}
{{- end -}}
{{- toJson $files -}}
{{- end -}}

{{/* The agentspec's own `use`, as a list. */}}
{{- define "standwatch.uses" -}}
{{- $own := .Values.agentspec | default dict -}}
{{- if kindIs "string" $own }}{{ $own = fromYaml $own }}{{ end -}}
{{- $use := $own.use | default list -}}
{{- ternary $use (list $use) (kindIs "slice" $use) | toJson -}}
{{- end -}}

{{/* The pack's entry of `use`. `nodes` is always written, so that the spec and the RBAC cannot differ. */}}
{{- define "standwatch.pack" -}}
{{- with .Values.pack -}}
{{- if .namespaces -}}
  {{- $with := deepCopy .with -}}
  {{- range $key, $value := pick . "namespaces" "page" "hosts" -}}
    {{- if $value }}{{ $_ := set $with $key $value }}{{ end -}}
  {{- end -}}
  {{- with .alertmanager }}{{ $_ := set $with "alertmanager" (tpl . $) }}{{ end -}}
  {{- $entry := dict "pack" "kube-prometheus" "with" (set $with "nodes" .nodes) -}}
  {{- if .skip }}{{ $_ := set $entry "skip" .skip }}{{ end -}}
  {{- toYaml $entry -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "standwatch.accessFile" -}}
{{- with .Values.access.file }}{{ ternary . (toYaml .) (kindIs "string" .) }}{{ end -}}
{{- end -}}

{{/* The role of each token, by its key in the Secret. That is also its name in the audit trail. */}}
{{- define "standwatch.roles" -}}
{{- if .Values.tokens.admin }}
admin: approver
{{- end }}
alertmanager: sender
prometheus: viewer
{{- end -}}

{{/* The generated tokens, in Base64: those of the Secret in the cluster, or else new ones.
They are kept in .Values, so that every template of one rendering gets the same. */}}
{{- define "standwatch.tokens" -}}
{{- if not (hasKey .Values "generatedTokens") -}}
  {{- $stored := (lookup "v1" "Secret" .Release.Namespace (include "standwatch.tokenSecret" .)).data | default dict -}}
  {{- $tokens := dict -}}
  {{- range $name, $_ := include "standwatch.roles" . | fromYaml -}}
    {{- $_ := set $tokens $name (get $stored $name | default (randAlphaNum 40 | b64enc)) -}}
  {{- end -}}
  {{- $_ := set .Values "generatedTokens" $tokens -}}
{{- end -}}
{{- toYaml .Values.generatedTokens -}}
{{- end -}}
