apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: gpus}
spec: {ordering: fair, reserveAfter: 5m, gangs: auto}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: vision}
spec: {parent: gpus, priority: {fence: true}, resources: {guaranteed: {nvidia.com/gpu: "8"}}}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: nlp}
spec: {parent: gpus, priority: {fence: true}, resources: {guaranteed: {nvidia.com/gpu: "4"}}}
---
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingQueue
metadata: {name: speech}
spec: {parent: gpus, priority: {fence: true}, resources: {guaranteed: {nvidia.com/gpu: "4"}}}
