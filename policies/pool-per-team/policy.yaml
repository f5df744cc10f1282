# One policy keeps every team on its own nodes: those whose label `pool` equals the namespace's label `team`.
# A namespace that has no such label is not selected here. If it were, its pods would be denied as a conflict.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: pool-per-team}
spec:
  namespaceSelector:
    matchExpressions: [{key: team, operator: Exists}]
  excludeDaemonSets: true  # their pods for the other pools would stay Pending
  rules:
    nodes:
      matchLabels:
        pool: $(namespace.labels.team)
    nodeNames: {allowed: []}  # spec.nodeName would skip the scheduler
