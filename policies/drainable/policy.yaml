# No tenant can hold up the drain of a node, or keep a pod on one that is lost. An operator that writes a budget with no
# room on purpose, such as Rook, needs an exception for its namespace.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: drainable}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  rules:
    evictionBlockers: {allowed: []}
    terminationGracePeriodSeconds: {max: 600}
    tolerationSeconds: {max: 900}
