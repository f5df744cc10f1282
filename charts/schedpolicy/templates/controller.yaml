{{- define "schedpolicy.controllerArgs" }}
- controller
- --certificates={{ index (dict "managed" "issue" "secret" "publish" "certManager" "off") .Values.tls.mode }}
- --tls-secret={{ .Values.tls.secretName }}
- {{ printf "--host=%s" (include "schedpolicy.host" .) | quote }}
- --webhook-configuration={{ include "schedpolicy.configuration" . }}
- --certificate-lifetime={{ .Values.tls.lifetime }}
- --ca-lifetime={{ .Values.tls.caLifetime }}
{{- if dig "reports" "enabled" true .Values.controller }}
- --report-interval={{ dig "reports" "interval" "5m" .Values.controller }}
{{- else }}
- --no-reports
{{- end }}
{{ include "schedpolicy.policyArgs" . }}
{{- end }}
{{ include "schedpolicy.workload" (dict "root" $ "name" "controller" "args" (include "schedpolicy.controllerArgs" .)) }}
---
{{ include "schedpolicy.account" (list $ "controller") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "schedpolicy.metadata" (list $ "controller") }}
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [schedpolicy-controller]
    verbs: [get, update]
  {{- if ne .Values.tls.mode "certManager" }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ .Values.tls.secretName | quote }}]
    verbs: [get, list, watch{{ if eq .Values.tls.mode "managed" }}, update{{ end }}]
  {{- end }}
  {{- if eq .Values.tls.mode "managed" }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "schedpolicy.clusterMetadata" (list $ "controller") }}
rules:
  - apiGroups: [schedpolicy.dev]
    resources: [schedulingpolicies, namespaceschedulingpolicies, schedulingpolicyexceptions]
    verbs: [list, watch]
  - apiGroups: [schedpolicy.dev]
    resources: [schedulingpolicies/status, namespaceschedulingpolicies/status, schedulingpolicyexceptions/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  {{- if dig "reports" "enabled" true .Values.controller }}
  - {apiGroups: [""], resources: [events, persistentvolumeclaims, pods, replicationcontrollers], verbs: [list]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: [get, list]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
  # The teams' forecasts.
  {{- if .Values.scheduler.enabled }}
  {{- include "schedpolicy.engineRules" "list" | nindent 2 }}
  {{- end }}
  - {apiGroups: [schedpolicy.dev], resources: [schedulingsummaries], verbs: [list]}
  - {apiGroups: [schedpolicy.dev], resources: [schedulingsummaries/status], resourceNames: [schedpolicy], verbs: [patch]}
  {{- range $group, $resource := dict "schedpolicy.dev" "schedulingsummaries" "wgpolicyk8s.io" "policyreports" "openreports.io" "reports" }}
  - {apiGroups: [{{ $group }}], resources: [{{ $resource }}], verbs: [create]}
  - {apiGroups: [{{ $group }}], resources: [{{ $resource }}], resourceNames: [schedpolicy], verbs: [get, update, delete]}
  {{- end }}
  {{- end }}
  {{- $configuration := include "schedpolicy.configuration" . }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch]
  {{- if or .Values.webhook.gates (ne .Values.tls.mode "certManager") }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $configuration }}]
    verbs: [patch]
  {{- end }}
  # The owners of the gates and of the native defaults. Argo CD leaves them behind when those are turned off.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $configuration }}-gates, {{ $configuration }}-gates-spare, {{ $configuration }}-defaults]
    verbs: [delete{{ if .Values.webhook.gates }}, patch{{ end }}]
  {{- if .Values.webhook.gates }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    resourceNames: [{{ $configuration }}-defaults]
    verbs: [get, delete{{ if include "schedpolicy.nativeDefaults" . }}, create, patch{{ end }}]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames:
      {{- range until 32 }}
      - {{ $configuration }}-gates-{{ . }}
      {{- end }}
    verbs: [create, update, patch, delete]
  {{- end }}
  {{- include "schedpolicy.reviewRules" . | nindent 2 }}
