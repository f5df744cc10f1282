# A new limit, not yet enforced: kubectl shows its author a warning, and the pod is admitted as it is.
# When `schedpolicy audit` lists nothing more, remove the line `enforcement`.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: priority-ceiling}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  enforcement: warn
  rules:
    priority: {max: 100}
