apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: low}
value: 10
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: normal}
value: 100
---
apiVersion: v1
kind: Namespace
metadata: {name: builds, labels: {plan: flexible}}
---
apiVersion: v1
kind: Pod
metadata:
  name: unset
  namespace: builds
  annotations:
    verdict: 'admitted with node requirement capacity-type In [on-demand]'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: chose-low
  namespace: builds
  annotations:
    verdict: 'admitted with node requirement capacity-type In [spot]'
spec:
  priorityClassName: low
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: chose-spot
  namespace: builds
  annotations:
    verdict: 'admitted with priorityClassName "low"'
spec:
  nodeSelector: {capacity-type: spot}
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: mixture
  namespace: builds
  annotations:
    verdict: 'denied by nodes'
spec:
  priorityClassName: normal
  nodeSelector: {capacity-type: spot}
  containers: [{name: main, image: nginx}]
