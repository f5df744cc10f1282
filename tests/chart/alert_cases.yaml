# For `promtool test rules`. ALERTS lists whatever fires, so each case also shows that the other alerts stay quiet.
rule_files: [../../charts/schedpolicy/files/alerts.yaml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'up{job="schedpolicy-webhook", instance="a"}', values: 1+0x30}
      - {series: 'up{job="schedpolicy-webhook", instance="b"}', values: 0+0x30}
      - {series: 'schedpolicy_reviews_total{outcome="error"}', values: 3+0x30}
      - {series: 'schedpolicy_reviews_total{outcome="denied"}', values: 0+9x30}
      - {series: 'schedpolicy_cache_age_seconds{instance="a"}', values: 4+0x30}
      - {series: schedpolicy_certificate_expiry_timestamp_seconds, values: 2600000+0x30}
      - {series: schedpolicy_conflicts_total, values: 5+0x30}
      - {series: schedpolicy_team_conflicts_total, values: 0+5x30}
      - {series: schedpolicy_enforcing, values: 1+0x30}
      - {series: schedpolicy_scheduler_placed_by_retry_total, values: 2+0x30}
      - {series: schedpolicy_gates_lease_age_seconds, values: 2+0x30}
      - {series: schedpolicy_gates_in_use, values: 1+0x30}
      - {series: 'schedpolicy_exception_expiry_timestamp_seconds{exception="a", policy="b"}', values: 610000+0x30}
      - {series: 'schedpolicy_review_duration_seconds_bucket{route="validate", le="0.1"}', values: 0+100x30}
      - {series: 'schedpolicy_review_duration_seconds_bucket{route="validate", le="1.0"}', values: 0+100x30}
      - {series: 'schedpolicy_review_duration_seconds_bucket{route="validate", le="+Inf"}', values: 0+100x30}
      - {series: 'schedpolicy_scheduler_leader{instance="a"}', values: 0+0x30}
      - {series: 'schedpolicy_scheduler_leader{instance="b"}', values: 1+0x30}
      - {series: 'schedpolicy_scheduler_pending_pods{reason="Unschedulable"}', values: 7+0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 25m, exp_samples: []}
  - name: everything wrong
    interval: 1m
    input_series:
      - {series: 'up{job="schedpolicy-webhook", instance="a"}', values: 0+0x30}
      - {series: 'schedpolicy_reviews_total{outcome="error"}', values: 0+1x30}
      - {series: 'schedpolicy_cache_age_seconds{instance="a"}', values: 0+60x30}
      - {series: schedpolicy_certificate_expiry_timestamp_seconds, values: 86400+0x30}
      - {series: schedpolicy_conflicts_total, values: 0+1x30}
      - {series: schedpolicy_enforcing, values: 0+0x30}
      - {series: schedpolicy_scheduler_placed_by_retry_total, values: 0+1x30}
      - {series: schedpolicy_gates_lease_age_seconds, values: 0+60x30}
      - {series: schedpolicy_gates_in_use, values: 0+0x30}
      - {series: 'schedpolicy_exception_expiry_timestamp_seconds{exception="a", policy="b"}', values: 600000+0x30}
      - {series: 'schedpolicy_review_duration_seconds_bucket{route="validate", le="0.1"}', values: 0+50x30}
      - {series: 'schedpolicy_review_duration_seconds_bucket{route="validate", le="1.0"}', values: 0+100x30}
      - {series: 'schedpolicy_review_duration_seconds_bucket{route="validate", le="+Inf"}', values: 0+100x30}
      - {series: 'schedpolicy_scheduler_leader{instance="a"}', values: 0+0x30}
      - {series: 'schedpolicy_scheduler_pending_pods{reason="QueueNotFound"}', values: 7+0x30}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: "{}", value: 13}]
