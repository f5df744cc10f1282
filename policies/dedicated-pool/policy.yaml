# Only the namespace pci reaches the nodes labelled pool=pci. This proves it:
#   schedpolicy prove --nodes pool=pci --only pci policies/dedicated-pool
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: off-the-pci-pool}
spec:
  namespaceSelector: {}  # every namespace, so that a new one is kept off before anyone thinks of it
  excludedNamespaces: [pci]
  rules:
    nodes:
      matchExpressions: [{key: pool, operator: NotIn, values: [pci]}]
---
# The pool's own pods go there with no change to their manifests.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: on-the-pci-pool}
spec:
  namespaces: [pci]
  rules:
    nodes:
      matchLabels: {pool: pci}
    tolerations:
      default: [{key: dedicated, value: pci, effect: NoSchedule}]
