apiVersion: v1
kind: Node
metadata: {name: pci-1, labels: {pool: pci}}
spec:
  taints: [{key: dedicated, value: pci, effect: NoSchedule}]
---
apiVersion: v1
kind: Node
metadata: {name: web-1, labels: {pool: web}}
---
apiVersion: v1
kind: Namespace
metadata: {name: pci}
---
apiVersion: v1
kind: Namespace
metadata: {name: storefront}
---
apiVersion: v1
kind: Pod
metadata:
  name: payments
  namespace: pci
  annotations:
    verdict: 'admitted with toleration "dedicated=pci:NoSchedule"'
spec:
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: stray
  namespace: pci
  annotations:
    verdict: 'denied by nodes'
spec:
  nodeSelector: {pool: web}
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: tolerant
  namespace: storefront
  annotations:
    verdict: 'admitted with node requirement pool NotIn [pci]'
spec:
  tolerations: [{operator: Exists}]
  containers: [{name: main, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: trespasser
  namespace: storefront
  annotations:
    verdict: 'denied by nodes'
spec:
  nodeSelector: {pool: pci}
  containers: [{name: main, image: nginx}]
