{{- include "rollcast.dropNulls" .Values.operator }}
{{- include "rollcast.dropNulls" .Values.jobDefaults }}
{{- $name := include "rollcast.name" . }}
{{- $operator := .Values.operator }}
apiVersion: apps/v1
kind: Deployment
{{ include "rollcast.metadata" (list . $name dict) }}
spec:
  replicas: {{ $operator.replicas }}
  selector:
    matchLabels: {{- include "rollcast.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml (merge (include "rollcast.labels" . | fromYaml) ($operator.podLabels | default dict)) | nindent 8 }}
      {{- $scrape := ternary (dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080") dict .Values.metrics.annotations }}
      annotations: {{ toJson (merge dict ($operator.podAnnotations | default dict) $scrape) }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- range $field, $value := dict "securityContext" $operator.podSecurityContext "imagePullSecrets" $operator.imagePullSecrets "nodeSelector" $operator.nodeSelector "tolerations" $operator.tolerations "priorityClassName" $operator.priorityClassName "affinity" $operator.affinity }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- if not $operator.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "rollcast.selector" . | nindent 20 }}
      {{- end }}
      containers:
        - name: operator
          image: {{ $operator.image | default (printf "%s/rollcast-operator:%s" .Values.registry .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $operator.imagePullPolicy }}
          env:
            - name: ROLLCAST_OPERATOR_SETTINGS
              value: {{ include "rollcast.settings" . | fromYaml | toJson | replace "$" "$$" | quote }}
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson ($operator.resources | default dict) }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
{{ include "rollcast.metadata" (list . $name dict) }}
spec:
  clusterIP: None
  selector: {{- include "rollcast.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if gt (int $operator.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "rollcast.metadata" (list . $name dict) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "rollcast.selector" . | nindent 6 }}
{{- end }}
