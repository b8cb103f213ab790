# The first two rules find the workers by a scrape job whose name starts with "livecurve".
groups:
  - name: livecurve-service
    rules:
      - alert: LivecurveNoWorkers
        expr: absent(up{job=~"livecurve.*"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No livecurve worker can be scraped.

      - alert: LivecurveWorkerDown
        expr: up{job=~"livecurve.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down, or refuses the token of Prometheus."

      - alert: LivecurveWorkerNotReady
        expr: livecurve_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is out of touch with Kafka, or still recovering."

      - alert: LivecurveSnapshotsStale
        expr: livecurve_oldest_unpublished_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has changes over five minutes old in no snapshot."

      - alert: LivecurveFallingBehind
        expr: |
          sum by (job) (livecurve_consumer_lag_records) > 100000
          and deriv(sum by (job) (livecurve_consumer_lag_records)[10m:1m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 100,000 records wait, and the backlog is not shrinking. Add workers.

      - alert: LivecurveStalled
        expr: livecurve_stalled_seconds{cause!="schema_registry"} > 600
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read a partition: {{ $labels.cause }}."

      - alert: LivecurveCheckpointsFailing
        expr: increase(livecurve_checkpoint_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Checkpoints of {{ $labels.instance }} keep failing. Its log says why."

      - alert: LivecurveSchemaRegistryDown
        expr: increase(livecurve_schema_registry_failures_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is waiting for the schema registry."

  - name: livecurve-data
    rules:
      - alert: LivecurveDeadLetters
        expr: sum by (job, reason) (increase(livecurve_dead_letters_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records are going to the dead-letter topic as {{ $labels.reason }}."

      - alert: LivecurveModelSkipsEverything
        expr: |
          sum by (job, model, field) (rate(livecurve_skipped_rows_total{reason="missing"}[10m])) > 0
          and on (job, model) sum by (job, model) (rate(livecurve_observations_total[10m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Model {{ $labels.model }} counts no rows, which lack {{ $labels.field }}."

      - alert: LivecurveKeySetAside
        expr: sum by (job, model) (livecurve_set_aside_keys) > 0
        labels: {severity: warning}
        annotations:
          summary: "A key of model {{ $labels.model }} has failed. The log has the error."

      - alert: LivecurveTooManyKeys
        expr: sum by (job, model) (increase(livecurve_skipped_rows_total{reason="max_keys"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Model {{ $labels.model }} has reached state.max_keys, and refuses new keys."

      # Without the instance, and over a minute, so that a key's move does not restart the alert.
      - alert: LivecurveDrift
        expr: max by (job, model, key) (max_over_time(livecurve_drift_alarm[1m])) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A curve of model {{ $labels.model }} has drifted. The key label says which."
