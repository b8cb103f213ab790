global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: livecurve
    authorization:
      credentials_file: /run/secrets/livecurve-token
    static_configs:
      - targets: ["worker-1:6066", "worker-2:6066"]
