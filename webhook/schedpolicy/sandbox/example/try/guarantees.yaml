# Idle GPUs are still lent, but each team now gets its guarantee back, whatever the borrower's priority.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: payments}
spec: {resources: {guaranteed: {nvidia.com/gpu: "2"}}}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: research}
spec: {resources: {guaranteed: {nvidia.com/gpu: "1"}}}
