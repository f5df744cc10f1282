# The label is called pool, so this policy would leave the pods of payments with no node.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: payments-pool}
spec:
  namespaces: [payments]
  rules:
    nodes: {matchLabels: {pol: gpu}}
