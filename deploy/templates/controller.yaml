{{- $config := deepCopy .Values.config }}
{{- if .Values.certManager }}
{{- $_ := merge $config (fromYaml "{internalCertManagement: {enable: false}, webhook: {certDir: /etc/webhook}}") }}
{{- end }}

{{- range include "kynomesh.objects" (list . "base/controller.yaml") | fromJsonArray }}

{{- if and (eq .kind "ConfigMap") $config }}
{{- $_ := set .data "config.yaml" (mergeOverwrite (fromYaml (get .data "config.yaml")) $config | toYaml) }}
{{- end }}

{{- if eq .kind "Deployment" }}
{{- $pod := .spec.template.spec }}
{{- $container := first $pod.containers }}
{{- $_ := set .spec "replicas" $.Values.replicas }}
{{- $_ := set $container "image" $.Values.image }}
{{- $_ := set $container "resources" $.Values.resources }}
{{- with $.Values.imagePullPolicy }}{{ $_ := set $container "imagePullPolicy" . }}{{ end }}
{{- with $.Values.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end }}
{{- if $config }}
{{- /* The controller reads its configuration only at the start. */}}
{{- $_ := set .spec.template.metadata "annotations" (dict "checksum/config" (toJson $config | sha256sum)) }}
{{- end }}
{{- if $.Values.namespaced }}
{{- $_ := set $container "args" (append $container.args "--namespaced") }}
{{- end }}
{{- if $.Values.certManager }}
{{- $_ := set $pod "volumes" (append $pod.volumes (fromYaml "{name: webhook, secret: {secretName: kynomesh-webhook-tls}}")) }}
{{- $_ := set $container "volumeMounts" (append $container.volumeMounts (dict "name" "webhook" "mountPath" "/etc/webhook")) }}
{{- end }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
