# A head and a launcher that request no GPU, each in one gang with its workers.
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: tune, namespace: vision}
spec:
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: ray, resources: {requests: {cpu: 2}}}]
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      template:
        spec:
          containers: [{name: worker, image: ray, resources: {limits: {nvidia.com/gpu: 4}}}]
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: allreduce, namespace: speech}
spec:
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers: [{name: launcher, image: mpi, resources: {requests: {cpu: 1}}}]
    Worker:
      replicas: 2
      template:
        spec:
          containers: [{name: worker, image: mpi, resources: {limits: {nvidia.com/gpu: 2}}}]
