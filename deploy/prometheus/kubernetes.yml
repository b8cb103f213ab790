# For a Prometheus inside the cluster. The headless service lists every pod, ready or not.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: livecurve
    scrape_interval: 15s
    authorization:
      credentials_file: /run/secrets/livecurve-token
    dns_sd_configs:
      - names: [_http._tcp.livecurve-workers.livecurve.svc.cluster.local]
