# The suggested policies, edited: each gives its pods a class, and rules that this page does not need are left out.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: suggested-production}
spec:
  namespaceSelector: {matchLabels: {env: production}}
  enforcement: warn
  rules:
    priorityClassNames: {allowed: [production], default: production}
    tolerations: {allowed: []}
    nodeSelectors: {allowed: {pool: [general]}}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: suggested-development}
spec:
  namespaceSelector: {matchLabels: {env: development}}
  enforcement: warn
  rules:
    priorityClassNames: {allowed: [development], default: development}
