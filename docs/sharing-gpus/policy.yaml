apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: gpu-teams}
spec:
  namespaces: [vision, nlp, speech]
  rules:  # for all their pods, so that Ray's head and MPI's launcher are in their workers' gang
    schedulerNames: {required: [schedpolicy], default: schedpolicy}
    queues: {required: [$(namespace)], default: $(namespace)}
    priorityClassNames: {allowed: [normal, urgent], default: normal}
    nodeNames: {allowed: []}
    terminationGracePeriodSeconds: {max: 120}
    podAntiAffinities: {denied: [{type: required, crossNamespace: true}]}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: gpu-pods}
spec:
  namespaces: [vision, nlp, speech]
  resourceSelector: {present: [nvidia.com/gpu]}
  rules:
    nodes: {matchLabels: {pool: gpu}}
    tolerations: {default: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}
    activeDeadlineSeconds: {max: 86400, default: 14400}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: pods-without-gpus}
spec:
  namespaces: [vision, nlp, speech]
  resourceSelector: {absent: [nvidia.com/gpu]}
  rules:
    nodes: {matchExpressions: [{key: pool, operator: NotIn, values: [gpu]}]}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: everyone-else}
spec:
  namespaceSelector: {}
  excludedNamespaces: [vision, nlp, speech]
  rules:
    nodes: {matchExpressions: [{key: pool, operator: NotIn, values: [gpu]}]}
    queues: {denied: [gpus, vision, nlp, speech]}
    nodeNames: {}
