{{- /* No caBundle is rendered: the controller or cert-manager keeps it, so the chart renders the same every time. */}}

{{- define "schedpolicy.configurationMetadata" -}}
metadata:
  name: {{ include "schedpolicy.configuration" . }}
  labels:
    {{- include "schedpolicy.labels" . | nindent 4 }}
  annotations:
    # For `schedpolicy audit` and `explain`, which must judge pods as the webhook does.
    schedpolicy.dev/platform-tolerations: {{ toJson .Values.platformTolerations | quote }}
  {{- range $name, $value := .Values.webhook.annotations }}
    {{ quote $name }}: {{ quote $value }}
  {{- end }}
  {{- if eq .Values.tls.mode "certManager" }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/schedpolicy-webhook
  {{- end }}
{{- end }}

{{- /* Takes (list $ route). */}}
{{- define "schedpolicy.call" -}}
{{- $ := index . 0 -}}
admissionReviewVersions: [v1]
clientConfig:
  {{- if $.Values.webhook.url }}
  url: {{ printf "%s/%s" (trimSuffix "/" $.Values.webhook.url) (index . 1) | quote }}
  {{- else }}
  service:
    name: schedpolicy-webhook
    namespace: {{ $.Release.Namespace | quote }}
    port: {{ $.Values.webhook.port }}
    path: /{{ index . 1 }}
  {{- end }}
{{- end }}

{{- /*
Takes (list $ conditions...): which requests reach a webhook. A selector cannot match a pattern, and a match condition
costs the API server a conversion of every object, so only patterns get one. `explain` and `audit` read its expression.
*/}}
{{- define "schedpolicy.scope" -}}
{{- $ := first . -}}
{{- $names := list -}}
{{- $terms := list -}}
{{- range include "schedpolicy.exempt" $ | splitList "," }}
{{- if hasSuffix "*" . }}
{{- $terms = append $terms (printf "!request.namespace.startsWith(%q)" (trimSuffix "*" .)) }}
{{- else }}
{{- $names = append $names . }}
{{- end }}
{{- end }}
{{- $selector := $.Values.webhook.namespaceSelector | default dict -}}
namespaceSelector:
  {{- with $selector.matchLabels }}
  matchLabels: {{ toJson . }}
  {{- end }}
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ toJson $names }}
    {{- range $selector.matchExpressions }}
    - {{ toJson . }}
    {{- end }}
{{- if or $terms (rest .) }}
matchConditions:
  {{- with $terms }}
  - name: not-exempt
    expression: {{ join " && " . | quote }}
  {{- end }}
  {{- range rest . }}
  {{- include . $ | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}

{{- /*
Status reports, finalizers and other annotations never wait for the webhook. Task groups count as requests. An annotation
that blocks evictions calls when it gets a blocking value, and never when it is removed.
*/}}
{{- define "schedpolicy.podUpdateConditions" -}}
- name: changes-what-policies-read
  expression: >-
    object.metadata.?labels != oldObject.metadata.?labels ||
    object.spec.?tolerations != oldObject.spec.?tolerations ||
    object.spec.?nodeSelector != oldObject.spec.?nodeSelector ||
    object.spec.?affinity != oldObject.spec.?affinity ||
    object.metadata.?annotations[?'yunikorn.apache.org/task-groups'] !=
    oldObject.metadata.?annotations[?'yunikorn.apache.org/task-groups'] ||
    has(object.metadata.annotations) && [
    ['karpenter.sh/do-not-disrupt', '^(true|[+0.a-zµμ]*[1-9][0-9.a-zµμ]*[smh])$'],
    ['karpenter.sh/do-not-evict', '^(true)$'],
    ['cluster-autoscaler.kubernetes.io/safe-to-evict', '^(false|on-completion)$'],
    ['descheduler.alpha.kubernetes.io/prefer-no-eviction', '']
    ].exists(b, b[0] in object.metadata.annotations &&
    object.metadata.annotations[?b[0]] != oldObject.metadata.?annotations[?b[0]] &&
    object.metadata.annotations[b[0]].matches(b[1]))
{{- end }}

{{- /* Takes the name of a PodDisruptionBudget in CEL: whether it could never allow an eviction. */}}
{{- define "schedpolicy.allowsNoEviction" -}}
(string({{ . }}.?spec.?maxUnavailable.orValue('')).matches('^0+%?$') || string({{ . }}.?spec.?minAvailable.orValue('')).matches('^0*100%$'))
{{- end }}

{{- /* Every other budget can be written during an outage. */}}
{{- define "schedpolicy.budgetConditions" -}}
- name: newly-blocks-evictions
  expression: >-
    {{ include "schedpolicy.allowsNoEviction" "object" }} &&
    (oldObject == null || !{{ include "schedpolicy.allowsNoEviction" "oldObject" }})
{{- end }}

{{- define "schedpolicy.podGroupConditions" -}}
- name: names-a-new-class
  expression: >-
    object.?spec.?priorityClassName.orValue('') != '' &&
    (oldObject == null || object.spec.?priorityClassName != oldObject.?spec.?priorityClassName)
{{- end }}

{{- define "schedpolicy.templateConditions" -}}
- name: someone-reads-the-warning
  expression: >-
    !request.userInfo.username.startsWith('system:serviceaccount:kube-system:') &&
    request.userInfo.username != 'system:kube-controller-manager'
- name: changes-the-template
  expression: >-
    request.operation == 'CREATE' || (request.kind.group in ['apps', 'batch'] ?
    object.spec.?template != oldObject.spec.?template || object.spec.?jobTemplate != oldObject.spec.?jobTemplate :
    object.metadata.generation != oldObject.metadata.generation)
{{- end }}

{{- $failurePolicy := .Values.webhook.failurePolicy | default "Fail" }}
{{- if and .Values.webhook.gates (ne $failurePolicy "Fail") }}
{{- fail "webhook.gates needs webhook.failurePolicy: Fail. With Ignore, an outage would admit exactly the pods that the gates hold back" }}
{{- end }}
{{- /* The controller mutes these entries. They have other names with gates on, so that a rollback replaces them. */}}
{{- $ungated := .Values.webhook.gates | default false | ternary "ungated-" "" }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "schedpolicy.configurationMetadata" . }}
  {{- if include "schedpolicy.nativeDefaults" . }}
    schedpolicy.dev/native-defaults: "true"
  {{- end }}
webhooks:
  - name: {{ $ungated }}defaults.schedpolicy.dev
    {{- include "schedpolicy.call" (list $ "mutate") | nindent 4 }}
    {{- include "schedpolicy.scope" (list $) | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    failurePolicy: {{ $failurePolicy }}
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "schedpolicy.configurationMetadata" . }}
webhooks:
  # Apart from updates, as a match condition would cost the API server a conversion of every new pod.
  - name: {{ $ungated }}pods.schedpolicy.dev
    {{- include "schedpolicy.call" (list $ "validate") | nindent 4 }}
    {{- include "schedpolicy.scope" (list $) | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    failurePolicy: {{ $failurePolicy }}
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}

  - name: pod-updates.schedpolicy.dev
    {{- include "schedpolicy.call" (list $ "validate") | nindent 4 }}
    {{- include "schedpolicy.scope" (list $ "schedpolicy.podUpdateConditions") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE], scope: Namespaced}
    failurePolicy: {{ $failurePolicy }}
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}

  # A claim's spec cannot change. On a cluster without this API, the rule matches nothing.
  - name: {{ $ungated }}claims.schedpolicy.dev
    {{- include "schedpolicy.call" (list $ "validate") | nindent 4 }}
    {{- include "schedpolicy.scope" (list $) | nindent 4 }}
    rules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1, v1beta2, v1beta1]
        resources: [resourceclaims, resourceclaimtemplates]
        operations: [CREATE]
        scope: Namespaced
    failurePolicy: {{ $failurePolicy }}
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}

  - name: budgets.schedpolicy.dev
    {{- include "schedpolicy.call" (list $ "validate") | nindent 4 }}
    {{- include "schedpolicy.scope" (list $ "schedpolicy.budgetConditions") | nindent 4 }}
    rules:
      - apiGroups: [policy]
        apiVersions: [v1]
        resources: [poddisruptionbudgets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    failurePolicy: {{ $failurePolicy }}
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}

  # A PodGroup can name a priority class of its own.
  - name: pod-groups.schedpolicy.dev
    {{- include "schedpolicy.call" (list $ "validate") | nindent 4 }}
    {{- include "schedpolicy.scope" (list $ "schedpolicy.podGroupConditions") | nindent 4 }}
    rules:
      - apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.run.ai]
        apiVersions: ["*"]
        resources: [podgroups]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    failurePolicy: {{ $failurePolicy }}
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}

  - name: resources.schedpolicy.dev
    {{- include "schedpolicy.call" (list $ "validate-resources") | nindent 4 }}
    rules:
      - apiGroups: [schedpolicy.dev]
        apiVersions: [v1alpha1]
        resources: [schedulingpolicies, namespaceschedulingpolicies, schedulingpolicyexceptions, schedulingqueues]
        operations: [CREATE, UPDATE]
        scope: "*"
    # Deleting never waits for the webhook, and neither does removing the finalizer that holds a deletion up.
    matchConditions:
      - name: changes-more-than-metadata
        expression: request.operation == 'CREATE' || object.metadata.generation != oldObject.metadata.generation
    failurePolicy: Fail  # always: a policy that was stored unchecked could deny every pod that it binds
    sideEffects: None
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
  {{- if .Values.webhook.templateWarnings }}

  - name: templates.schedpolicy.dev
    {{- include "schedpolicy.call" (list $ "validate-templates") | nindent 4 }}
    {{- include "schedpolicy.scope" (list $ "schedpolicy.templateConditions") | nindent 4 }}
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets, replicasets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE], scope: Namespaced}
      {{- $operators := dict
        "argoproj.io" "rollouts"
        "batch.volcano.sh" "jobs"
        "jobset.x-k8s.io" "jobsets"
        "kubeflow.org" "jaxjobs, mpijobs, mxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs"
        "leaderworkerset.x-k8s.io" "leaderworkersets"
        "ray.io" "rayclusters, rayjobs, rayservices"
      }}
      {{- range $group, $resources := $operators }}
      - {apiGroups: [{{ $group }}], apiVersions: ["*"], resources: [{{ $resources }}], operations: [CREATE, UPDATE], scope: Namespaced}
      {{- end }}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 2
  {{- end }}
