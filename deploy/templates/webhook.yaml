{{- range include "kynomesh.objects" (list . "base/webhook.yaml") | fromJsonArray }}
{{- if and .webhooks $.Values.namespaced }}
{{- $_ := set (first .webhooks) "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" $.Release.Namespace)) }}
{{- end }}
{{- if and .webhooks $.Values.certManager }}
{{- $_ := set .metadata "annotations" (dict "cert-manager.io/inject-ca-from" (print $.Release.Namespace "/kynomesh-webhook")) }}
{{- end }}
---
{{ toYaml . }}
{{- end }}

{{- if .Values.certManager }}
{{- range include "kynomesh.objects" (list . "cert-manager/certificate.yaml") | fromJsonArray }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
