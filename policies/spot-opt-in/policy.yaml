# A pod labelled `interruptible: "true"` tolerates spot nodes and prefers them. No other pod may tolerate them.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: spot-opt-in}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  podSelector: {matchLabels: {interruptible: "true"}}
  rules:
    tolerations:
      default: [{key: spot, operator: Exists, effect: NoSchedule}]
    nodeAffinities:
      default:
        - weight: 100
          preference:
            matchExpressions: [{key: capacity-type, operator: In, values: [spot]}]
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: spot-off}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  podSelector:
    matchExpressions: [{key: interruptible, operator: NotIn, values: ["true"]}]
  rules:
    tolerations: {denied: [{key: spot}]}
