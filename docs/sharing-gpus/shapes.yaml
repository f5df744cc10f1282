# A guarantee counts only GPUs, so a covered pod with one GPU and all of a node's CPUs would strand the other seven.
# This plain Kubernetes policy holds a pod to its share of a node: 8 CPUs and 64Gi for each GPU, and no host port.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gpu-shapes}
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [vision, nlp, speech]}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/resize], operations: [UPDATE]}
  variables:
    - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
    - {name: requests, expression: "variables.containers.map(c, c.?resources.?requests.orValue({}))"}
    - name: gpus
      expression: object.spec.containers.map(c, int(c.?resources.?requests[?'nvidia.com/gpu'].orValue('0'))).sum()
    - name: onGpuNodes  # task groups, which could hold GPUs, also count as a request for the policy gpu-pods
      expression: >-
        variables.requests.exists(r, 'nvidia.com/gpu' in r) ||
        object.metadata.?annotations[?'yunikorn.apache.org/task-groups'].hasValue()
  validations:
    - expression: >-
        !variables.onGpuNodes || !has(object.spec.resources) &&
        variables.requests.map(r, quantity(r.?cpu.orValue('0')).asApproximateFloat()).sum() <= 8.0 * double(variables.gpus) &&
        variables.requests.map(r, quantity(r.?memory.orValue('0')).asApproximateFloat()).sum() <= 68719476736.0 * double(variables.gpus) &&
        variables.containers.all(c, c.?ports.orValue([]).all(p, !has(p.hostPort)))
      message: a pod with GPUs may request 8 CPUs and 64Gi for each, in its containers, and may have no host port
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: gpu-shapes}
spec: {policyName: gpu-shapes, validationActions: [Deny]}
