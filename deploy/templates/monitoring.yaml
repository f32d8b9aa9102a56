{{- if .Values.monitoring.enabled }}
{{- $labels := merge (dict "app.kubernetes.io/part-of" "kynomesh") .Values.monitoring.labels }}
{{- range list "monitoring/podmonitors.yaml" "monitoring/alerts.yaml" }}
{{- range include "kynomesh.objects" (list $ .) | fromJsonArray }}
{{- $_ := merge .metadata (dict "namespace" $.Release.Namespace "labels" $labels) }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kynomesh-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  kynomesh.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
