{{- /* Here and not in crds/, which Helm never upgrades. Each is annotated so that uninstalling keeps it. */}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/crds.yaml" }}
{{- end }}
