# This policy denies its own default, so it is refused when it is applied.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: contradiction}
spec:
  namespaces: [research]
  rules:
    priorityClassNames: {denied: [low], default: low}
