apiVersion: v1
kind: Namespace
metadata: {name: chat, labels: {tier: tenant}}
---
apiVersion: v1
kind: Pod
metadata:
  name: one-per-host
  namespace: chat
  annotations:
    verdict: 'admitted'
spec:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: chat}}}
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: a-zone-to-itself
  namespace: chat
  annotations:
    verdict: 'denied by podAntiAffinities'
spec:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: topology.kubernetes.io/zone, labelSelector: {}, namespaceSelector: {}}
  containers: [{name: main, image: nginx}]
