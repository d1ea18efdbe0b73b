{{- $name := include "rollcast.name" . }}
{{- $clusterName := include "rollcast.clusterName" . }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.watchNamespace) }}
apiVersion: v1
kind: ServiceAccount
{{ include "rollcast.metadata" (list . $name dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $clusterName }}
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "rollcast.labels" . | nindent 4 }}
rules:
  # create, patch: starts and suspends a sweep's trials. delete: those, and ttlSecondsAfterFinished.
  - {apiGroups: [rollcast.dev], resources: [trainingjobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [rollcast.dev], resources: [trainingsweeps], verbs: [get, list, watch]}
  - {apiGroups: [rollcast.dev], resources: [trainingjobs/status, trainingsweeps/status], verbs: [update]}
  # patch: stops the sidecars of a pod that is kept for its logs.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [secrets, services, configmaps], verbs: [get, create]}
  # patch, delete: storage.deleteWithJob and storage.ttlSeconds, for the claims that Rollcast created.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [resourcequotas, limitranges], verbs: [list, watch]}
  # list: only its Events say why a node cannot set a pod up.
  - {apiGroups: [""], resources: [events], verbs: [list, create]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list, watch, create, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [update]}
  {{- if .Values.networkPolicy.enabled }}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $clusterName }}
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "rollcast.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "rollcast.metadata" (list . $name dict) }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "rollcast.metadata" (list . $name dict) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- if or (empty .Values.watchNamespace) .Values.rbac.clusterReads }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}:reads
  labels: {{- include "rollcast.labels" . | nindent 4 }}
rules:
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [kueue.x-k8s.io], resources: [resourceflavors, workloadpriorityclasses], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}:reads
  labels: {{- include "rollcast.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ printf "%s:reads" $clusterName | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if and .Values.rbac.aggregate .Values.crd.install }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "get, list, watch, create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}:{{ $role }}
  labels:
    {{- include "rollcast.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [rollcast.dev], resources: [trainingjobs, trainingjobs/scale, trainingsweeps], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}
