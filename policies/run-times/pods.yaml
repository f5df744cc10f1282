apiVersion: v1
kind: Namespace
metadata: {name: robotics, labels: {tier: training}}
---
apiVersion: v1
kind: Pod
metadata:
  name: says-nothing
  namespace: robotics
  annotations:
    verdict: 'admitted with activeDeadlineSeconds 14400'
spec:
  containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: overnight
  namespace: robotics
  annotations:
    verdict: 'admitted'
spec:
  activeDeadlineSeconds: 43200
  containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: a-week
  namespace: robotics
  annotations:
    verdict: 'denied by activeDeadlineSeconds'
spec:
  activeDeadlineSeconds: 604800
  containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: no-gpu
  namespace: robotics
  annotations:
    verdict: 'admitted'
spec:
  containers: [{name: main, image: nginx}]
