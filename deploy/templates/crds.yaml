{{- /* They are templates, so that an upgrade updates them. Deleting one would delete every user's sets. */}}
{{- range include "kynomesh.objects" (list . "base/crds.yaml") | fromJsonArray }}
{{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml . }}
{{- end }}
