# promtool test rules alerts_test.yml
# Each rule gets a series just past its threshold and one within it, and fires for the first alone.
rule_files: [alerts.yml]
evaluation_interval: 30s
tests:
  - name: LakegateDown
    interval: 30s
    input_series:
      - {series: 'up{job="lakegate", instance="a"}', values: 0x40}
      - {series: 'up{job="lakegate", instance="b"}', values: 1x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30s, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="LakegateDown", instance="a"}', value: 1}

  - name: LakegateStateUnreachable
    interval: 30s
    input_series:
      - {series: 'lakegate_state_unreachable{job="lakegate", instance="a"}', values: 1x40}
      - {series: 'lakegate_state_unreachable{job="lakegate", instance="b"}', values: 0x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30s, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="LakegateStateUnreachable", instance="a"}', value: 1}

  - name: LakegateBatchesSetAside
    interval: 30s
    input_series:
      - {series: 'lakegate_table_set_aside_batches{job="lakegate", instance="a", table="db.bad"}', values: 1x40}
      - {series: 'lakegate_table_set_aside_batches{job="lakegate", instance="a", table="db.good"}', values: 0x40}
    promql_expr_test:
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="LakegateBatchesSetAside", table="db.bad"}', value: 1}

  - name: LakegateStateBehindStorage
    interval: 30s
    input_series:
      - {series: 'lakegate_table_deletion_held{job="lakegate", instance="a", table="db.bad"}', values: 1x40}
      - {series: 'lakegate_table_deletion_held{job="lakegate", instance="a", table="db.good"}', values: 0x40}
    promql_expr_test:
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="LakegateStateBehindStorage", table="db.bad"}', value: 1}

  - name: LakegateStaleLoads
    interval: 30s
    input_series:
      - {series: 'lakegate_table_stale_loads{job="lakegate", instance="a", table="db.bad"}', values: 1x40}
      - {series: 'lakegate_table_stale_loads{job="lakegate", instance="a", table="db.good"}', values: 0x40}
    promql_expr_test:
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="LakegateStaleLoads", table="db.bad"}', value: 1}

  - name: LakegateTableStale
    interval: 30s
    input_series:
      - {series: 'lakegate_table_overdue_seconds{job="lakegate", instance="a", table="db.bad"}', values: 121x40}
      - {series: 'lakegate_table_overdue_seconds{job="lakegate", instance="a", table="db.good"}', values: 120x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30s, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="LakegateTableStale", table="db.bad"}', value: 1}

  - name: LakegateKafkaSourceFailing
    interval: 30s
    input_series:
      - {series: 'lakegate_kafka_source_failing{job="lakegate", instance="a", source="bad"}', values: 1x40}
      - {series: 'lakegate_kafka_source_failing{job="lakegate", instance="a", source="good"}', values: 0x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 90s, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="LakegateKafkaSourceFailing", instance="a", source="bad"}', value: 1}

  - name: LakegateReplicaFailing
    interval: 30s
    input_series:
      - {series: 'lakegate_replica_failing{job="lakegate", instance="a", source="bad"}', values: 1x40}
      - {series: 'lakegate_replica_failing{job="lakegate", instance="a", source="good"}', values: 0x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 90s, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="LakegateReplicaFailing", source="bad"}', value: 1}

  - name: LakegateSlotHoldsLog
    interval: 30s
    input_series:
      - {series: 'lakegate_replica_held_log_bytes{job="lakegate", instance="a", source="bad"}', values: 4000000001x40}
      - {series: 'lakegate_replica_held_log_bytes{job="lakegate", instance="a", source="good"}', values: 4000000000x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="LakegateSlotHoldsLog", source="bad"}', value: 1}

  - name: LakegateSlowAcknowledgements
    interval: 30s
    input_series:
      - {series: 'lakegate_ingest_ack_seconds_bucket{job="lakegate", instance="a", le="0.5"}', values: 0+95x40}
      - {series: 'lakegate_ingest_ack_seconds_bucket{job="lakegate", instance="a", le="1"}', values: 0+100x40}
      - {series: 'lakegate_ingest_ack_seconds_bucket{job="lakegate", instance="a", le="+Inf"}', values: 0+100x40}
      - {series: 'lakegate_ingest_ack_seconds_bucket{job="lakegate", instance="b", le="0.5"}', values: 0+100x40}
      - {series: 'lakegate_ingest_ack_seconds_bucket{job="lakegate", instance="b", le="1"}', values: 0+100x40}
      - {series: 'lakegate_ingest_ack_seconds_bucket{job="lakegate", instance="b", le="+Inf"}', values: 0+100x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5m, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="LakegateSlowAcknowledgements", instance="a"}', value: 1}

  - name: LakegateSlowCommits
    interval: 30s
    input_series:
      - {series: 'lakegate_commit_seconds_bucket{job="lakegate", instance="a", le="0.5"}', values: 0+95x40}
      - {series: 'lakegate_commit_seconds_bucket{job="lakegate", instance="a", le="1"}', values: 0+100x40}
      - {series: 'lakegate_commit_seconds_bucket{job="lakegate", instance="a", le="+Inf"}', values: 0+100x40}
      - {series: 'lakegate_commit_seconds_bucket{job="lakegate", instance="b", le="0.5"}', values: 0+100x40}
      - {series: 'lakegate_commit_seconds_bucket{job="lakegate", instance="b", le="1"}', values: 0+100x40}
      - {series: 'lakegate_commit_seconds_bucket{job="lakegate", instance="b", le="+Inf"}', values: 0+100x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5m, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="LakegateSlowCommits", instance="a"}', value: 1}

  - name: LakegateCommitQueueLong
    interval: 30s
    input_series:
      - {series: 'lakegate_table_commit_queue{job="lakegate", instance="a", table="db.bad"}', values: 51x40}
      - {series: 'lakegate_table_commit_queue{job="lakegate", instance="a", table="db.good"}', values: 50x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 90s, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="LakegateCommitQueueLong", table="db.bad"}', value: 1}

  - name: LakegateMaintenanceFailing
    interval: 30s
    input_series:
      - {series: 'lakegate_maintenance_failures{job="lakegate", instance="a", table="db.bad", task="compact"}', values: 3x40}
      - {series: 'lakegate_maintenance_failures{job="lakegate", instance="a", table="db.good", task="compact"}', values: 2x40}
    promql_expr_test:
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="LakegateMaintenanceFailing", table="db.bad", task="compact"}', value: 1}

  - name: LakegateKafkaLag
    interval: 30s
    input_series:
      - {series: 'lakegate_kafka_lag_records{job="lakegate", instance="a", source="bad"}', values: 100001x40}
      - {series: 'lakegate_kafka_lag_records{job="lakegate", instance="a", source="good"}', values: 100000x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="LakegateKafkaLag", source="bad"}', value: 1}

  - name: LakegateStorageThrottled
    interval: 30s
    input_series:
      - {series: 'lakegate_storage_throttles_total{job="lakegate", instance="a"}', values: 0+30x40}
      - {series: 'lakegate_storage_throttles_total{job="lakegate", instance="b"}', values: 0+2x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5m, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="LakegateStorageThrottled", instance="a"}', value: 1}

  - name: LakegateMirrorStuck
    interval: 30s
    input_series:
      - {series: 'lakegate_mirror_lag_seconds{job="lakegate", instance="a", table="db.bad", format="delta"}', values: 601x40}
      - {series: 'lakegate_mirror_lag_seconds{job="lakegate", instance="a", table="db.good", format="delta"}', values: 600x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30s, exp_samples: []}
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="LakegateMirrorStuck", table="db.bad", format="delta"}', value: 1}

  - name: LakegateSnapshotsCutShort
    interval: 30s
    input_series:
      - {series: 'lakegate_table_snapshots_cut_short{job="lakegate", instance="a", table="db.bad"}', values: 1x40}
      - {series: 'lakegate_table_snapshots_cut_short{job="lakegate", instance="a", table="db.good"}', values: 0x40}
    promql_expr_test:
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="LakegateSnapshotsCutShort", table="db.bad"}', value: 1}

  - name: LakegateRowsDoNotFit
    interval: 30s
    input_series:
      - {series: 'lakegate_table_misfitting{job="lakegate", instance="a", table="db.bad"}', values: 1x40}
      - {series: 'lakegate_table_misfitting{job="lakegate", instance="a", table="db.good"}', values: 0x40}
    promql_expr_test:
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="LakegateRowsDoNotFit", table="db.bad"}', value: 1}

  - name: LakegateCommitsRefused
    interval: 30s
    input_series:
      - {series: 'lakegate_table_mostly_refused{job="lakegate", instance="a", table="db.bad"}', values: 1x40}
      - {series: 'lakegate_table_mostly_refused{job="lakegate", instance="a", table="db.good"}', values: 0x40}
    promql_expr_test:
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="LakegateCommitsRefused", table="db.bad"}', value: 1}
