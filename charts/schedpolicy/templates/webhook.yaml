{{- define "schedpolicy.webhookArgs" }}
- serve
- --workers={{ .Values.webhook.workers }}
- --drain={{ dig "drainSeconds" 5 .Values.webhook }}s
- --tls-secret={{ .Values.tls.secretName }}
{{ include "schedpolicy.policyArgs" . }}
{{- if .Values.webhook.gates }}
- --gates
{{- end }}
{{- if not (dig "refuseTenantPods" true .Values.webhook) }}
- --no-peer-check
{{- end }}
{{- range .Values.networkPolicy.apiServerPeers }}
- {{ printf "--api-server-peer=%s" (toJson .) | quote }}
{{- end }}
{{- with .Values.webhook.clientCA }}
{{- if .configMap }}
- --client-ca-file=/etc/schedpolicy/client-ca/{{ .key }}
{{- end }}
{{- range .names }}
{{- $_ := required "webhook.clientCA.names needs webhook.clientCA.configMap" $.Values.webhook.clientCA.configMap }}
- {{ printf "--client-name=%s" . | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- $volumes := dict }}
{{- with .Values.webhook.clientCA.configMap }}
{{- $volumes = dict "client-ca" (dict "configMap" (dict "name" .)) }}
{{- end }}
{{ include "schedpolicy.workload" (dict "root" $ "name" "webhook" "args" (include "schedpolicy.webhookArgs" .) "volumes" $volumes) }}
{{- if not .Values.webhook.url }}
---
apiVersion: v1
kind: Service
{{ include "schedpolicy.metadata" (list $ "webhook") }}
spec:
  selector:
    {{- include "schedpolicy.selector" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.webhook.port }}, targetPort: https}
{{- end }}
---
{{ include "schedpolicy.account" (list $ "webhook") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "schedpolicy.metadata" (list $ "webhook") }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ .Values.tls.secretName | quote }}]
    verbs: [list, watch]
  {{- if .Values.webhook.gates }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [schedpolicy-controller]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "schedpolicy.clusterMetadata" (list $ "webhook") }}
rules:
  - apiGroups: [schedpolicy.dev]
    resources: [schedulingpolicies, namespaceschedulingpolicies, schedulingpolicyexceptions]
    verbs: [list, watch]
  - apiGroups: [schedpolicy.dev]
    resources: [schedulingqueues]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # The taints of the node that a new pod names.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  {{- if dig "refuseTenantPods" true .Values.webhook }}
  # Whether a caller's address is that of a tenant's pod.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  {{- end }}
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: [get, list]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
  {{- if .Values.webhook.templateWarnings }}
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  {{- end }}
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  {{- include "schedpolicy.reviewRules" . | nindent 2 }}
