groups:
  - name: schedpolicy
    rules:
      - alert: SchedpolicyWebhookDown
        expr: absent(up{job="schedpolicy-webhook"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No webhook replica answers, so pods cannot be created outside the exempt namespaces.
      - alert: SchedpolicyNotEnforced
        expr: max(schedpolicy_enforcing) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The webhook configurations are gone, so no policy is enforced. `helm upgrade` brings them back.
      - alert: SchedpolicyCannotDecide
        expr: sum(rate(schedpolicy_reviews_total{outcome="error"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The webhook fails reviews. Its log gives the cause.
      - alert: SchedpolicyCacheStale
        expr: max by (instance) (schedpolicy_cache_age_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not hear from the API server, and may judge by old policies."
      - alert: SchedpolicyCertificateExpiring
        expr: min(schedpolicy_certificate_expiry_timestamp_seconds) - time() < 14 * 24 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate ends within 14 days. Check that the controller, or cert-manager, is running.
      - alert: SchedpolicyConflictDeniesPods
        expr: sum(increase(schedpolicy_conflicts_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Pods are denied because the cluster's policies clash. `kubectl get spol -o wide` shows which.
      - alert: SchedpolicyExceptionExpiring
        expr: min by (exception, policy) (schedpolicy_exception_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: >-
            The exception {{ $labels.exception }} to the policy {{ $labels.policy }} ends within a week.
            `schedpolicy audit --at TIME` shows whose pods will then be denied.
      - alert: SchedpolicyGatesStale
        expr: min(schedpolicy_gates_lease_age_seconds) > 60
        labels: {severity: critical}
        annotations:
          summary: No controller keeps the gates, so new and changed policies are not in force.
      - alert: SchedpolicyGatesNotInUse
        expr: max(schedpolicy_gates_in_use) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Gates are on, but every pod calls the webhook. The controller's log gives the cause.
      - alert: SchedpolicySlow
        expr: >-
          histogram_quantile(0.99, sum by (le) (
            rate(schedpolicy_review_duration_seconds_bucket{route=~"mutate|validate"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of pod reviews take over 250 ms.
      - alert: SchedpolicySchedulerHasNoLeader
        expr: max(schedpolicy_scheduler_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler replica holds the Lease, so its pods stay Pending.
      - alert: SchedpolicyMissedWakeUp
        expr: sum(increase(schedpolicy_scheduler_placed_by_retry_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: Pods that could have started waited for the scheduler's periodic retry. Please report this as a bug.
      - alert: SchedpolicyQueueMissing
        expr: sum(schedpolicy_scheduler_pending_pods{reason="QueueNotFound"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods wait for a SchedulingQueue that does not exist.
