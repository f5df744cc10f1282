# The example of docs/preemption.md. Run it with: schedpolicy simulate docs/examples/preemption.yaml
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Node, metadata: {name: node-1}, status: {allocatable: {cpu: "4"}}}
- {apiVersion: v1, kind: Node, metadata: {name: node-2}, status: {allocatable: {cpu: "4"}}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: normal}, value: 100}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
- apiVersion: schedpolicy.dev/v1alpha1
  kind: SchedulingQueue
  metadata: {name: research}
  spec: {sharing: priority, resources: {guaranteed: {cpu: "2"}}}
---
# A pod with a nodeName is already running.
apiVersion: apps/v1
kind: Deployment
metadata: {name: notebook}
spec:
  replicas: 2
  template:
    metadata: {labels: {schedpolicy.dev/queue: research}}
    spec:
      schedulerName: schedpolicy
      nodeName: node-1
      priorityClassName: low
      containers: [{name: main, image: notebook, resources: {requests: {cpu: "2"}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: web}}
    spec:
      schedulerName: schedpolicy
      nodeName: node-2
      priorityClassName: normal
      containers: [{name: main, image: web, resources: {requests: {cpu: "2"}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: web}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: large}
spec:
  parallelism: 3
  template:
    metadata:
      labels: {schedpolicy.dev/gang: large}
      annotations: {schedpolicy.dev/gang-size: "3"}
    spec:
      schedulerName: schedpolicy
      priorityClassName: high
      containers: [{name: main, image: train, resources: {requests: {cpu: "2"}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: small}
spec:
  parallelism: 2
  template:
    metadata:
      labels: {schedpolicy.dev/gang: small}
      annotations: {schedpolicy.dev/gang-size: "2"}
    spec:
      schedulerName: schedpolicy
      priorityClassName: high
      containers: [{name: main, image: train, resources: {requests: {cpu: "2"}}}]
