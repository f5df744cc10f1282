# Tenants may use two priority classes, and get `normal` when they name none.
# Without such a policy any tenant may use system-node-critical, and preempt everyone else.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: priority-classes}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  rules:
    priorityClassNames: {allowed: [low, normal], default: normal}
