# Each node's metrics, and a PodMonitor that has the Prometheus operator scrape them.
apiVersion: brokerkeeper.dev/v1alpha1
kind: MqttBroker
metadata:
  name: emqx-metrics
spec:
  engine: emqx
  version: 5.10.0
  users:
    - name: app
  metrics:
    port: 9883
  emqx:
    license: {secretKeyRef: {name: emqx, key: license}}
  kubernetes:
    replicas: 2
    storage: 10Gi
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: emqx-metrics
spec:
  selector:
    matchLabels: {brokerkeeper.dev/broker: emqx-metrics}
  podMetricsEndpoints:
    - port: metrics
