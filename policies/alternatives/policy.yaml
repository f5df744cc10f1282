# A pod is either `normal` on steady nodes, or `low` on spot nodes, but never a mixture. It must satisfy one of the
# two `any` policies. They are tried by precedence, so a pod that says nothing becomes the first.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: steady}
spec:
  namespaceSelector: {matchLabels: {plan: flexible}}
  bindingMode: any
  precedence: 10
  rules:
    priorityClassNames: {required: [normal], default: normal}
    nodes: {matchLabels: {capacity-type: on-demand}}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: cheap}
spec:
  namespaceSelector: {matchLabels: {plan: flexible}}
  bindingMode: any
  rules:
    priorityClassNames: {required: [low], default: low}
    nodes: {matchLabels: {capacity-type: spot}}
