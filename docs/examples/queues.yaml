# The example of docs/queues.md. Run it with: schedpolicy simulate docs/examples/queues.yaml
apiVersion: v1
kind: Node
metadata: {name: node-1}
status: {allocatable: {cpu: "7", memory: 32Gi}}
---
apiVersion: v1
kind: List
items:
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: normal}, value: 100}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: platform}
spec:
  priority: {offset: 50}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: tenants}
spec:
  priority: {offset: 100, fence: true}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: shop}
spec:
  parent: tenants
  priority: {offset: 200}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: data}
spec:
  parent: tenants
  resources:
    max: {cpu: "3"}
---
# Every namespace's pods go to this scheduler, and to the queue that is named like the namespace.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: queues}
spec:
  namespaces: [platform, shop, data]
  rules:
    schedulerNames: {default: schedpolicy}
    queues: {default: $(namespace)}
    priorityClassNames: {default: normal}
---
apiVersion: batch/v1
kind: Job
metadata: {name: backup, namespace: platform}
spec:
  template:
    spec:
      priorityClassName: low
      containers: [{name: main, image: backup, resources: {requests: {cpu: "1"}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ingress, namespace: platform}
spec:
  template:
    spec:
      containers: [{name: main, image: ingress, resources: {requests: {cpu: "1"}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  template:
    spec:
      containers: [{name: main, image: web, resources: {requests: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: driver, namespace: data, labels: {spark-app-selector: etl}}
spec:
  priorityClassName: high
  containers: [{name: main, image: spark, resources: {requests: {cpu: "1"}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: executor, namespace: data}
spec:
  parallelism: 3
  template:
    metadata: {labels: {spark-app-selector: etl}}
    spec:
      priorityClassName: low
      containers: [{name: main, image: spark, resources: {requests: {cpu: "1"}}}]
