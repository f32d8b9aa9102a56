{{/*
The chart has no manifests of its own: it edits those beside it, from which install.yaml is made too.

Takes the root context and a file's path. Gives that file's objects, moved to the release's namespace,
as a JSON array.
*/}}
{{- define "kynomesh.objects" -}}
{{- $root := index . 0 }}
{{- $text := $root.Files.Get (index . 1) }}
{{- $text = replace "namespace: kynomesh-system" (print "namespace: " (quote $root.Release.Namespace)) $text }}
{{- $text = replace ".kynomesh-system.svc" (printf ".%s.svc" $root.Release.Namespace) $text }}
{{- $objects := list }}
{{- range regexSplit "(?m)^---\\r?$" $text -1 }}
{{- $objects = append $objects (fromYaml .) }}
{{- end }}
{{- toJson $objects }}
{{- end }}
