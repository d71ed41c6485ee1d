apiVersion: kafka.services.k8s.aws/v1alpha1
kind: Configuration
metadata:
  name: tuning
spec:
  name: tuning
  serverProperties: |
    num.partitions=3
---
apiVersion: kafka.services.k8s.aws/v1alpha1
kind: Cluster
metadata:
  name: orders
  annotations:
    brokerkeeper.dev/configuration: tuning
spec:
  name: orders
  kafkaVersion: 3.8.x
  numberOfBrokerNodes: 3
  brokerNodeGroupInfo:
    instanceType: kafka.m7g.large
    clientSubnets: [subnet-0a1b2c3d, subnet-1a2b3c4d, subnet-2a3b4c5d]
    securityGroups: [sg-0a1b2c3d]
    storageInfo:
      ebsStorageInfo:
        volumeSize: 100
    connectivityInfo:
      vpcConnectivity:
        clientAuthentication:
          sasl:
            iam:
              enabled: true
  clientAuthentication:
    sasl:
      iam:
        enabled: true
---
apiVersion: kafka.services.k8s.aws/v1alpha1
kind: VPCConnection
metadata:
  name: orders-clients
spec:
  targetClusterRef:
    from:
      name: orders
  authentication: SASL_IAM
  vpcID: vpc-0f1e2d3c
  clientSubnets: [subnet-0f1e2d3c, subnet-1f2e3d4c, subnet-2f3e4d5c]
  securityGroups: [sg-0f1e2d3c]
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: Topic
metadata:
  name: orders-created
spec:
  clusterRef:
    from:
      name: orders
  # Without it, the topic's name would get each stage's prefix.
  name: orders.created
  partitions: 3
