# Tells kustomize where one of our manifests names another, so that a namePrefix reaches both.
nameReference:
  - kind: Configuration
    group: kafka.services.k8s.aws
    fieldSpecs:
      - {kind: Cluster, group: kafka.services.k8s.aws, path: metadata/annotations/brokerkeeper.dev\/configuration}
      - {kind: ServerlessCluster, group: kafka.services.k8s.aws, path: metadata/annotations/brokerkeeper.dev\/configuration}
  - kind: Cluster
    group: kafka.services.k8s.aws
    fieldSpecs:
      - {kind: VPCConnection, group: kafka.services.k8s.aws, path: spec/targetClusterRef/from/name}
      - {kind: Topic, group: brokerkeeper.dev, path: spec/clusterRef/from/name}
      - {kind: KafkaUser, group: brokerkeeper.dev, path: spec/clusterRef/from/name}
      - {kind: Connector, group: brokerkeeper.dev, path: spec/clusterRef/from/name}
      - {kind: Replicator, group: brokerkeeper.dev, path: spec/source/clusterRef/from/name}
      - {kind: Replicator, group: brokerkeeper.dev, path: spec/target/clusterRef/from/name}
  - kind: ServerlessCluster
    group: kafka.services.k8s.aws
    fieldSpecs:
      - {kind: Topic, group: brokerkeeper.dev, path: spec/clusterRef/from/name}
      - {kind: KafkaUser, group: brokerkeeper.dev, path: spec/clusterRef/from/name}
      - {kind: Connector, group: brokerkeeper.dev, path: spec/clusterRef/from/name}
      - {kind: Replicator, group: brokerkeeper.dev, path: spec/source/clusterRef/from/name}
      - {kind: Replicator, group: brokerkeeper.dev, path: spec/target/clusterRef/from/name}
  - kind: MqttBroker
    group: brokerkeeper.dev
    fieldSpecs:
      - {kind: Connector, group: brokerkeeper.dev, path: spec/mqtt/brokerRef/from/name}
# The name in AWS gets the prefix too. Otherwise two stages would claim one cluster.
namePrefix:
  - {kind: Cluster, group: kafka.services.k8s.aws, path: spec/name}
  - {kind: ServerlessCluster, group: kafka.services.k8s.aws, path: spec/name}
  - {kind: Configuration, group: kafka.services.k8s.aws, path: spec/name}
  - {kind: Connector, group: brokerkeeper.dev, path: spec/name}
  - {kind: Replicator, group: brokerkeeper.dev, path: spec/name}
