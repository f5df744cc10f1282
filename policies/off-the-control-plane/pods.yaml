apiVersion: v1
kind: Namespace
metadata: {name: blog, labels: {tier: tenant}}
---
apiVersion: v1
kind: Pod
metadata:
  name: plain
  namespace: blog
  annotations:
    verdict: 'admitted with node requirement node-role.kubernetes.io/control-plane DoesNotExist'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: tolerates-all
  namespace: blog
  annotations:
    verdict: 'denied by tolerations'
spec:
  tolerations: [{operator: Exists}]
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: aims-at-it
  namespace: blog
  annotations:
    verdict: 'denied by nodes'
spec:
  nodeSelector: {node-role.kubernetes.io/control-plane: ""}
  containers: [{name: main, image: nginx}]
