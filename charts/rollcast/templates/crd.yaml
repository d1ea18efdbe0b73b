{{- /* A template, because Helm never upgrades what is in crds/. */}}
{{- if .Values.crd.install }}
{{ .Files.Get "files/crd.yaml" }}
---
{{ .Files.Get "files/sweep-crd.yaml" }}
{{- end }}
