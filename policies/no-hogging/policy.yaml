# A required anti-affinity works in both directions. Across namespaces, or over a zone, one pod could so keep every
# other tenant's pods away. Hard terms are therefore kept to single hosts and to the pod's own namespace.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: no-hogging}
spec:
  namespaceSelector: {matchLabels: {tier: tenant}}
  rules:
    podAntiAffinities:
      allowed:
        - {type: preferred}
        - {type: required, topologyKey: kubernetes.io/hostname, crossNamespace: false}
