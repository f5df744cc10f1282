apiVersion: v1
kind: Namespace
metadata: {name: invoicing, labels: {tier: tenant}}
---
apiVersion: v1
kind: Pod
metadata:
  name: plain
  namespace: invoicing
  annotations:
    verdict: 'admitted'
spec:
  terminationGracePeriodSeconds: 120
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: do-not-disrupt
  namespace: invoicing
  annotations:
    karpenter.sh/do-not-disrupt: "true"
    verdict: 'denied by evictionBlockers'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: slow-to-stop
  namespace: invoicing
  annotations:
    verdict: 'denied by terminationGracePeriodSeconds'
spec:
  terminationGracePeriodSeconds: 86400
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: stays-for-ever
  namespace: invoicing
  annotations:
    verdict: 'denied by tolerationSeconds'
spec:
  tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists}]
  containers: [{name: main, image: nginx}]
