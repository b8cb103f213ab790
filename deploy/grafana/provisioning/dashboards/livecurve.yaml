apiVersion: 1
providers:
  - name: livecurve
    folder: livecurve
    type: file
    options:
      path: /etc/grafana/dashboards
