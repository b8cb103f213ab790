# For people and Grafana: any ready worker answers for any key.
apiVersion: v1
kind: Service
metadata:
  name: livecurve
spec:
  selector: {app.kubernetes.io/name: livecurve}
  ports:
    - {name: http, port: 6066, targetPort: http}
---
# For Prometheus: every worker, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: livecurve-workers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: livecurve}
  ports:
    - {name: http, port: 6066, targetPort: http}
