# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy deployment raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="livecurve",instance="a"}', values: 1x40}
      - {series: 'up{job="other",instance="z"}', values: 0x40}
      - {series: 'livecurve_ready{job="livecurve",instance="a"}', values: 0x5 1x34}
      - {series: 'livecurve_oldest_unpublished_seconds{job="livecurve"}', values: 4x40}
      # A backfill: a large backlog that shrinks.
      - {series: 'livecurve_consumer_lag_records{job="livecurve"}', values: 9000000-100000x40}
      # One rebalance.
      - {series: 'livecurve_checkpoint_failures_total{job="livecurve"}', values: 0x20 3x19}
      - {series: 'livecurve_schema_registry_failures_total{job="livecurve"}', values: 0x20 2x19}
      - {series: 'livecurve_dead_letters_total{job="livecurve",reason="ragged"}', values: 7x40}
      - series: 'livecurve_skipped_rows_total{job="livecurve",model="m",reason="missing",field="y"}'
        values: 0+5x40
      - {series: 'livecurve_observations_total{job="livecurve",model="m"}', values: 0+500x40}
      - {series: 'livecurve_drift_alarm{job="livecurve",model="m",key="T1"}', values: 0x21 1 0x17}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[40m])
        eval_time: 40m
        exp_samples: []

  - name: a producer leaves a transaction open
    interval: 1m
    input_series:
      - {series: 'livecurve_stalled_seconds{instance="a",cause="open_transaction"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: LivecurveStalled, eval_time: 9m, exp_alerts: []}
      - alertname: LivecurveStalled
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, cause: open_transaction}
            exp_annotations: {summary: "a cannot read a partition: open_transaction."}

  - name: one worker goes, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="livecurve",instance="a"}', values: 1 0x20}
      - {series: 'up{job="livecurve",instance="b"}', values: 1x9 0x11}
    alert_rule_test:
      - {alertname: LivecurveNoWorkers, eval_time: 8m, exp_alerts: []}
      - alertname: LivecurveWorkerDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: livecurve, instance: a}
            exp_annotations: {summary: "a is down, or refuses the token of Prometheus."}
      - alertname: LivecurveNoWorkers
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No livecurve worker can be scraped.}

  - name: a worker in trouble
    interval: 1m
    input_series:
      - {series: 'livecurve_ready{instance="a"}', values: 0x20}
      - {series: 'livecurve_oldest_unpublished_seconds{instance="a"}', values: 0+60x20}
      - {series: 'livecurve_checkpoint_failures_total{instance="a"}', values: 0+2x20}
      - {series: 'livecurve_schema_registry_failures_total{instance="a"}', values: 0+12x20}
      - {series: 'livecurve_consumer_lag_records{job="livecurve",partition="0"}', values: 60000+900x20}
      - {series: 'livecurve_consumer_lag_records{job="livecurve",partition="1"}', values: 60000x20}
    alert_rule_test:
      - alertname: LivecurveWorkerNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a is out of touch with Kafka, or still recovering."}
      - alertname: LivecurveSnapshotsStale
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a has changes over five minutes old in no snapshot.}
      - alertname: LivecurveCheckpointsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Checkpoints of a keep failing. Its log says why.}
      - alertname: LivecurveSchemaRegistryDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a is waiting for the schema registry.}
      - alertname: LivecurveFallingBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: livecurve}
            exp_annotations:
              summary: Over 100,000 records wait, and the backlog is not shrinking. Add workers.

  - name: bad data
    interval: 1m
    input_series:
      - {series: 'livecurve_dead_letters_total{job="livecurve",reason="ragged"}', values: 0x5 1x20}
      - series: 'livecurve_skipped_rows_total{job="livecurve",model="m",reason="missing",field="y"}'
        values: 0+500x20
      - {series: 'livecurve_observations_total{job="livecurve",model="m"}', values: 0x20}
    alert_rule_test:
      - alertname: LivecurveDeadLetters
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: livecurve, reason: ragged}
            exp_annotations: {summary: Records are going to the dead-letter topic as ragged.}
      - {alertname: LivecurveDeadLetters, eval_time: 20m, exp_alerts: []}
      - alertname: LivecurveModelSkipsEverything
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: livecurve, model: m, field: "y"}
            exp_annotations: {summary: "Model m counts no rows, which lack y."}

  - name: drift fires for its key, stays on while the key moves, and ends
    interval: 30s
    input_series:
      - series: 'livecurve_drift_alarm{job="livecurve",instance="a",model="m",key="T7"}'
        values: 0 1x10 stale
      - series: 'livecurve_drift_alarm{job="livecurve",instance="b",model="m",key="T7"}'
        values: _x13 1x6 0x10
      - {series: 'livecurve_drift_alarm{job="livecurve",instance="a",model="m",key="T1"}', values: 0x30}
    alert_rule_test:
      - {alertname: LivecurveDrift, eval_time: 2m, exp_alerts: []}
      - alertname: LivecurveDrift
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: livecurve, model: m, key: T7}
            exp_annotations: {summary: A curve of model m has drifted. The key label says which.}
      - {alertname: LivecurveDrift, eval_time: 12m, exp_alerts: []}

  - name: a failed key and refused keys are each named by their model
    interval: 1m
    input_series:
      - series: livecurve_set_aside_keys{job="livecurve", instance="a", model="m"}
        values: 0 0 1 1
      - series: livecurve_skipped_rows_total{job="livecurve", model="m", reason="max_keys", field="key"}
        values: 5 5 5 9
    alert_rule_test:
      - {alertname: LivecurveKeySetAside, eval_time: 1m, exp_alerts: []}
      - {alertname: LivecurveTooManyKeys, eval_time: 2m, exp_alerts: []}
      - alertname: LivecurveKeySetAside
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: livecurve, model: m}
            exp_annotations: {summary: A key of model m has failed. The log has the error.}
      - alertname: LivecurveTooManyKeys
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: livecurve, model: m}
            exp_annotations: {summary: "Model m has reached state.max_keys, and refuses new keys."}
