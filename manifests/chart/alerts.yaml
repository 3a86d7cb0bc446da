# A Prometheus rule file, and the spec of the chart's PrometheusRule. Runbook: docs/alerts.md.
# The rules drop the pod's labels, so that a new leader doesn't make a new alert.
groups:
  - name: hosted-cluster-sizing
    rules:
      - alert: SizingNoLeader
        expr: absent(leader_election_master_status{name="sizing-leader"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of the sizing controller is leading, so no cluster gets a size.

      - alert: SizingConfigInvalid
        expr: min(sizing_config_valid) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The ClusterSizingConfiguration is invalid or missing, so no cluster gets a size.

      - alert: SizingClusterWaitingTooLong
        # Only an active controller drains the queue.
        expr: |
          max by (cluster_namespace, cluster_name) (sizing_cluster_queued_seconds) > 3600
          and on () sizing_mode{mode="active"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.cluster_namespace }}/{{ $labels.cluster_name }} has waited over an hour
            for a slot to resize.

      - alert: SizingBadOverride
        expr: |
          max by (cluster_namespace, cluster_name, reason) (
            sizing_cluster_problem{reason=~"UnknownOverride|UnknownMinSize"}
          ) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.cluster_namespace }}/{{ $labels.cluster_name }} is pinned to a size that
            the configuration doesn't have.

      - alert: SizingRolloutHalted
        expr: max(sizing_rollout_halted) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Clusters became unhealthy after their effects changed, so rollouts have halted.

      - alert: SizingWritesFailing
        # "for" outlasts the range, so that one burst of failures doesn't fire.
        expr: sum(increase(sizing_write_failures_total[15m])) >= 2
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: The sizing controller's writes keep failing.

      - alert: SizingWatchStale
        expr: max by (resource) (sizing_watch_age_seconds) > 180
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The sizing controller's watch of {{ $labels.resource }} has gone silent.
