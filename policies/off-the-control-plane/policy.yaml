# No tenant's pod runs on a control plane node. The taint alone does not ensure it: anyone can tolerate a taint, and
# someone may take it off. The kubelet checks node affinity itself, so `nodes` holds even for a pod that names its node.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: off-the-control-plane}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  rules:
    tolerations: {denied: [{key: node-role.kubernetes.io/*}]}
    nodes:
      matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]
