apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: production}
value: 100
preemptionPolicy: PreemptLowerPriority
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: development}
value: 10
