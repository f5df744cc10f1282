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
metadata: {name: ledger, labels: {tier: tenant}}
---
apiVersion: v1
kind: Pod
metadata:
  name: nightly
  namespace: ledger
  labels: {workload: batch}
  annotations:
    verdict: 'admitted with priorityClassName "low"'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: hurried
  namespace: ledger
  labels: {workload: batch}
  annotations:
    verdict: 'denied by priority'
spec:
  priorityClassName: normal
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: api
  namespace: ledger
  annotations:
    verdict: 'admitted'
spec:
  priorityClassName: normal
  containers: [{name: main, image: nginx}]
