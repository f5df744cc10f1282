apiVersion: batch/v1
kind: Job
metadata: {name: sweep, namespace: nlp}
spec:
  parallelism: 4
  completions: 4
  backoffLimit: 0
  podFailurePolicy:
    rules:
      - action: Ignore    # a preempted pod is replaced, and does not count toward backoffLimit
        onPodConditions: [{type: DisruptionTarget}]
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: sweep, resources: {limits: {nvidia.com/gpu: 4}}}]
