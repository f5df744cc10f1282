# A team's own policy, which needs no cluster-wide rights. Its default outranks the administrator's, and it can
# narrow what they allow, but never widen it.
apiVersion: schedpolicy.dev/v1alpha1
kind: NamespaceSchedulingPolicy
metadata: {name: batch-runs-low, namespace: ledger}
spec:
  podSelector: {matchLabels: {workload: batch}}
  rules:
    priorityClassNames: {default: low}
    priority: {max: 10}
