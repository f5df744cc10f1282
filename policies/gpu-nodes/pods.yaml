apiVersion: v1
kind: Namespace
metadata: {name: vision, labels: {tier: tenant}}
---
apiVersion: v1
kind: Pod
metadata:
  name: trainer
  namespace: vision
  annotations:
    verdict: 'admitted with toleration "nvidia.com/gpu:NoSchedule"'
spec:
  containers: [{name: main, image: nginx, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: vision
  annotations:
    verdict: 'admitted with node requirement accelerator DoesNotExist'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: squatter
  namespace: vision
  annotations:
    verdict: 'denied by tolerations'
spec:
  tolerations: [{operator: Exists}]
  containers: [{name: main, image: nginx}]
