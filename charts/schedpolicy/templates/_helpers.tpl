{{/* A cluster has one schedpolicy, so names do not depend on the release's. */}}

{{- define "schedpolicy.labels" -}}
app.kubernetes.io/name: schedpolicy
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "schedpolicy.selector" -}}
app.kubernetes.io/name: schedpolicy
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes (list $ name): the metadata of an object in the release's namespace. */}}
{{- define "schedpolicy.metadata" -}}
{{- $ := index . 0 -}}
metadata:
  name: schedpolicy-{{ index . 1 }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "schedpolicy.labels" $ | nindent 4 }}
{{- end }}

{{/* Takes (list $ name): the metadata of a cluster-scoped object. */}}
{{- define "schedpolicy.clusterMetadata" -}}
metadata:
  name: schedpolicy-{{ index . 1 }}
  labels:
    {{- include "schedpolicy.labels" (index . 0) | nindent 4 }}
{{- end }}

{{/* The API server calls mutating webhooks in the order of their configurations' names, and this one must be late. */}}
{{- define "schedpolicy.configuration" -}}
zz-schedpolicy
{{- end }}

{{/* Not empty if the controller should write native defaults, where the cluster serves their API. */}}
{{- define "schedpolicy.nativeDefaults" -}}
{{ if and .Values.webhook.gates (dig "nativeDefaults" true .Values.webhook) }}true{{ end }}
{{- end }}

{{- define "schedpolicy.exempt" -}}
{{ append .Values.exemptNamespaces .Release.Namespace | uniq | sortAlpha | join "," }}
{{- end }}

{{/* The name by which the API server knows the webhook. */}}
{{- define "schedpolicy.host" -}}
{{- if .Values.webhook.url -}}
{{ (urlParse .Values.webhook.url).hostname }}
{{- else -}}
schedpolicy-webhook.{{ .Release.Namespace }}.svc
{{- end -}}
{{- end }}

{{/* The flags of every process that evaluates policies, as a YAML list. */}}
{{- define "schedpolicy.policyArgs" -}}
- --exempt-namespaces={{ include "schedpolicy.exempt" . }}
{{- with .Values.webhook.namespaceSelector }}
- {{ printf "--namespace-selector=%s" (toJson .) | quote }}
{{- end }}
{{- range .Values.platformTolerations }}
- {{ printf "--platform-toleration=%s" (toJson .) | quote }}
{{- end }}
{{- end }}

{{/* Takes (list $ component): its ServiceAccount, bound to the Role and the ClusterRole of the same name. */}}
{{- define "schedpolicy.account" -}}
{{- $ := index . 0 -}}
{{- $name := index . 1 -}}
apiVersion: v1
kind: ServiceAccount
{{ include "schedpolicy.metadata" . }}
{{- range $kind, $metadata := dict "Role" "schedpolicy.metadata" "ClusterRole" "schedpolicy.clusterMetadata" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include $metadata (list $ $name) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: schedpolicy-{{ $name }}}
subjects:
  - {kind: ServiceAccount, name: schedpolicy-{{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}

{{/* The ClusterRole rules with which a process checks who reads its metrics. */}}
{{- define "schedpolicy.reviewRules" -}}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}

{{/* Takes the verbs: the ClusterRole rules for all that the engine reads, in the scheduler and in forecasts. */}}
{{- define "schedpolicy.engineRules" -}}
- {apiGroups: [""], resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods], verbs: [{{ . }}]}
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [{{ . }}]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
  verbs: [{{ . }}]
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [{{ . }}]}
# The workloads whose pods can be a gang, or that can ask for a topology.
- {apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [{{ . }}]}
- {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [{{ . }}]}
- {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [{{ . }}]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [{{ . }}]}
- {apiGroups: [kubeflow.org], resources: [mpijobs, pytorchjobs, tfjobs], verbs: [{{ . }}]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [{{ . }}]}
- {apiGroups: [ray.io], resources: [rayclusters], verbs: [{{ . }}]}
# Policies and PriorityClasses say where a hold may lie.
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [{{ . }}]}
- apiGroups: [schedpolicy.dev]
  resources: [schedulingqueues, schedulingpolicies, namespaceschedulingpolicies, schedulingpolicyexceptions]
  verbs: [{{ . }}]
{{- end }}
