# Cases for `promtool test rules`. A pod is replaced after an hour, and its successor counts from zero.
rule_files: [../../manifests/monitoring/alerts.yaml]
tests:
  - name: an operation outlasts its estimate
    interval: 1m
    input_series:
      - {series: 'brokerkeeper_busy_seconds{kind="Cluster",resource="default/orders",pod="a"}', values: 0+60x60}
      - {series: 'brokerkeeper_busy_limit_seconds{kind="Cluster",resource="default/orders",pod="a"}', values: 2760x60}
    alert_rule_test:
      - {eval_time: 45m, alertname: BrokerkeeperStepIsSlow}
      - eval_time: 48m
        alertname: BrokerkeeperStepIsSlow
        exp_alerts:
          - exp_labels: {severity: warning, kind: Cluster, resource: default/orders}
            exp_annotations: {summary: Cluster default/orders has been busy for half as long again as its estimate.}
  - name: a state outlasts its estimate across a restart
    interval: 1m
    input_series:
      - {series: 'brokerkeeper_busy_without_start{kind="Cluster",resource="default/orders",pod="a"}', values: 1x60 stale}
      - {series: 'brokerkeeper_busy_limit_seconds{kind="Cluster",resource="default/orders",pod="a"}', values: 5400x60 stale}
      - {series: 'brokerkeeper_busy_without_start{kind="Cluster",resource="default/orders",pod="b"}', values: _x63 1x60}
      - {series: 'brokerkeeper_busy_limit_seconds{kind="Cluster",resource="default/orders",pod="b"}', values: _x63 5400x60}
    alert_rule_test:
      - {eval_time: 85m, alertname: BrokerkeeperStateLasts}
      - eval_time: 95m
        alertname: BrokerkeeperStateLasts
        exp_alerts:
          - exp_labels: {severity: warning, kind: Cluster, resource: default/orders}
            exp_annotations: {summary: "Cluster default/orders has not settled for longer than its estimate, within a day."}
  - name: an empty fleet is never polled, until it has a resource
    interval: 1m
    input_series:
      - {series: brokerkeeper_last_good_poll_timestamp_seconds, values: 0x120}
      - {series: 'brokerkeeper_resources{kind="Cluster",state="waiting"}', values: 0x90 1x30}
    alert_rule_test:
      - {eval_time: 80m, alertname: BrokerkeeperNotPolling}
      - eval_time: 110m
        alertname: BrokerkeeperNotPolling
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "brokerkeeper is down, or has not read AWS for half an hour."}
  - name: a broker's revision fails
    interval: 15s
    input_series:
      - {series: 'brokerkeeper_failure{kind="MqttBroker",resource="default/edge",reason="Unknown variable",pod="a"}', values: 1x8}
      - {series: 'brokerkeeper_failure{kind="Cluster",resource="default/orders",reason="No capacity",pod="a"}', values: 1x8}
    alert_rule_test:
      - eval_time: 1m
        alertname: BrokerkeeperBrokerFailed
        exp_alerts:
          - exp_labels: {severity: warning, resource: default/edge, reason: Unknown variable}
            exp_annotations: {summary: "MqttBroker default/edge: Unknown variable"}
  - name: a broker is down during an update, and stays down after it
    interval: 1m
    input_series:
      - {series: 'brokerkeeper_cluster_brokers_down{kind="Cluster",resource="default/orders"}', values: 1x120}
      - {series: 'brokerkeeper_cluster_updating{kind="Cluster",resource="default/orders"}', values: 1x60 stale}
    alert_rule_test:
      - {eval_time: 75m, alertname: BrokerkeeperKafkaBrokerDown}
      - eval_time: 85m
        alertname: BrokerkeeperKafkaBrokerDown
        exp_alerts:
          - exp_labels: {severity: critical, resource: default/orders}
            exp_annotations: {summary: Cluster default/orders has a broker that is down.}
  - name: a disk has under a week left
    interval: 1m
    input_series:
      - {series: 'brokerkeeper_cluster_disk_full_seconds{kind="Cluster",resource="default/orders"}', values: 612000-60x300}
    alert_rule_test:
      - {eval_time: 2h, alertname: BrokerkeeperDiskFilling}
      - eval_time: 4h
        alertname: BrokerkeeperDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, resource: default/orders}
            exp_annotations: {summary: Cluster default/orders has a disk that will be full within a week.}
  - name: a broker drops messages, and then stops dropping them
    interval: 1m
    input_series:
      - {series: 'mosquitto_publish_messages_dropped{instance="a:9883"}', values: 0x10 5x30}
      - {series: 'emqx_delivery_dropped_queue_full{instance="b:9883"}', values: 7x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: BrokerkeeperMqttMessagesDropped}
      - eval_time: 12m
        alertname: BrokerkeeperMqttMessagesDropped
        exp_alerts:
          - exp_labels: {severity: critical, instance: "a:9883"}
            exp_annotations: {summary: "The MQTT broker at a:9883 drops messages, since a session's queue is full. Bring its consumer back, or raise sessions.queueSize."}
      - {eval_time: 30m, alertname: BrokerkeeperMqttMessagesDropped}
  - name: a connector's task fails
    interval: 1m
    input_series:
      - {series: 'brokerkeeper_cluster_health{kind="Connector",resource="default/lines",state="degraded"}', values: 0x4 1x30}
    alert_rule_test:
      - {eval_time: 12m, alertname: BrokerkeeperConnectorDegraded}
      - eval_time: 16m
        alertname: BrokerkeeperConnectorDegraded
        exp_alerts:
          - exp_labels: {severity: critical, resource: default/lines}
            exp_annotations: {summary: "Connector default/lines has failed tasks, or none. Its workers' logs say why."}
