image:
  # Build the image from the Dockerfile, push it, and name it here.
  repository: schedpolicy
  tag: ""  # default: the chart's appVersion
  digest: ""  # sha256:..., used in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# No policy binds the pods of these namespaces or of the release's own, and they start while the webhook is down.
# List whatever the webhook needs in order to run: networking, DNS, the node autoscaler.
# An entry may end in *, as in kube-*. Whoever can create a namespace with such a name is then exempt.
exemptNamespaces: [kube-system]

# Tolerations that admission plugins such as ExtendedResourceToleration add to pods. No rule judges them.
platformTolerations: []
#  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

logLevel: info

# Laid over the `restricted` Pod Security settings of every pod, and of every container.
podSecurityContext: {runAsUser: 65532, runAsGroup: 65532}  # where the platform assigns the ids, set both to null
securityContext: {}

resourceQuota:
  enabled: true  # it limits nothing; GKE refuses the pods' priority class without it

flowControl:
  enabled: true  # FlowSchemas, which keep the three accounts' requests out of the tenants' queues in the API server

crds:
  install: true  # they are upgraded with the chart, and kept when it is uninstalled

rbac:
  aggregate: true  # `view` may read policies, queues and reports; `admin` may write its namespace's own policies

tls:
  # managed: the controller issues and rotates the certificate.
  # certManager: cert-manager does, from `issuerRef`.
  # secret: you keep tls.crt, tls.key and ca.crt in the Secret, and the controller publishes ca.crt.
  mode: managed
  secretName: schedpolicy-tls
  lifetime: 90d  # with `managed`; each is replaced after two thirds of its life
  caLifetime: 1095d
  issuerRef: {}  # with `certManager`, such as {kind: Issuer, name: schedpolicy-ca}

webhook:
  replicas: 2
  workers: 1  # processes in each replica; each has a cache of its own, so raise the memory with it
  port: 8443
  hostNetwork: false  # for a control plane that cannot reach the pod network; the port must be free on the nodes
  drainSeconds: 5  # how long a replica goes on answering after SIGTERM; its grace period is 25 s longer
  # https://HOST:PORT of a webhook that runs outside the cluster. It replaces the Service; set replicas to 0 with it.
  url: ""
  timeoutSeconds: 10
  # What happens to a pod while no replica answers. Fail refuses it. Ignore admits it, unjudged and without defaults.
  failurePolicy: Fail
  # The API server calls only for pods that a policy may change, deny or remark on. The rest start while no replica
  # answers. A change to a policy then holds once it is Ready. See docs/gates.md.
  gates: false
  # With gates, where the cluster serves MutatingAdmissionPolicy, the API server gives plain pods their defaults, so
  # these need no call either. It does that before other mutating webhooks, and ours would come after them.
  nativeDefaults: true
  # Only the pods of these namespaces reach the webhook, as in {matchLabels: {schedpolicy: pilot}}. Empty selects all.
  namespaceSelector: {}
  templateWarnings: true
  # Of both webhook configurations. Without this one, AKS edits their selectors so that a label exempts a namespace.
  annotations: {admissions.enforcer/disabled: "true"}
  # Refuse a review that comes from a pod outside the exempt namespaces. If the API server's calls arrive through a
  # tunnel or an ingress that runs elsewhere, list its pods in networkPolicy.apiServerPeers, or turn this off.
  refuseTenantPods: true
  # Take reviews only from a caller whose certificate comes from the CA in this ConfigMap.
  clientCA:
    configMap: ""
    key: ca.crt
    names: []  # the common names that it may have; empty for any
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podLabels: {}
  extraArgs: []  # after the chart's flags, so they win
  # Laid over the chart's probes, as in {timeoutSeconds: 10}.
  readinessProbe: {}
  startupProbe: {}
  livenessProbe: {}

controller:
  replicas: 1  # admission does not wait for it; with webhook.gates, a change to a policy does
  # Who breaks which policy. For this the controller may list every namespace's pods and workloads.
  reports:
    enabled: true
    interval: 5m  # after which a namespace is judged again, though no policy has changed
  resources:
    requests: {cpu: 100m, memory: 160Mi}
    limits: {memory: 1Gi}
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podLabels: {}
  extraArgs: []
  readinessProbe: {}
  startupProbe: {}
  livenessProbe: {}

scheduler:
  enabled: true
  replicas: 2  # one leads, and the others stand by
  leaseDurationSeconds: 12  # how long a standby waits for a silent leader
  nodeOrder: auto  # spread takes the least allocated node, pack the most; auto packs GPUs and spreads the rest
  # Let Volcano's controllers create pods, by moving each PodGroup past Pending. Set it once Volcano's scheduler is gone.
  admitVolcanoPodGroups: false
  plugins: []  # entry points of the group schedpolicy.plugins, from packages that you add to the image
  extenders: []  # as in a KubeSchedulerConfiguration
  #  - {urlPrefix: "http://gpu-extender.gpu.svc", filterVerb: filter, nodeCacheCapable: true}
  extenderSecret: ""  # mounted at /etc/schedpolicy/extenders, for the caFile, certFile and keyFile of a tlsConfig
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podLabels: {}
  extraArgs: []
  readinessProbe: {}
  startupProbe: {}
  livenessProbe: {}

networkPolicy:
  enabled: false
  # Where the API server's calls come from. With neither, anyone may reach the webhook.
  apiServerCIDRs: []
  # Each is a namespaceSelector, a podSelector or both. webhook.refuseTenantPods trusts them even without `enabled`.
  apiServerPeers: []
  monitoringNamespace: monitoring

# Both need the Prometheus Operator. Bind the ClusterRole schedpolicy-metrics-reader to Prometheus's account.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap with files/dashboard.json, for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {}  # default: grafana_dashboard: "1"
