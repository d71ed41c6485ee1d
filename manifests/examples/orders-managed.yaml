apiVersion: kafka.services.k8s.aws/v1alpha1
kind: Cluster
metadata:
  name: orders
  annotations:
    brokerkeeper.dev/partitions: managed
    brokerkeeper.dev/move-rate: 50MiB
spec:
  name: orders
  kafkaVersion: 3.8.x
  numberOfBrokerNodes: 9
  brokerNodeGroupInfo:
    instanceType: kafka.m7g.xlarge
    clientSubnets:
      - subnet-0a11111111111111a
      - subnet-0b22222222222222b
      - subnet-0c33333333333333c
    securityGroups:
      - sg-0d44444444444444d
    storageInfo:
      ebsStorageInfo:
        volumeSize: 250
  clientAuthentication:
    unauthenticated:
      enabled: true
  encryptionInfo:
    encryptionInTransit:
      clientBroker: TLS_PLAINTEXT
      inCluster: true
  tags:
    team: checkout
