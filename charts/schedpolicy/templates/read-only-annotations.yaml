{{- /*
Two annotations on a stored pod are records that a tenant may not edit. `audit` reads `defaulted`, and the scheduler
counts a pod in the queue that `placed-in` names. It writes that through the Binding, which is not an update of the pod.
The API server checks this by itself, so it holds during an outage.
*/}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "schedpolicy.clusterMetadata" (list $ "read-only-annotations") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE], scope: Namespaced}
  validations:
    - expression: >-
        object.metadata.?annotations[?'schedpolicy.dev/defaulted'] ==
        oldObject.metadata.?annotations[?'schedpolicy.dev/defaulted']
      reason: Forbidden
      message: >-
        the annotation schedpolicy.dev/defaulted records what scheduling policies added when this pod was created, and
        cannot be added, changed or removed
    {{- if .Values.scheduler.enabled }}
    - expression: >-
        oldObject.spec.schedulerName != 'schedpolicy' ||
        object.metadata.?annotations[?'schedpolicy.dev/placed-in'] ==
        oldObject.metadata.?annotations[?'schedpolicy.dev/placed-in']
      reason: Forbidden
      message: >-
        the annotation schedpolicy.dev/placed-in records the queue in which the scheduler placed this pod, and cannot be
        added, changed or removed; to use another queue, create a new pod
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "schedpolicy.clusterMetadata" (list $ "read-only-annotations") }}
spec:
  policyName: schedpolicy-read-only-annotations
  validationActions: [Deny]
