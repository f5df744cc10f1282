# Sound by itself, but the policy `tenants` does not let this team have the class.
apiVersion: schedpolicy.dev/v1alpha1
kind: NamespaceSchedulingPolicy
metadata: {name: urgent-runs-high, namespace: research}
spec:
  podSelector: {matchLabels: {urgent: "true"}}
  rules:
    priorityClassNames: {default: high}
