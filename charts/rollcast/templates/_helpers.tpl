{{- define "rollcast.name" -}}
{{ .Release.Name }}-operator
{{- end }}

{{/* For objects outside any namespace, which two releases of one name must not share. */}}
{{- define "rollcast.clusterName" -}}
rollcast:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{- define "rollcast.selector" -}}
app.kubernetes.io/name: rollcast-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rollcast.labels" -}}
{{ include "rollcast.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Called with (list $ NAME MORE-LABELS). */}}
{{- define "rollcast.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- toYaml (merge (include "rollcast.labels" $root | fromYaml) (index . 2 | default dict)) | nindent 4 }}
{{- end }}

{{/* Removes the nulls from a mapping, in place. Helm does so itself, except with --reuse-values. */}}
{{- define "rollcast.dropNulls" -}}
{{- range $key, $value := . }}
{{- if kindIs "invalid" $value }}{{ $_ := unset $ $key }}
{{- else if kindIs "map" $value }}{{ include "rollcast.dropNulls" $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* What operator/rollcast_operator/settings.py reads. */}}
{{- define "rollcast.settings" -}}
{{- $defaults := deepCopy .Values.jobDefaults }}
{{- $_ := set $defaults "image" ($defaults.image | default (printf "%s/rollcast-runtime:%s" .Values.registry .Chart.AppVersion)) }}
{{- if not $defaults.storage.storageClassName }}{{ $_ := unset $defaults.storage "storageClassName" }}{{ end -}}
watchNamespace: {{ .Values.watchNamespace | quote }}
lease:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ include "rollcast.name" . }}
  seconds: {{ .Values.operator.leaseSeconds }}
jobDefaults: {{ toJson $defaults }}
networkPolicy:
  enabled: {{ .Values.networkPolicy.enabled }}
  prometheus: {{ toJson (.Values.networkPolicy.prometheus | default list) }}
  operator:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
      podSelector:
        matchLabels: {{ include "rollcast.selector" . | fromYaml | toJson }}
scrapeAnnotations: {{ .Values.metrics.annotations }}
progressSeconds: {{ .Values.operator.progressSeconds }}
holdSeconds: {{ .Values.operator.holdSeconds | default 20 }}
resyncSeconds: {{ .Values.operator.resyncSeconds }}
watchTimeoutSeconds: {{ .Values.operator.watchTimeoutSeconds }}
{{- end }}
