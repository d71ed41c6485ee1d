apiVersion: kafka.services.k8s.aws/v1alpha1
kind: Cluster
metadata: {name: orders}
spec:
  name: orders
  kafkaVersion: 3.9.x
  numberOfBrokerNodes: 3
  brokerNodeGroupInfo: {instanceType: kafka.m7g.large, clientSubnets: [subnet-a, subnet-b, subnet-c]}
  clientAuthentication: {sasl: {iam: {enabled: true}, scram: {enabled: true}}}
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: Topic
metadata: {name: orders.created}
spec: {clusterRef: {from: {name: orders}}, partitions: 12, configs: {retention.ms: 259200000}}
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: KafkaUser
metadata: {name: billing}
spec:
  clusterRef: {from: {name: orders}}
  scram: {kmsKeyID: alias/msk}    # the password is generated
  acl: [{allow: [read], topicPrefix: orders.}, {allow: [read], group: billing}]
