{{- range include "kynomesh.objects" (list . "base/rbac.yaml") | fromJsonArray }}
{{- if and $.Values.namespaced (eq .metadata.name "kynomesh-controller") }}
{{- $_ := set . "kind" (trimPrefix "Cluster" .kind) }}
{{- $_ := set .metadata "namespace" $.Release.Namespace }}
{{- with .roleRef }}{{ $_ := set . "kind" "Role" }}{{ end }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
