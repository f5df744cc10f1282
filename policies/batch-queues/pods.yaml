apiVersion: v1
kind: Namespace
metadata: {name: genomics, labels: {tier: batch}}
---
apiVersion: v1
kind: Pod
metadata:
  name: plain
  namespace: genomics
  annotations:
    verdict: 'admitted with queue "genomics"'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: queue-jumper
  namespace: genomics
  labels: {schedpolicy.dev/queue: trading}
  annotations:
    verdict: 'denied by queues'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: other-scheduler
  namespace: genomics
  annotations:
    verdict: 'denied by schedulerNames'
spec:
  schedulerName: volcano
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: pinned
  namespace: genomics
  annotations:
    verdict: 'denied by queues'
spec:
  nodeName: batch-3
  containers: [{name: main, image: nginx}]
