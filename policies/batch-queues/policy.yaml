# Batch namespaces use the bundled scheduler, each in the SchedulingQueue of its own name, on a pool that no other
# scheduler fills. Taint that pool, so that other pods stay off it.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: batch-queues}
spec:
  namespaceSelector: {matchLabels: {tier: batch}}
  rules:
    schedulerNames: {required: [schedpolicy], default: schedpolicy}
    queues:
      required: [$(namespace)]
      default: $(namespace)
    nodes: {matchLabels: {pool: batch}}
    tolerations:
      default: [{key: batch, operator: Exists, effect: NoSchedule}]
