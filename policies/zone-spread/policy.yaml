# Replicas spread over zones unless they say otherwise. matchLabelKeys finds the pod's own workload, so a pod with
# neither label gets no constraint.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: zone-spread}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  rules:
    topologySpread:
      default:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {}
          matchLabelKeys: [app, app.kubernetes.io/name]
