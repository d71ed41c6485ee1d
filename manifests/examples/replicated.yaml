# A cluster, a second one in another region, and the replicator that keeps a copy there.
apiVersion: kafka.services.k8s.aws/v1alpha1
kind: Cluster
metadata:
  name: payments
  annotations:
    services.k8s.aws/region: us-east-1
    brokerkeeper.dev/storage-autoscaling: max=2000,target=60
spec:
  name: payments
  kafkaVersion: 3.9.x
  numberOfBrokerNodes: 3
  brokerNodeGroupInfo:
    instanceType: kafka.m7g.large
    clientSubnets: [subnet-a, subnet-b, subnet-c]
    # A source in another region needs this, and the policy below.
    connectivityInfo: {vpcConnectivity: {clientAuthentication: {sasl: {iam: {enabled: true}}}}}
  clientAuthentication: {sasl: {iam: {enabled: true}}}
  policy: |
    {"Version": "2012-10-17", "Statement": [{
      "Effect": "Allow",
      "Principal": {"Service": "kafka.amazonaws.com"},
      "Action": ["kafka:CreateVpcConnection", "kafka:GetBootstrapBrokers", "kafka:DescribeClusterV2"],
      "Resource": "arn:aws:kafka:us-east-1:123456789012:cluster/payments/*"
    }]}
---
apiVersion: kafka.services.k8s.aws/v1alpha1
kind: Cluster
metadata:
  name: payments-standby
  annotations: {services.k8s.aws/region: us-west-2}
spec:
  name: payments-standby
  kafkaVersion: 3.9.x
  numberOfBrokerNodes: 3
  brokerNodeGroupInfo: {instanceType: kafka.m7g.large, clientSubnets: [subnet-x, subnet-y, subnet-z]}
  clientAuthentication: {sasl: {iam: {enabled: true}}}
---
apiVersion: brokerkeeper.dev/v1alpha1
kind: Replicator
metadata:
  name: payments-to-standby
  annotations: {services.k8s.aws/region: us-west-2}
spec:
  serviceExecutionRoleARN: arn:aws:iam::123456789012:role/msk-replicator
  source: {clusterRef: {from: {name: payments}}}
  target: {clusterRef: {from: {name: payments-standby}}}
  topics: {include: [.*], naming: IDENTICAL, startingPosition: EARLIEST}
