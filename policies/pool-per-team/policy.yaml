# One policy keeps every team on its own nodes: those whose label `pool` equals the namespace's label `team`.
# A namespace that has no such label is not selected here. If it were, its pods would be denied as a conflict.
# So this keeps teams in, but not other namespaces out: for that, see dedicated-pool. A team's DaemonSet needs the
# nodeSelector of its pool, or its pods for the other nodes stay Pending.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: pool-per-team}
spec:
  namespaceSelector:
    matchExpressions: [{key: team, operator: Exists}]
  rules:
    nodes:
      matchLabels:
        pool: $(namespace.labels.team)
    nodeNames: {allowed: []}  # spec.nodeName would skip the scheduler
