# GPU nodes, labelled `accelerator` and tainted nvidia.com/gpu, run only pods that request a GPU.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: gpu-pods}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  resourceSelector: {present: [nvidia.com/gpu]}
  rules:
    tolerations:
      default: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: pods-without-gpus}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  resourceSelector: {absent: [nvidia.com/gpu]}
  rules:
    tolerations: {denied: [{key: nvidia.com/gpu}]}
    nodes:
      matchExpressions: [{key: accelerator, operator: DoesNotExist}]
