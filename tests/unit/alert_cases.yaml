# For `promtool test rules`. A check without exp_alerts expects silence.
rule_files:
  - ../../manifests/chart/alerts.yaml
evaluation_interval: 1m

tests:
  - name: a failover is quiet, but two standbys are not, whoever else leads
    interval: 1m
    input_series:
      - series: leader_election_master_status{name="sizing-leader", pod="a"}
        values: 1+0x9 0+0x30
      - series: leader_election_master_status{name="sizing-leader", pod="b"}
        values: 0+0x11 1+0x7 0+0x20
      - series: leader_election_master_status{name="another-controller"}
        values: 1+0x40
    alert_rule_test:
      - {alertname: SizingNoLeader, eval_time: 11m}
      - {alertname: SizingNoLeader, eval_time: 19m}
      - alertname: SizingNoLeader
        eval_time: 26m
        exp_alerts: &no-leader
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of the sizing controller is leading, so no cluster gets a size.

  - name: with no replica at all, only the missing leader fires
    interval: 1m
    alert_rule_test:
      - {alertname: SizingNoLeader, eval_time: 6m, exp_alerts: *no-leader}
      - {alertname: SizingConfigInvalid, eval_time: 6m}

  - name: an invalid config fires across a change of leader, until it is fixed
    interval: 1m
    input_series:
      - series: sizing_config_valid{pod="a"}
        values: 1+0x9 0 0 0 stale
      - series: sizing_config_valid{pod="b"}
        values: _x13 0+0x6 1+0x10
    alert_rule_test:
      - {alertname: SizingConfigInvalid, eval_time: 9m}
      - {alertname: SizingConfigInvalid, eval_time: 12m}
      - alertname: SizingConfigInvalid
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: >-
                The ClusterSizingConfiguration is invalid or missing, so no cluster gets a size.
      - {alertname: SizingConfigInvalid, eval_time: 21m}

  - name: only the cluster that has queued for over an hour fires
    interval: 1m
    input_series:
      - series: sizing_mode{mode="active", pod="a"}
        values: 1+0x70
      - series: sizing_mode{mode="active", pod="b"}
        values: 0+0x70
      - series: sizing_cluster_queued_seconds{cluster_namespace="clusters", cluster_name="first"}
        values: 0+60x70
      - series: sizing_cluster_queued_seconds{cluster_namespace="clusters", cluster_name="second"}
        values: _x30 0+60x40
    alert_rule_test:
      - {alertname: SizingClusterWaitingTooLong, eval_time: 60m}
      - alertname: SizingClusterWaitingTooLong
        eval_time: 67m
        exp_alerts:
          - exp_labels: {severity: warning, cluster_namespace: clusters, cluster_name: first}
            exp_annotations:
              summary: clusters/first has waited over an hour for a slot to resize.

  - name: a dry run's queue never moves, and that is no fault
    interval: 1m
    input_series:
      - series: sizing_mode{mode="active"}
        values: 0+0x70
      - series: sizing_mode{mode="dry-run"}
        values: 1+0x70
      - series: sizing_cluster_queued_seconds{cluster_namespace="clusters", cluster_name="first"}
        values: 0+60x70
    alert_rule_test:
      - {alertname: SizingClusterWaitingTooLong, eval_time: 70m}

  - name: both kinds of bad pin fire, and other problems don't
    interval: 1m
    input_series:
      - series: sizing_cluster_problem{cluster_namespace="c", cluster_name="a", reason="UnknownOverride"}
        values: 1+0x15
      - series: sizing_cluster_problem{cluster_namespace="c", cluster_name="b", reason="UnknownMinSize"}
        values: 1+0x15
      - series: sizing_cluster_problem{cluster_namespace="c", cluster_name="d", reason="Unreadable"}
        values: 1+0x15
    alert_rule_test:
      - {alertname: SizingBadOverride, eval_time: 5m}
      - alertname: SizingBadOverride
        eval_time: 11m
        exp_alerts:
          - exp_labels:
              {severity: warning, cluster_namespace: c, cluster_name: a, reason: UnknownOverride}
            exp_annotations:
              summary: c/a is pinned to a size that the configuration doesn't have.
          - exp_labels:
              {severity: warning, cluster_namespace: c, cluster_name: b, reason: UnknownMinSize}
            exp_annotations:
              summary: c/b is pinned to a size that the configuration doesn't have.

  - name: a halt fires while it lasts
    interval: 1m
    input_series:
      - series: sizing_rollout_halted
        values: 0+0x9 1+0x9 0+0x5
    alert_rule_test:
      - {alertname: SizingRolloutHalted, eval_time: 9m}
      - alertname: SizingRolloutHalted
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: >-
                Clusters became unhealthy after their effects changed, so rollouts have halted.
      - {alertname: SizingRolloutHalted, eval_time: 21m}

  - name: one burst of failed writes is quiet
    interval: 1m
    input_series:
      - series: sizing_write_failures_total
        values: 0+0x9 20 40+0x30
    alert_rule_test:
      - {alertname: SizingWritesFailing, eval_time: 15m}
      - {alertname: SizingWritesFailing, eval_time: 24m}
      - {alertname: SizingWritesFailing, eval_time: 32m}

  - name: one write that fails again every five minutes fires
    interval: 1m
    input_series:
      - series: sizing_write_failures_total
        values: 0+0x4 1+0x4 2+0x4 3+0x4 4+0x4 5+0x4 6+0x4 7+0x4
    alert_rule_test:
      - alertname: SizingWritesFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The sizing controller's writes keep failing.

  - name: a silent watch fires, even if the other replica's is fresh
    interval: 1m
    input_series:
      - series: sizing_watch_age_seconds{resource="nodepools", pod="a"}
        values: 0+60x15
      - series: sizing_watch_age_seconds{resource="nodepools", pod="b"}
        values: 59+0x15
      - series: sizing_watch_age_seconds{resource="hostedclusters", pod="a"}
        values: 75+0x15
    alert_rule_test:
      - {alertname: SizingWatchStale, eval_time: 5m}
      - alertname: SizingWatchStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, resource: nodepools}
            exp_annotations:
              summary: The sizing controller's watch of nodepools has gone silent.
