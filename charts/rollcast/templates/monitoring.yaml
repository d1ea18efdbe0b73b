{{- $metrics := .Values.metrics }}
{{- if $metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "rollcast.metadata" (list . (include "rollcast.name" .) $metrics.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "rollcast.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ $metrics.serviceMonitor.interval }}}
{{- end }}
{{- if $metrics.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "rollcast.metadata" (list . (printf "%s-jobs" .Release.Name) $metrics.podMonitor.labels) }}
spec:
  namespaceSelector:
    {{- if .Values.watchNamespace }}
    matchNames: [{{ quote .Values.watchNamespace }}]
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/managed-by: rollcast}
  podTargetLabels: [rollcast.dev/job, rollcast.dev/role, rollcast.dev/component]
  podMetricsEndpoints:
    - {port: metrics, interval: {{ $metrics.podMonitor.interval }}}
{{- end }}
{{- if $metrics.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "rollcast.metadata" (list . .Release.Name $metrics.prometheusRule.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "rollcast.metadata" (list . (printf "%s-dashboard" .Release.Name) $metrics.dashboard.labels) }}
data:
  rollcast.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
