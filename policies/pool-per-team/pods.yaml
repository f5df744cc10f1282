apiVersion: v1
kind: Namespace
metadata: {name: maps, labels: {team: geo}}
---
apiVersion: v1
kind: Pod
metadata:
  name: plain
  namespace: maps
  annotations:
    verdict: 'admitted with node requirement pool In [geo]'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: explicit
  namespace: maps
  annotations:
    verdict: 'admitted'
spec:
  nodeSelector: {pool: geo}
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: trespasser
  namespace: maps
  annotations:
    verdict: 'denied by nodes'
spec:
  nodeSelector: {pool: billing}
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: pinned
  namespace: maps
  annotations:
    verdict: 'denied by nodeNames'
spec:
  nodeName: billing-7
  containers: [{name: main, image: nginx}]
