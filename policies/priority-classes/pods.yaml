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
metadata: {name: shop, labels: {tier: tenant}}
---
apiVersion: v1
kind: Pod
metadata:
  name: unset
  namespace: shop
  annotations:
    verdict: 'admitted with priorityClassName "normal"'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: modest
  namespace: shop
  annotations:
    verdict: 'admitted'
spec:
  priorityClassName: low
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: greedy
  namespace: shop
  annotations:
    verdict: 'denied by priorityClassNames'
spec:
  priorityClassName: system-node-critical
  containers: [{name: main, image: nginx}]
