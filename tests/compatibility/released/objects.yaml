apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: steady}
spec:
  namespaceSelector:
    matchLabels: {plan: flexible}
  bindingMode: any
  precedence: 10
  rules:
    priorityClassNames:
      required: [normal]
      default: normal
    nodes:
      matchLabels: {capacity-type: on-demand}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: cheap}
spec:
  namespaceSelector:
    matchLabels: {plan: flexible}
  bindingMode: any
  rules:
    priorityClassNames:
      required: [low]
      default: low
    nodes:
      matchLabels: {capacity-type: spot}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: batch-queues}
spec:
  namespaceSelector:
    matchLabels: {tier: batch}
  rules:
    schedulerNames:
      required: [schedpolicy]
      default: schedpolicy
    queues:
      required: [$(namespace)]
      default: $(namespace)
    nodes:
      matchLabels: {pool: batch}
    tolerations:
      default:
      - {key: batch, operator: Exists, effect: NoSchedule}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: gpu-pods}
spec:
  namespaceSelector:
    matchLabels: {tier: tenant}
  resourceSelector:
    present: [nvidia.com/gpu]
  rules:
    tolerations:
      default:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: pods-without-gpus}
spec:
  namespaceSelector:
    matchLabels: {tier: tenant}
  resourceSelector:
    absent: [nvidia.com/gpu]
  rules:
    tolerations:
      denied:
      - {key: nvidia.com/gpu}
    nodes:
      matchExpressions:
      - {key: accelerator, operator: DoesNotExist}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: no-hogging}
spec:
  namespaceSelector:
    matchLabels: {tier: tenant}
  rules:
    podAntiAffinities:
      allowed:
      - {type: preferred}
      - {type: required, topologyKey: kubernetes.io/hostname, crossNamespace: false}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: off-the-control-plane}
spec:
  namespaceSelector:
    matchLabels: {tier: tenant}
  rules:
    tolerations:
      denied:
      - {key: node-role.kubernetes.io/*}
    nodes:
      matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: pool-per-team}
spec:
  namespaceSelector:
    matchExpressions:
    - {key: team, operator: Exists}
  excludeDaemonSets: true
  rules:
    nodes:
      matchLabels: {pool: $(namespace.labels.team)}
    nodeNames:
      allowed: []
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: priority-classes}
spec:
  namespaceSelector:
    matchLabels: {tier: tenant}
  rules:
    priorityClassNames:
      allowed: [low, normal]
      default: normal
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: spot-opt-in}
spec:
  namespaceSelector:
    matchLabels: {tier: tenant}
  podSelector:
    matchLabels: {interruptible: 'true'}
  rules:
    tolerations:
      default:
      - {key: spot, operator: Exists, effect: NoSchedule}
    nodeAffinities:
      default:
      - weight: 100
        preference:
          matchExpressions:
          - key: capacity-type
            operator: In
            values: [spot]
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: spot-off}
spec:
  namespaceSelector:
    matchLabels: {tier: tenant}
  podSelector:
    matchExpressions:
    - key: interruptible
      operator: NotIn
      values: ['true']
  rules:
    tolerations:
      denied:
      - {key: spot}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: NamespaceSchedulingPolicy
metadata: {name: batch-runs-low, namespace: ledger}
spec:
  podSelector:
    matchLabels: {workload: batch}
  rules:
    priorityClassNames: {default: low}
    priority: {max: 10}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: priority-ceiling}
spec:
  namespaceSelector:
    matchLabels: {tier: tenant}
  enforcement: warn
  rules:
    priority: {max: 100}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: zone-spread}
spec:
  namespaceSelector:
    matchLabels: {tier: tenant}
  rules:
    topologySpread:
      default:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: {}
        matchLabelKeys: [app, app.kubernetes.io/name]
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: platform}
spec:
  priority: {offset: 50}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: tenants}
spec:
  priority: {offset: 100, fence: true}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: shop}
spec:
  parent: tenants
  priority: {offset: 200}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: data}
spec:
  parent: tenants
  resources:
    max: {cpu: '3'}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: queues}
spec:
  namespaces: [platform, shop, data]
  rules:
    schedulerNames: {default: schedpolicy}
    queues: {default: $(namespace)}
    priorityClassNames: {default: normal}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: sandboxed}
spec:
  namespaces: [students-*]
  message: Ask the platform team.
  rules:
    runtimeClassNames: {required: [gvisor]}
    deviceClasses: {allowed: [small-*]}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicyException
metadata: {name: thesis}
spec:
  policy: sandboxed
  namespaces: [students-a]
  podSelector: {matchLabels: {app: thesis}}
  lifted: [runtimeClassNames]
  rules:
    priority: {max: 10}
  expires: "2100-01-01T00:00:00Z"
  reason: It needs the host's driver.
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: shared}
spec: {sharing: quota, weight: 2, gangs: auto, minRuntime: 10m, reserveAfter: 5m}
