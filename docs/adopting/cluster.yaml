# The cluster that ../adopting.md starts from: two annotated namespaces, and three workloads.
apiVersion: v1
kind: Namespace
metadata:
  name: payments
  annotations:
    scheduler.alpha.kubernetes.io/node-selector: pool=payments
    scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"key": "spot", "operator": "Exists"}]'
---
apiVersion: v1
kind: Namespace
metadata:
  name: research
  annotations:
    scheduler.alpha.kubernetes.io/node-selector: pool=research
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: payments}
spec:
  replicas: 3
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      nodeSelector: {pool: payments}
      containers: [{name: main, image: api}]
---
# Older than the whitelist, and tolerates every taint.
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports, namespace: payments}
spec:
  replicas: 2
  strategy: {type: Recreate}
  selector: {matchLabels: {app: reports}}
  template:
    metadata: {labels: {app: reports}}
    spec:
      nodeSelector: {pool: payments}
      tolerations: [{operator: Exists}]
      containers: [{name: main, image: reports}]
---
# Older than the node selector, and runs anywhere.
apiVersion: apps/v1
kind: Deployment
metadata: {name: notebook, namespace: research}
spec:
  selector: {matchLabels: {app: notebook}}
  template:
    metadata: {labels: {app: notebook}}
    spec:
      containers: [{name: main, image: notebook}]
