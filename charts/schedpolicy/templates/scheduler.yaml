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
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  # It deletes a pod only to reclaim a guarantee under `sharing: quota`, where a borrower's disruption budget must not
  # hold the room for ever. Every other victim is evicted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices], verbs: [list, watch]}
  # It creates the claim of a pod whose extended resource a DeviceClass serves.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, watch, create, patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
  # From Kubernetes 1.36, a change to a claim's allocation or reservedFor needs this as well.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [patch, update]}
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  {{- if .Values.scheduler.admitVolcanoPodGroups }}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, podgroups/status], verbs: [patch]}
  {{- end }}
  # The workloads whose pods can be a gang.
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [kubeflow.org], resources: [mpijobs, pytorchjobs, tfjobs], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [list, watch]}
  # Policies and PriorityClasses say where a hold may lie.
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - apiGroups: [schedpolicy.dev]
    resources: [schedulingqueues, schedulingpolicies, namespaceschedulingpolicies, schedulingpolicyexceptions]
    verbs: [list, watch]
  - apiGroups: [schedpolicy.dev]
    resources: [schedulingqueues/status]
    verbs: [patch]
  {{- include "schedpolicy.reviewRules" . | nindent 2 }}
{{- end }}
