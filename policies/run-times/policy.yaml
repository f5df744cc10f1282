# A GPU pod runs for four hours unless it says otherwise, and for a day at most. The bundled scheduler then knows when
# each GPU comes free, for backfill and forecasts. Keep inference servers in other namespaces: they would be ended too.
apiVersion: schedpolicy.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: run-times}
spec:
  namespaceSelector: {matchLabels: {tier: training}}
  resourceSelector: {present: [nvidia.com/gpu]}
  rules:
    activeDeadlineSeconds: {max: 86400, default: 14400}
