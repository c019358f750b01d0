# Prometheus rules. With the Prometheus operator, this is the spec of a PrometheusRule.
# The workers of one deployment are taken to share their namespace and job labels.
groups:
  - name: mongo-processor
    rules:
      - alert: MongoProcessorLagging
        expr: max by (namespace, job) (mongo_processor_lag_seconds) > 300
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The sink is {{ $value | humanizeDuration }} behind the topic.
          runbook: docs/runbook.md#lag-is-growing

      # Judged for each worker, since the progress of the others would hide it.
      - alert: MongoProcessorStalled
        expr: |
          mongo_processor_lag_seconds > 60
          and sum without (outcome) (rate(mongo_processor_entries_total[5m])) == 0
          unless mongo_processor_paused == 1
          unless max without (type) (s3_circuit_breaker) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has a backlog and is not paused, but applies nothing."
          runbook: docs/runbook.md#mongodb-is-unreachable-or-refuses-writes

      # A paused worker stays out of the group on purpose, for good after a failover.
      - alert: MongoProcessorNotReady
        expr: mongo_processor_ready == 0 unless mongo_processor_paused == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach Kafka, MongoDB or the feedback topic, or cannot join its group."
          runbook: docs/runbook.md#runbook

      # The other rules are silent without a worker. With several deployments, copy
      # this one for each, with a selector.
      - alert: MongoProcessorAbsent
        expr: absent(mongo_processor_ready)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker is being scraped, so the backlog may be growing unseen.
          runbook: docs/runbook.md#lag-is-growing

      # Every worker reports the whole sink's count: max, not sum.
      - alert: MongoProcessorParkedEntries
        expr: max by (namespace, job) (mongo_processor_parked_entries) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Entries are parked until someone replays or discards them: {{ $value | humanize }}."
          runbook: docs/runbook.md#parked-entries

      - alert: MongoProcessorWaitingEntries
        expr: max by (namespace, job) (mongo_processor_waiting_entries) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Entries are waiting for a bucket that the sink does not have: {{ $value | humanize }}."
          runbook: docs/runbook.md#parked-entries

      - alert: MongoProcessorRetentionClose
        expr: max by (namespace, job) (mongo_processor_retention_used_ratio) > 0.5
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The oldest unapplied entry has lived {{ $value | humanizePercentage }} of the topic's retention time. At 100%, Kafka removes it.
          runbook: docs/runbook.md#retention-removed-entries
