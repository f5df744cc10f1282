{{- define "schedpolicy.probes" -}}
readinessProbe:
  httpGet: {path: /readyz, port: https, scheme: HTTPS}
  periodSeconds: 2
  timeoutSeconds: 3
  failureThreshold: 2
# Liveness starts once the process has answered, so waiting for the API server gets no one restarted soon.
startupProbe:
  httpGet: {path: /healthz, port: https, scheme: HTTPS}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 300
livenessProbe:
  httpGet: {path: /healthz, port: https, scheme: HTTPS}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/*
A component's Deployment and disruption budget. Takes a dict of:
  root     $
  name     the component, and its key in the values
  args     the command and its flags, as a YAML list
  volumes  optional: volume sources by name, each mounted at /etc/schedpolicy/NAME
A value that an earlier release lacked needs its default here too, as `helm upgrade --reuse-values` ignores values.yaml.
*/}}
{{- define "schedpolicy.workload" -}}
{{- $ := .root -}}
{{- $values := index $.Values .name -}}
{{- $port := $values.port | default 8443 -}}
apiVersion: apps/v1
kind: Deployment
{{ include "schedpolicy.metadata" (list $ .name) }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    {{- if and $values.hostNetwork (gt (int $values.replicas) 1) }}
    # A new replica may need the port on an old one's node.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "schedpolicy.selector" .name | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "schedpolicy.selector" .name | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: schedpolicy-{{ .name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add 25 (dig "drainSeconds" 5 $values) }}
      {{- if $values.hostNetwork }}
      hostNetwork: true  # the default dnsPolicy then uses the node's resolver, so no cluster DNS is needed
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- $selector := include "schedpolicy.selector" .name | fromYaml | toJson }}
        {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $otherwise }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {{ $selector }}}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ mergeOverwrite $restricted ($.Values.podSecurityContext | default dict) | toJson }}
      containers:
        - name: {{ .name }}
          {{- with $.Values.image }}
          image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          command: [schedpolicy]
          args:
            {{- .args | trim | nindent 12 }}
            - --listen=:{{ $port }}
            - --log-level={{ $.Values.logLevel }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $port }}}
          {{- range $name, $probe := include "schedpolicy.probes" . | fromYaml }}
          {{ $name }}: {{ mergeOverwrite $probe (index $values $name | default dict) | toJson }}
          {{- end }}
          resources: {{ toJson $values.resources }}
          {{- $confined := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          securityContext: {{ mergeOverwrite $confined ($.Values.securityContext | default dict) | toJson }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $name, $_ := .volumes }}
            - {name: {{ $name }}, mountPath: /etc/schedpolicy/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
        {{- range $name, $source := .volumes }}
        - {{ merge (dict "name" $name) $source | toJson }}
        {{- end }}
{{- if gt (int $values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "schedpolicy.metadata" (list $ .name) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "schedpolicy.selector" .name | nindent 6 }}
{{- end }}
{{- end }}
