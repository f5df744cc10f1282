apiVersion: v1
kind: Namespace
metadata: {name: search, labels: {tier: tenant}}
---
apiVersion: v1
kind: Pod
metadata:
  name: replica
  namespace: search
  labels: {app: index}
  annotations:
    verdict: 'admitted with topologySpreadConstraints'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: one-off
  namespace: search
  annotations:
    verdict: 'admitted'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: its-own
  namespace: search
  labels: {app: index}
  annotations:
    verdict: 'admitted'
spec:
  topologySpreadConstraints:
    - {topologyKey: topology.kubernetes.io/zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}
  containers: [{name: main, image: nginx}]
