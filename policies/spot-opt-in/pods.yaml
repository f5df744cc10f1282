apiVersion: v1
kind: Namespace
metadata: {name: reports, labels: {tier: tenant}}
---
apiVersion: v1
kind: Pod
metadata:
  name: opted-in
  namespace: reports
  labels: {interruptible: "true"}
  annotations:
    verdict: 'admitted with toleration "spot:NoSchedule"'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: steady
  namespace: reports
  annotations:
    verdict: 'admitted'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: copied
  namespace: reports
  annotations:
    verdict: 'denied by tolerations'
spec:
  tolerations: [{key: spot, operator: Exists}]
  containers: [{name: main, image: nginx}]
