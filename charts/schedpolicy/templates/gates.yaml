{{- /*
Empty configurations that own what the controller writes, so that Kubernetes removes that once Helm removes them. The
gates have two owners, because the chart's entries stay muted if someone deletes one.
*/}}
{{- if .Values.webhook.gates }}
{{- range $kind := list "Mutating" "Validating" }}
{{- $owners := list "gates" "gates-spare" }}
{{- if and (eq $kind "Mutating") (include "schedpolicy.nativeDefaults" $) }}
{{- $owners = append $owners "defaults" }}
{{- end }}
{{- range $owners }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: {{ include "schedpolicy.configuration" $ }}-{{ . }}
  labels:
    {{- include "schedpolicy.labels" $ | nindent 4 }}
  annotations:
    # The gates must outlast the muted entries. Helm deletes last by itself.
    argocd.argoproj.io/sync-options: PruneLast=true
    {{- if eq . "gates" }}
    schedpolicy.dev/gate-annotations: {{ $.Values.webhook.annotations | default dict | toJson | quote }}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
