# Grafana fills in the variables from its environment.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    jsonData:
      timeInterval: 5s
  - name: livecurve
    uid: livecurve
    type: yesoreyeram-infinity-datasource
    access: proxy
    url: $LIVECURVE_URL
    jsonData:
      auth_method: bearerToken
      allowedHosts:
        - $LIVECURVE_URL
    secureJsonData:
      bearerToken: $LIVECURVE_WEB_TOKEN
