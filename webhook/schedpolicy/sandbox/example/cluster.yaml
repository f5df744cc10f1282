apiVersion: v1
kind: List
items:
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: normal}, value: 100}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
  - {apiVersion: v1, kind: Namespace, metadata: {name: payments, labels: {tier: tenant, priority: high}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: research, labels: {tier: tenant, priority: low}}}
  - {apiVersion: schedpolicy.dev/v1alpha1, kind: SchedulingQueue, metadata: {name: payments}, spec: {}}
  - {apiVersion: schedpolicy.dev/v1alpha1, kind: SchedulingQueue, metadata: {name: research}, spec: {}}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: tenants}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  rules:
    priorityClassNames:
      allowed: [low, normal, $(namespace.labels.priority)]
      default: $(namespace.labels.priority)
    tolerations: {allowed: [{key: nvidia.com/gpu}]}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: gpu-work}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  resourceSelector: {present: [nvidia.com/gpu]}
  rules:
    schedulerNames: {required: [schedpolicy], default: schedpolicy}
    queues: {required: [$(namespace)], default: $(namespace)}
    nodes: {matchLabels: {pool: gpu}}
    tolerations: {default: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}
