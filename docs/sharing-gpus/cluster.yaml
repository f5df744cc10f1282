# For `schedpolicy sandbox --empty`: two simulated nodes with 8 GPUs each, one with none, and three teams' namespaces.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-1, labels: &labels {pool: gpu, sandbox.schedpolicy.dev/simulated: "true"}}
    spec: &spec {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
    status: &status {capacity: &room {cpu: "68", memory: 528Gi, pods: "110", nvidia.com/gpu: "8"}, allocatable: *room}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-2, labels: *labels}, spec: *spec, status: *status}
  - apiVersion: v1
    kind: Node
    metadata: {name: cpu-1, labels: {pool: cpu, sandbox.schedpolicy.dev/simulated: "true"}}
    status: {capacity: &small {cpu: "32", memory: 128Gi, pods: "110"}, allocatable: *small}
  - {apiVersion: v1, kind: Namespace, metadata: {name: vision}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: nlp}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: speech}}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: normal}, value: 100}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
