{{- define "schedpolicy.schedulerArgs" }}
- scheduler
- --node-order={{ .Values.scheduler.nodeOrder }}
- --exempt-namespaces={{ include "schedpolicy.exempt" . }}
- --lease-duration={{ .Values.scheduler.leaseDurationSeconds | default 12 }}s
{{- if .Values.scheduler.admitVolcanoPodGroups }}
- --admit-volcano-pod-groups
{{- end }}
{{- range .Values.scheduler.plugins }}
- {{ printf "--plugin=%s" . | quote }}
{{- end }}
{{- if .Values.scheduler.extenders }}
- --config=/etc/schedpolicy/config/scheduler.yaml
{{- end }}
{{- end }}
{{- if .Values.scheduler.enabled }}
{{- $volumes := dict }}
{{- with .Values.scheduler.extenderSecret }}
{{- $_ := set $volumes "extenders" (dict "secret" (dict "secretName" .)) }}
{{- end }}
{{- with .Values.scheduler.extenders }}
{{- /* The file is read once. Named after its content, a change to it replaces the pods. */}}
{{- $name := printf "scheduler-%s" (toJson . | sha256sum | trunc 10) }}
{{- $_ := set $volumes "config" (dict "configMap" (dict "name" (printf "schedpolicy-%s" $name))) }}
apiVersion: v1
kind: ConfigMap
{{ include "schedpolicy.metadata" (list $ $name) }}
immutable: true
data:
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    extenders:
      {{- toYaml . | nindent 6 }}
---
{{- end }}
{{ include "schedpolicy.workload" (dict "root" $ "name" "scheduler" "args" (include "schedpolicy.schedulerArgs" .) "volumes" $volumes) }}
---
{{ include "schedpolicy.account" (list $ "scheduler") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "schedpolicy.metadata" (list $ "scheduler") }}
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [schedpolicy-scheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "schedpolicy.clusterMetadata" (list $ "scheduler") }}
rules:
  {{- include "schedpolicy.engineRules" "list, watch" | nindent 2 }}
  # It deletes a pod only to reclaim a guarantee, where a borrower's disruption budget must not hold the room for ever.
  # Every other victim is evicted.
  - {apiGroups: [""], resources: [pods], verbs: [get, delete]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status, persistentvolumes, persistentvolumeclaims], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # An Event on a victim's workload needs its uid, which the pod does not tell.
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [list]}
  # It creates the claim of a pod whose extended resource a DeviceClass serves.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
  # From Kubernetes 1.36, a change to a claim's allocation or reservedFor needs this as well.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [patch, update]}
  {{- if .Values.scheduler.admitVolcanoPodGroups }}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, podgroups/status], verbs: [patch]}
  {{- end }}
  - {apiGroups: [schedpolicy.dev], resources: [schedulingqueues/status], verbs: [patch]}
  {{- include "schedpolicy.reviewRules" . | nindent 2 }}
{{- end }}
