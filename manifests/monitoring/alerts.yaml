groups:
  - name: brokerkeeper
    rules:
      - alert: BrokerkeeperCannotConverge
        expr: sum by (kind, state) (brokerkeeper_resources{state=~"refused|failed"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of kind {{ $labels.kind }} {{ $labels.state }}. /status has the reason."
      - alert: BrokerkeeperBrokerFailed
        # No `for`: a broker that crashes again has another reason, which would start the time anew.
        expr: max by (resource, reason) (brokerkeeper_failure{kind="MqttBroker"})
        labels: {severity: warning}
        annotations:
          summary: "MqttBroker {{ $labels.resource }}: {{ $labels.reason }}"
      - alert: BrokerkeeperResourceUnmanaged
        expr: max by (kind, resource) (brokerkeeper_unmanaged)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.resource }} cannot be used as it stands, so nothing looks after it. Its status has the reason."
      - alert: BrokerkeeperKindUnlisted
        expr: max by (kind) (brokerkeeper_kind_unlisted) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The operator cannot list the kind {{ $labels.kind }}, so it sees no edit to it. /status has the error."
      - alert: BrokerkeeperCertificateExpires
        expr: min by (resource, file) (brokerkeeper_certificate_renewal_timestamp_seconds) <= time()
        labels: {severity: warning}
        annotations:
          summary: "MqttBroker {{ $labels.resource }}: {{ $labels.file }} is due to be renewed."
      - alert: BrokerkeeperCertificateExpired
        expr: min by (resource, file) (brokerkeeper_certificate_expiry_timestamp_seconds) <= time()
        labels: {severity: critical}
        annotations:
          summary: "MqttBroker {{ $labels.resource }}: {{ $labels.file }} has expired, so devices cannot connect."
      - alert: BrokerkeeperMqttMessagesDropped
        # These are the broker's own metrics, from its `metrics.port`.
        expr: increase(mosquitto_publish_messages_dropped[10m]) > 0 or increase(emqx_delivery_dropped_queue_full[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The MQTT broker at {{ $labels.instance }} drops messages, since a session's queue is full. Bring its consumer back, or raise sessions.queueSize."
      - alert: BrokerkeeperKafkaBrokerDown
        # A rolling restart always has one broker down.
        expr: max by (resource) (brokerkeeper_cluster_brokers_down) > 0 unless on (resource) brokerkeeper_cluster_updating == 1
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.resource }} has a broker that is down."
      - alert: BrokerkeeperPartitionsOffline
        expr: max by (resource) (brokerkeeper_cluster_offline_partitions) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.resource }} has partitions with no leader."
      - alert: BrokerkeeperUnderReplicated
        expr: max by (resource) (brokerkeeper_cluster_under_replicated_partitions) > 0 unless on (resource) brokerkeeper_cluster_updating == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.resource }} has replicas that have fallen behind."
      - alert: BrokerkeeperCpuHigh
        expr: max by (resource) (brokerkeeper_cluster_cpu_percent) > 60
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.resource }} has a broker at over 60% of its CPU. Run brokerkeeper advise."
      - alert: BrokerkeeperDiskNearlyFull
        expr: max by (resource) (brokerkeeper_cluster_disk_percent) >= 85
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.resource }} has a disk that is 85% full or more. Raise its volumeSize."
      - alert: BrokerkeeperDiskFilling
        expr: min by (resource) (brokerkeeper_cluster_disk_full_seconds) < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.resource }} has a disk that will be full within a week."
      - alert: BrokerkeeperMoveStalled
        expr: max by (resource) (brokerkeeper_cluster_stalled_moves) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.resource }} has a move that its throttle keeps from ending."
      - alert: BrokerkeeperHealthUnknown
        expr: max by (kind, resource) (brokerkeeper_cluster_health{state="unknown"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.resource }} has a health that cannot be read. /status has the reason."
      - alert: BrokerkeeperManifestsBroken
        expr: brokerkeeper_source_ok == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The manifests cannot be loaded, so edits are not being applied. /status has the problems.
      - alert: BrokerkeeperNotPolling
        # With no resource there is nothing to read.
        expr: >-
          (time() - max(brokerkeeper_last_good_poll_timestamp_seconds) > 1800 and on () sum(brokerkeeper_resources) > 0)
          or absent(brokerkeeper_last_good_poll_timestamp_seconds)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: brokerkeeper is down, or has not read AWS for half an hour.
      - alert: BrokerkeeperConnectorDegraded
        expr: max by (resource) (brokerkeeper_cluster_health{kind="Connector",state="degraded"}) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Connector {{ $labels.resource }} has failed tasks, or none. Its workers' logs say why."
      - alert: BrokerkeeperStepIsSlow
        expr: max by (kind, resource) (brokerkeeper_busy_seconds > brokerkeeper_busy_limit_seconds)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.resource }} has been busy for half as long again as its estimate."
      - alert: BrokerkeeperStateLasts
        # AWS records no start for a state such as HEALING. Prometheus counts that time, across a restart or a failover.
        expr: >-
          count_over_time((max by (kind, resource) (brokerkeeper_busy_without_start))[1d:1m]) * 60
          > max by (kind, resource) (brokerkeeper_busy_limit_seconds and brokerkeeper_busy_without_start)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.resource }} has not settled for longer than its estimate, within a day."
      - alert: BrokerkeeperLastingDrift
        # Longer than a weekly maintenance window can explain.
        expr: max by (kind, resource) (max_over_time(brokerkeeper_drift[10m])) > 0
        for: 8d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.resource }} has differed from its manifest for eight days."
      - alert: BrokerkeeperThrottled
        expr: >-
          sum by (account, region) (rate(brokerkeeper_aws_throttles_total[15m]))
          / sum by (account, region) (rate(brokerkeeper_aws_calls_total[15m])) > 0.2
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "AWS throttles over a fifth of the calls in {{ $labels.region }} of account {{ $labels.account }}."
