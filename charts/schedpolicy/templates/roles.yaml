{{- if .Values.rbac.aggregate }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "schedpolicy.clusterMetadata" (list $ "view") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  # A RoleBinding grants only the namespaced one of these.
  - apiGroups: [schedpolicy.dev]
    resources: [namespaceschedulingpolicies, schedulingpolicies, schedulingpolicyexceptions, schedulingqueues]
    verbs: [get, list, watch]
  # What the controller writes in each namespace, about that namespace.
  - apiGroups: [schedpolicy.dev]
    resources: [schedulingsummaries]
    verbs: [get, list, watch]
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports]
    verbs: [get, list, watch]
  - apiGroups: [openreports.io]
    resources: [reports]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "schedpolicy.clusterMetadata" (list $ "admin") }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [schedpolicy.dev]
    resources: [namespaceschedulingpolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "schedpolicy.clusterMetadata" (list $ "metrics-reader") }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
