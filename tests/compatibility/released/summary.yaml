# As release 0.1.0 wrote it, from the policy sandboxed and its exception in objects.yaml.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingSummary
metadata: {name: schedpolicy, namespace: students-a}
spec:
  exempt: false
  policies:
  - name: sandboxed
    invalid: false
    spec:
      message: Ask the platform team.
      rules:
        runtimeClassNames:
          required: [gvisor]
        deviceClasses:
          allowed: [small-*]
  exceptions:
  - name: thesis
    spec:
      policy: sandboxed
      podSelector:
        matchExpressions:
        - key: app
          operator: In
          values: [thesis]
      rules:
        priority: {max: 10}
      lifted: [runtimeClassNames]
      expires: '2100-01-01T00:00:00Z'
  priorityClasses:
  - {name: low, value: 10, globalDefault: false, preemptionPolicy: PreemptLowerPriority}
  platformTolerations:
  - {key: vendor, operator: Exists}
  nodes:
  - name: n1
    labels: {pool: a}
