apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: normal}
value: 100
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
---
apiVersion: v1
kind: Namespace
metadata: {name: legacy, labels: {tier: tenant}}
---
apiVersion: v1
kind: Pod
metadata:
  name: within
  namespace: legacy
  annotations:
    verdict: 'admitted'
spec:
  priorityClassName: normal
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: above
  namespace: legacy
  annotations:
    verdict: 'warned by priority'
spec:
  priorityClassName: high
  containers: [{name: main, image: nginx}]
