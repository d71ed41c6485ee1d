apiVersion: kafka.services.k8s.aws/v1alpha1
kind: Cluster
metadata: {name: orders, namespace: platform}
spec:
  name: orders
  kafkaVersion: 3.9.x
  numberOfBrokerNodes: 3
  brokerNodeGroupInfo: {instanceType: kafka.m7g.large, clientSubnets: [subnet-a, subnet-b, subnet-c]}
  clientAuthentication: {sasl: {iam: {enabled: true}, scram: {enabled: true}}}
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: Team
metadata: {name: billing, namespace: platform}
spec:
  clusterRef: {from: {name: orders}}
  namespaces: [billing]
  prefixes: [billing.]
  limits:
    partitions: 200
    configs: {retention.ms: {max: 604800000}}
    quotas: {default: {producerByteRate: 1048576}, max: {producerByteRate: 10485760}}
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: Team
metadata: {name: shipping, namespace: platform}
spec:
  clusterRef: {from: {name: orders}}
  namespaces: [shipping]
  prefixes: [shipping.]
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: Topic
metadata: {name: billing.invoices, namespace: billing}
spec:
  clusterRef: {from: {name: orders, namespace: platform}}
  partitions: 12
  sharedWith: [{team: shipping, allow: [read]}]
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: KafkaUser
metadata: {name: billing.api, namespace: billing}
spec:
  clusterRef: {from: {name: orders, namespace: platform}}
  scram: {kmsKeyID: alias/msk, overlap: 24h}
  acl: [{allow: [read, write], topicPrefix: billing.}]
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: KafkaUser
metadata: {name: shipping.labels, namespace: shipping}
spec:
  clusterRef: {from: {name: orders, namespace: platform}}
  scram: {kmsKeyID: alias/msk}
  acl: [{allow: [read], topic: billing.invoices}, {allow: [read], groupPrefix: shipping.}]
