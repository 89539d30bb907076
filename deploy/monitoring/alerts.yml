# docs/reference/monitoring.md explains these. They need a scrape at least every 30 seconds.
groups:
  - name: lakegate
    rules:
      - alert: LakegateDown
        expr: up{job="lakegate"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A node does not answer
          description: 'Prometheus cannot scrape {{ $labels.instance }}'
          action: >-
            See whether the process runs, and read the end of its log. A scrape that gets 401 or
            403 needs a token with `read` on `*`.

      - alert: LakegateStateUnreachable
        expr: lakegate_state_unreachable > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The state database cannot be read
          description: '{{ $labels.instance }} cannot read the state database'
          action: >-
            The log has the database's error. Restore the connection, or free its disk. Until then
            requests are refused, and nothing that was acknowledged is lost.

      - alert: LakegateBatchesSetAside
        expr: max by (job, table) (lakegate_table_set_aside_batches) > 0
        labels: {severity: critical}
        annotations:
          summary: Acknowledged rows are set aside
          description: '{{ $labels.table }} has batches that could not be published'
          action: >-
            The rows are kept. Remove the cause that `lakegate describe TABLE` gives, then run
            `lakegate replay TABLE`.

      - alert: LakegateStateBehindStorage
        expr: max by (job, table) (lakegate_table_deletion_held) > 0
        labels: {severity: critical}
        annotations:
          summary: Storage has commits that the state has lost
          description: '{{ $labels.table }} waits to be reconciled'
          action: >-
            The state was probably restored from a backup. None of the table's files is deleted
            until you run `lakegate reconcile`.

      - alert: LakegateStaleLoads
        expr: max by (job, table) (lakegate_table_stale_loads) > 0
        labels: {severity: critical}
        annotations:
          summary: Engines have read a table without acknowledged rows
          description: '{{ $labels.table }} could not be published for a load'
          action: >-
            The rows are kept. Look in the log for "cannot publish", fix the fault that it names,
            such as a full disk, and run those engines' queries again.

      - alert: LakegateTableStale
        expr: max by (job, table) (lakegate_table_overdue_seconds) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A table is stale
          description: 'Rows of {{ $labels.table }} are {{ $value | humanizeDuration }} overdue'
          action: >-
            Look in the log for "cannot publish", and fix the fault that it names. Without one,
            rows arrive faster than they are published: slow the producers, or give the server
            more cores.

      - alert: LakegateKafkaSourceFailing
        expr: lakegate_kafka_source_failing > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A Kafka source is not reading
          description: 'Source {{ $labels.source }} has stopped or is retrying on {{ $labels.instance }}'
          action: >-
            Fix the error that `lakegate sources show NAME` gives. A source that has stopped then
            needs `lakegate sources resume NAME`.

      - alert: LakegateReplicaFailing
        expr: max by (job, source) (lakegate_replica_failing) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica does not follow its database
          description: 'Source {{ $labels.source }} has stopped, is retrying, or has a table that differs'
          action: >-
            Fix the error that `lakegate sources show NAME` gives. It names the remedy.

      - alert: LakegateSlotHoldsLog
        expr: max by (job, source) (lakegate_replica_held_log_bytes) > 4000000000
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A replication slot holds much of the log
          description: 'The database of source {{ $labels.source }} keeps {{ $value | humanize1024 }}B of its log'
          action: >-
            Resume the source, or mend it. If it is no longer needed, remove it before the log
            fills the database's disk.

      - alert: LakegateSlowAcknowledgements
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(lakegate_ingest_ack_seconds_bucket[2m]))) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Acknowledgements are slow
          description: 'Their p99 on {{ $labels.instance }} is {{ $value | humanizeDuration }}'
          action: >-
            Check the latency of storage and of the state database, then the server's processor.
            If producers get 429, raise --memory-limit or add a node.

      - alert: LakegateSlowCommits
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(lakegate_commit_seconds_bucket[2m]))) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Commits are slow
          description: 'Their p99 on {{ $labels.instance }} is {{ $value | humanizeDuration }}'
          action: >-
            Check the latency of storage and of the state database. A table with many snapshots
            writes a large metadata.json in each commit: unset its lakegate.snapshots.* rules.

      - alert: LakegateCommitQueueLong
        expr: sum by (job, table) (lakegate_table_commit_queue) > 50
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A commit queue is long
          description: '{{ $value }} commits are in the queue of {{ $labels.table }}'
          action: >-
            Find the busiest writers in the table's activity. Have them commit less often, or send
            their rows to the gateway, which makes one commit for all.

      - alert: LakegateMaintenanceFailing
        expr: max by (job, table, task) (lakegate_maintenance_failures) > 2
        labels: {severity: warning}
        annotations:
          summary: Maintenance keeps failing
          description: '{{ $labels.task }} of {{ $labels.table }} has failed {{ $value }} times in a row'
          action: >-
            `lakegate describe TABLE` gives the error, and `lakegate verify TABLE` finds missing
            or damaged files. Fix that, then run `lakegate maintain TABLE TASK`.

      - alert: LakegateKafkaLag
        expr: max by (job, source) (lakegate_kafka_lag_records) > 100000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Kafka source lags
          description: 'Source {{ $labels.source }} has {{ $value | humanize }} unread records'
          action: >-
            Resume the source if it is paused. Otherwise raise its `consumers` or add a node,
            before the topic's retention deletes unread records.

      - alert: LakegateStorageThrottled
        expr: sum by (job, instance) (rate(lakegate_storage_throttles_total[2m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Storage is throttling
          description: '{{ $value | humanize }} requests a second from {{ $labels.instance }} are throttled'
          action: >-
            The server is slowing down by itself. Set write.object-storage.enabled=true on the
            busiest tables to spread their files over prefixes, or have the store's limit raised.

      - alert: LakegateMirrorStuck
        expr: max by (job, table, format) (lakegate_mirror_lag_seconds) > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A mirror is stuck
          description: 'The {{ $labels.format }} mirror of {{ $labels.table }} is {{ $value | humanizeDuration }} behind'
          action: >-
            `lakegate describe TABLE` says what blocks it. Fix that, or take the format out of
            lakegate.mirrors. If it gives no reason, check storage and restart the table's committer.
            Until then its readers see old rows, and its files are not deleted.

      - alert: LakegateSnapshotsCutShort
        expr: max by (job, table) (lakegate_table_snapshots_cut_short) > 0
        labels: {severity: warning}
        annotations:
          summary: Snapshots retire that readers may need
          description: '{{ $labels.table }} has a list of snapshots that is at its bound'
          action: >-
            A long MERGE or a paused stream may lose its snapshot. Raise the table's
            lakegate.snapshots.max if it is set, or give the stream a consumer.

      - alert: LakegateRowsDoNotFit
        expr: max by (job, table) (lakegate_table_misfitting) > 0
        labels: {severity: warning}
        annotations:
          summary: Much of a table's input does not fit it
          description: 'Over a tenth of what {{ $labels.table }} gets is refused, rescued or dead-lettered'
          action: >-
            `lakegate describe TABLE` has the counts. Look at `lakegate dead-letters TABLE`, at the
            column _rescued and at the senders' errors, then mend the senders or run
            `lakegate maintain TABLE retype`.

      - alert: LakegateCommitsRefused
        expr: max by (job, table) (lakegate_table_mostly_refused) > 0
        labels: {severity: warning}
        annotations:
          summary: Most engine commits are refused
          description: '{{ $labels.table }} has refused more recent commits than have landed'
          action: >-
            The table's activity has the reasons and the writers. Let fewer of them change the same
            rows at once, or send their rows to the gateway.
