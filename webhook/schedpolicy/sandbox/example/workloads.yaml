# Neither names a priority, a scheduler, a queue or a node: the policies add those.
apiVersion: apps/v1
kind: Deployment
metadata: {name: train, namespace: research}
spec:
  replicas: 2
  selector: {matchLabels: {app: train}}
  template:
    metadata: {labels: {app: train}}
    spec:
      containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: fraud-model, namespace: payments}
spec:
  replicas: 2
  selector: {matchLabels: {app: fraud-model}}
  template:
    metadata: {labels: {app: fraud-model}}
    spec:
      containers: [{name: main, image: fraud-model, resources: {limits: {nvidia.com/gpu: 1}}}]
