apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configurations.kafka.services.k8s.aws
spec:
  group: kafka.services.k8s.aws
  scope: Namespaced
  names:
    kind: Configuration
    plural: configurations
    singular: configuration
    categories:
    - brokerkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Waiting for
      type: string
      jsonPath: .status.waitingFor
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Kafka broker properties, stored in MSK as numbered revisions.
        properties:
          spec:
            type: object
            properties:
              name:
                type: string
                description: The configuration's name in AWS. Required.
              serverProperties:
                type: string
                description: >-
                  Java properties, as plain text or in base64. Required; `""` is Kafka's
                  defaults. Only a change of meaning makes a revision.
              description:
                type: string
                description: Stored with a revision. A change to it alone makes one, and restarts no broker.
              kafkaVersions:
                type: array
                items:
                  type: string
                description: The versions that it is meant for. Cannot change.
            description: Kafka broker properties, stored in MSK as numbered revisions.
          status:
            type: object
            description: Conditions, the steps to come, what they wait for, and what AWS reports.
            x-kubernetes-preserve-unknown-fields: true
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.kafka.services.k8s.aws
spec:
  group: kafka.services.k8s.aws
  scope: Namespaced
  names:
    kind: Cluster
    plural: clusters
    singular: cluster
    categories:
    - brokerkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Waiting for
      type: string
      jsonPath: .status.waitingFor
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A provisioned MSK cluster.
        properties:
          spec:
            type: object
            properties:
              name:
                type: string
                description: The cluster's name in AWS. Required. Cannot change.
              tags:
                type: object
                additionalProperties:
                  type: string
                description: Tags. One that leaves this map is removed; those that others added stay.
              policy:
                type: string
                description: The cluster policy, as JSON text. Compared by meaning. `""` removes the policy.
              associatedSCRAMSecrets:
                type: array
                items:
                  type: string
                description: >-
                  The ARNs of all SCRAM secrets but those of a `KafkaUser`. Others are removed,
                  unless an annotation says to share.
              associatedSCRAMSecretRefs:
                type: array
                items:
                  description: A Kubernetes resource that stands for an id or an ARN.
                  type: object
                  properties:
                    from:
                      type: object
                      properties:
                        name:
                          description: Its `metadata.name`.
                          type: string
                        namespace:
                          description: Its namespace; by default the manifest's own.
                          type: string
                description: ACK `Secret` resources, in place of `associatedSCRAMSecrets`.
              kafkaVersion:
                type: string
                description: >-
                  Such as `3.9.x` or `3.9.x.kraft`. Required. Upgraded in as many hops as AWS
                  needs; never lowered.
              numberOfBrokerNodes:
                type: integer
                maximum: 1000
                minimum: 1
                description: A multiple of the number of subnets. Required.
              brokerNodeGroupInfo:
                type: object
                properties:
                  instanceType:
                    type: string
                    description: Such as `kafka.m7g.large` or `express.m7g.large`. Required.
                  clientSubnets:
                    type: array
                    items:
                      type: string
                    description: Two or three subnets, in distinct zones. Required. Cannot change.
                  clientSubnetRefs:
                    type: array
                    items:
                      description: A Kubernetes resource that stands for an id or an ARN.
                      type: object
                      properties:
                        from:
                          type: object
                          properties:
                            name:
                              description: Its `metadata.name`.
                              type: string
                            namespace:
                              description: Its namespace; by default the manifest's own.
                              type: string
                    description: ACK `Subnet` resources, in place of `clientSubnets`.
                  securityGroups:
                    type: array
                    items:
                      type: string
                    description: >-
                      By default the VPC's default group. A change is made on the brokers' network
                      interfaces.
                  securityGroupRefs:
                    type: array
                    items:
                      description: A Kubernetes resource that stands for an id or an ARN.
                      type: object
                      properties:
                        from:
                          type: object
                          properties:
                            name:
                              description: Its `metadata.name`.
                              type: string
                            namespace:
                              description: Its namespace; by default the manifest's own.
                              type: string
                    description: ACK `SecurityGroup` resources, in place of `securityGroups`.
                  brokerAZDistribution:
                    type: string
                    enum:
                    - DEFAULT
                    description: Cannot change.
                  connectivityInfo:
                    type: object
                    properties:
                      networkType:
                        type: string
                        enum:
                        - IPV4
                        - DUAL
                        description: There is no way back from `DUAL`.
                      publicAccess:
                        type: object
                        properties:
                          type:
                            type: string
                            enum:
                            - DISABLED
                            - SERVICE_PROVIDED_EIPS
                            description: Whether the brokers get public addresses.
                      vpcConnectivity:
                        type: object
                        properties:
                          clientAuthentication:
                            type: object
                            properties:
                              sasl:
                                type: object
                                properties:
                                  iam:
                                    type: object
                                    properties:
                                      enabled:
                                        type: boolean
                                        description: Whether clients can connect this way.
                                  scram:
                                    type: object
                                    properties:
                                      enabled:
                                        type: boolean
                                        description: Whether clients can connect this way.
                              tls:
                                type: object
                                properties:
                                  enabled:
                                    type: boolean
                                    description: Whether clients can connect this way.
                        description: Multi-VPC private connectivity, for each way to authenticate.
                  storageInfo:
                    type: object
                    properties:
                      ebsStorageInfo:
                        type: object
                        properties:
                          volumeSize:
                            type: integer
                            maximum: 16384
                            minimum: 1
                            description: >-
                              GiB for each broker. Grows by 10 or more, at most once in six hours; never
                              shrinks.
                          provisionedThroughput:
                            type: object
                            properties:
                              enabled:
                                type: boolean
                                description: Whether throughput is provisioned.
                              volumeThroughput:
                                type: integer
                                description: "MiB/s for each broker: from 250 up to what the instance type allows."
                                minimum: 0
              clientAuthentication:
                type: object
                properties:
                  sasl:
                    type: object
                    properties:
                      iam:
                        type: object
                        properties:
                          enabled:
                            type: boolean
                            description: Whether clients can connect this way.
                      scram:
                        type: object
                        properties:
                          enabled:
                            type: boolean
                            description: Whether clients can connect this way.
                  tls:
                    type: object
                    properties:
                      enabled:
                        type: boolean
                        description: Whether clients can connect with a certificate.
                      certificateAuthorityARNList:
                        type: array
                        items:
                          type: string
                        description: The private CAs whose certificates are accepted.
                  unauthenticated:
                    type: object
                    properties:
                      enabled:
                        type: boolean
                        description: Whether clients can connect this way.
              configurationInfo:
                type: object
                properties:
                  arn:
                    type: string
                    description: >-
                      A configuration, pinned to `revision`. To follow the latest, use the annotation
                      instead.
                  revision:
                    type: integer
                    description: The revision of `arn`.
                    minimum: 1
              encryptionInfo:
                type: object
                properties:
                  encryptionAtRest:
                    type: object
                    properties:
                      dataVolumeKMSKeyID:
                        type: string
                        description: The id, ARN or alias of a KMS key. Cannot change.
                  encryptionInTransit:
                    type: object
                    properties:
                      clientBroker:
                        type: string
                        enum:
                        - TLS
                        - TLS_PLAINTEXT
                        - PLAINTEXT
                        description: Between clients and brokers.
                      inCluster:
                        type: boolean
                        description: Between brokers. Cannot change.
              enhancedMonitoring:
                type: string
                enum:
                - DEFAULT
                - PER_BROKER
                - PER_TOPIC_PER_BROKER
                - PER_TOPIC_PER_PARTITION
                description: How detailed the CloudWatch metrics are.
              loggingInfo:
                type: object
                properties:
                  brokerLogs:
                    type: object
                    properties:
                      cloudWatchLogs:
                        type: object
                        properties:
                          enabled:
                            type: boolean
                            description: Whether broker logs go to CloudWatch Logs.
                          logGroup:
                            type: string
                            description: The log group's name.
                      firehose:
                        type: object
                        properties:
                          enabled:
                            type: boolean
                            description: Whether broker logs go to Firehose.
                          deliveryStream:
                            type: string
                            description: The stream's name.
                      s3:
                        type: object
                        properties:
                          enabled:
                            type: boolean
                            description: Whether broker logs go to S3.
                          bucket:
                            type: string
                            description: The bucket's name.
                          prefix:
                            type: string
                            description: What the objects' keys start with.
              openMonitoring:
                type: object
                properties:
                  prometheus:
                    type: object
                    properties:
                      jmxExporter:
                        type: object
                        properties:
                          enabledInBroker:
                            type: boolean
                            description: Whether each broker serves these metrics.
                      nodeExporter:
                        type: object
                        properties:
                          enabledInBroker:
                            type: boolean
                            description: Whether each broker serves these metrics.
              rebalancing:
                type: object
                properties:
                  status:
                    type: string
                    enum:
                    - ACTIVE
                    - PAUSED
                    description: Intelligent rebalancing. Express brokers only.
              storageMode:
                type: string
                enum:
                - LOCAL
                - TIERED
                description: There is no way back from `TIERED`.
            description: A provisioned MSK cluster.
          status:
            type: object
            description: Conditions, the steps to come, what they wait for, and what AWS reports.
            x-kubernetes-preserve-unknown-fields: true
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serverlessclusters.kafka.services.k8s.aws
spec:
  group: kafka.services.k8s.aws
  scope: Namespaced
  names:
    kind: ServerlessCluster
    plural: serverlessclusters
    singular: serverlesscluster
    categories:
    - brokerkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Waiting for
      type: string
      jsonPath: .status.waitingFor
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: "An MSK cluster in the form of the second API: serverless, or provisioned."
        properties:
          spec:
            type: object
            properties:
              name:
                type: string
                description: The cluster's name in AWS. Required. Cannot change.
              tags:
                type: object
                additionalProperties:
                  type: string
                description: Tags. One that leaves this map is removed; those that others added stay.
              policy:
                type: string
                description: The cluster policy, as JSON text. Compared by meaning. `""` removes the policy.
              associatedSCRAMSecrets:
                type: array
                items:
                  type: string
                description: >-
                  The ARNs of all SCRAM secrets but those of a `KafkaUser`. Others are removed,
                  unless an annotation says to share.
              associatedSCRAMSecretRefs:
                type: array
                items:
                  description: A Kubernetes resource that stands for an id or an ARN.
                  type: object
                  properties:
                    from:
                      type: object
                      properties:
                        name:
                          description: Its `metadata.name`.
                          type: string
                        namespace:
                          description: Its namespace; by default the manifest's own.
                          type: string
                description: ACK `Secret` resources, in place of `associatedSCRAMSecrets`.
              provisioned:
                type: object
                properties:
                  kafkaVersion:
                    type: string
                    description: >-
                      Such as `3.9.x` or `3.9.x.kraft`. Required. Upgraded in as many hops as AWS
                      needs; never lowered.
                  numberOfBrokerNodes:
                    type: integer
                    maximum: 1000
                    minimum: 1
                    description: A multiple of the number of subnets. Required.
                  brokerNodeGroupInfo:
                    type: object
                    properties:
                      instanceType:
                        type: string
                        description: Such as `kafka.m7g.large` or `express.m7g.large`. Required.
                      clientSubnets:
                        type: array
                        items:
                          type: string
                        description: Two or three subnets, in distinct zones. Required. Cannot change.
                      clientSubnetRefs:
                        type: array
                        items:
                          description: A Kubernetes resource that stands for an id or an ARN.
                          type: object
                          properties:
                            from:
                              type: object
                              properties:
                                name:
                                  description: Its `metadata.name`.
                                  type: string
                                namespace:
                                  description: Its namespace; by default the manifest's own.
                                  type: string
                        description: ACK `Subnet` resources, in place of `clientSubnets`.
                      securityGroups:
                        type: array
                        items:
                          type: string
                        description: >-
                          By default the VPC's default group. A change is made on the brokers' network
                          interfaces.
                      securityGroupRefs:
                        type: array
                        items:
                          description: A Kubernetes resource that stands for an id or an ARN.
                          type: object
                          properties:
                            from:
                              type: object
                              properties:
                                name:
                                  description: Its `metadata.name`.
                                  type: string
                                namespace:
                                  description: Its namespace; by default the manifest's own.
                                  type: string
                        description: ACK `SecurityGroup` resources, in place of `securityGroups`.
                      brokerAZDistribution:
                        type: string
                        enum:
                        - DEFAULT
                        description: Cannot change.
                      connectivityInfo:
                        type: object
                        properties:
                          networkType:
                            type: string
                            enum:
                            - IPV4
                            - DUAL
                            description: There is no way back from `DUAL`.
                          publicAccess:
                            type: object
                            properties:
                              type:
                                type: string
                                enum:
                                - DISABLED
                                - SERVICE_PROVIDED_EIPS
                                description: Whether the brokers get public addresses.
                          vpcConnectivity:
                            type: object
                            properties:
                              clientAuthentication:
                                type: object
                                properties:
                                  sasl:
                                    type: object
                                    properties:
                                      iam:
                                        type: object
                                        properties:
                                          enabled:
                                            type: boolean
                                            description: Whether clients can connect this way.
                                      scram:
                                        type: object
                                        properties:
                                          enabled:
                                            type: boolean
                                            description: Whether clients can connect this way.
                                  tls:
                                    type: object
                                    properties:
                                      enabled:
                                        type: boolean
                                        description: Whether clients can connect this way.
                            description: Multi-VPC private connectivity, for each way to authenticate.
                      storageInfo:
                        type: object
                        properties:
                          ebsStorageInfo:
                            type: object
                            properties:
                              volumeSize:
                                type: integer
                                maximum: 16384
                                minimum: 1
                                description: >-
                                  GiB for each broker. Grows by 10 or more, at most once in six hours; never
                                  shrinks.
                              provisionedThroughput:
                                type: object
                                properties:
                                  enabled:
                                    type: boolean
                                    description: Whether throughput is provisioned.
                                  volumeThroughput:
                                    type: integer
                                    description: "MiB/s for each broker: from 250 up to what the instance type allows."
                                    minimum: 0
                  clientAuthentication:
                    type: object
                    properties:
                      sasl:
                        type: object
                        properties:
                          iam:
                            type: object
                            properties:
                              enabled:
                                type: boolean
                                description: Whether clients can connect this way.
                          scram:
                            type: object
                            properties:
                              enabled:
                                type: boolean
                                description: Whether clients can connect this way.
                      tls:
                        type: object
                        properties:
                          enabled:
                            type: boolean
                            description: Whether clients can connect with a certificate.
                          certificateAuthorityARNList:
                            type: array
                            items:
                              type: string
                            description: The private CAs whose certificates are accepted.
                      unauthenticated:
                        type: object
                        properties:
                          enabled:
                            type: boolean
                            description: Whether clients can connect this way.
                  configurationInfo:
                    type: object
                    properties:
                      arn:
                        type: string
                        description: >-
                          A configuration, pinned to `revision`. To follow the latest, use the annotation
                          instead.
                      revision:
                        type: integer
                        description: The revision of `arn`.
                        minimum: 1
                  encryptionInfo:
                    type: object
                    properties:
                      encryptionAtRest:
                        type: object
                        properties:
                          dataVolumeKMSKeyID:
                            type: string
                            description: The id, ARN or alias of a KMS key. Cannot change.
                      encryptionInTransit:
                        type: object
                        properties:
                          clientBroker:
                            type: string
                            enum:
                            - TLS
                            - TLS_PLAINTEXT
                            - PLAINTEXT
                            description: Between clients and brokers.
                          inCluster:
                            type: boolean
                            description: Between brokers. Cannot change.
                  enhancedMonitoring:
                    type: string
                    enum:
                    - DEFAULT
                    - PER_BROKER
                    - PER_TOPIC_PER_BROKER
                    - PER_TOPIC_PER_PARTITION
                    description: How detailed the CloudWatch metrics are.
                  loggingInfo:
                    type: object
                    properties:
                      brokerLogs:
                        type: object
                        properties:
                          cloudWatchLogs:
                            type: object
                            properties:
                              enabled:
                                type: boolean
                                description: Whether broker logs go to CloudWatch Logs.
                              logGroup:
                                type: string
                                description: The log group's name.
                          firehose:
                            type: object
                            properties:
                              enabled:
                                type: boolean
                                description: Whether broker logs go to Firehose.
                              deliveryStream:
                                type: string
                                description: The stream's name.
                          s3:
                            type: object
                            properties:
                              enabled:
                                type: boolean
                                description: Whether broker logs go to S3.
                              bucket:
                                type: string
                                description: The bucket's name.
                              prefix:
                                type: string
                                description: What the objects' keys start with.
                  openMonitoring:
                    type: object
                    properties:
                      prometheus:
                        type: object
                        properties:
                          jmxExporter:
                            type: object
                            properties:
                              enabledInBroker:
                                type: boolean
                                description: Whether each broker serves these metrics.
                          nodeExporter:
                            type: object
                            properties:
                              enabledInBroker:
                                type: boolean
                                description: Whether each broker serves these metrics.
                  rebalancing:
                    type: object
                    properties:
                      status:
                        type: string
                        enum:
                        - ACTIVE
                        - PAUSED
                        description: Intelligent rebalancing. Express brokers only.
                  storageMode:
                    type: string
                    enum:
                    - LOCAL
                    - TIERED
                    description: There is no way back from `TIERED`.
                description: The broker fields of a `Cluster`. Not together with `serverless`.
              serverless:
                type: object
                properties:
                  clientAuthentication:
                    type: object
                    properties:
                      sasl:
                        type: object
                        properties:
                          iam:
                            type: object
                            properties:
                              enabled:
                                type: boolean
                                description: Whether clients can connect this way.
                  vpcConfigs:
                    type: array
                    items:
                      type: object
                      properties:
                        subnetIDs:
                          description: Two or more subnets, in distinct zones.
                          type: array
                          items:
                            type: string
                        securityGroupIDs:
                          description: By default the VPC's default group.
                          type: array
                          items:
                            type: string
                    description: One to five VPCs. Required.
                description: A serverless cluster. Nothing in here can change.
            description: "An MSK cluster in the form of the second API: serverless, or provisioned."
          status:
            type: object
            description: Conditions, the steps to come, what they wait for, and what AWS reports.
            x-kubernetes-preserve-unknown-fields: true
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vpcconnections.kafka.services.k8s.aws
spec:
  group: kafka.services.k8s.aws
  scope: Namespaced
  names:
    kind: VPCConnection
    plural: vpcconnections
    singular: vpcconnection
    categories:
    - brokerkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Waiting for
      type: string
      jsonPath: .status.waitingFor
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A private connection from a client's VPC to a cluster. Only its tags can change.
        properties:
          spec:
            type: object
            properties:
              authentication:
                type: string
                description: How clients authenticate. Required.
                enum:
                - SASL_IAM
                - SASL_SCRAM
                - TLS
              targetClusterARN:
                type: string
                description: The cluster's ARN. This or `targetClusterRef` is required.
              targetClusterRef:
                type: object
                properties:
                  from:
                    type: object
                    properties:
                      name:
                        type: string
                        description: Its `metadata.name`.
                      namespace:
                        type: string
                        description: Its namespace; by default the manifest's own.
                description: A `Cluster` manifest, in place of `targetClusterARN`.
              vpcID:
                type: string
                description: The client's VPC. Required.
              vpcRef:
                type: object
                properties:
                  from:
                    type: object
                    properties:
                      name:
                        type: string
                        description: Its `metadata.name`.
                      namespace:
                        type: string
                        description: Its namespace; by default the manifest's own.
                description: An ACK `VPC` resource, in place of `vpcID`.
              clientSubnets:
                type: array
                items:
                  type: string
                description: As many subnets as the cluster has, in the same zones. Required.
              clientSubnetRefs:
                type: array
                items:
                  description: A Kubernetes resource that stands for an id or an ARN.
                  type: object
                  properties:
                    from:
                      type: object
                      properties:
                        name:
                          description: Its `metadata.name`.
                          type: string
                        namespace:
                          description: Its namespace; by default the manifest's own.
                          type: string
                description: ACK `Subnet` resources, in place of `clientSubnets`.
              securityGroups:
                type: array
                items:
                  type: string
                description: The groups of the connection's network interfaces. Required.
              securityGroupRefs:
                type: array
                items:
                  description: A Kubernetes resource that stands for an id or an ARN.
                  type: object
                  properties:
                    from:
                      type: object
                      properties:
                        name:
                          description: Its `metadata.name`.
                          type: string
                        namespace:
                          description: Its namespace; by default the manifest's own.
                          type: string
                description: ACK `SecurityGroup` resources, in place of `securityGroups`.
              tags:
                type: object
                additionalProperties:
                  type: string
                description: Tags. One that leaves this map is removed; those that others added stay.
            description: A private connection from a client's VPC to a cluster. Only its tags can change.
          status:
            type: object
            description: Conditions, the steps to come, what they wait for, and what AWS reports.
            x-kubernetes-preserve-unknown-fields: true
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teams.brokerkeeper.dev
spec:
  group: brokerkeeper.dev
  scope: Namespaced
  names:
    kind: Team
    plural: teams
    singular: team
    categories:
    - brokerkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Waiting for
      type: string
      jsonPath: .status.waitingFor
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: >-
          The part of a cluster that some namespaces may use. Only the cluster's owner
          declares it, in the cluster's namespace.
        properties:
          spec:
            type: object
            properties:
              clusterRef:
                type: object
                properties:
                  from:
                    type: object
                    properties:
                      name:
                        type: string
                        description: Its `metadata.name`.
                      namespace:
                        type: string
                        description: Its namespace; by default the manifest's own.
                description: A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required.
              clusterARN:
                type: string
                description: In place of `clusterRef`.
              name:
                type: string
                description: The name that `sharedWith` uses; by default `metadata.name`. Cannot change.
              namespaces:
                type: array
                items:
                  type: string
                description: >-
                  Required. The `metadata.namespace` of the team's manifests, in files too. None
                  can be in two teams.
              prefixes:
                type: array
                items:
                  type: string
                description: >-
                  Required. What the names of its topics, groups, transactional ids and users
                  start with. None can overlap another team's.
              limits:
                type: object
                properties:
                  partitions:
                    type: integer
                    description: Of all topics under the prefixes, whoever has made them.
                    minimum: 0
                  configs:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        min:
                          type: integer
                          maximum: 9007199254740991
                          minimum: 0
                        max:
                          type: integer
                          maximum: 9007199254740991
                          description: A retention of -1 is above it.
                          minimum: 0
                    description: >-
                      Bounds for topic configs that are numbers, such as `retention.ms`. An inherited
                      value counts too.
                  quotas:
                    type: object
                    properties:
                      default:
                        type: object
                        properties:
                          producerByteRate:
                            type: integer
                            maximum: 9007199254740991
                            description: Bytes a second that each broker takes from it.
                            minimum: 1
                          consumerByteRate:
                            type: integer
                            maximum: 9007199254740991
                            description: Bytes a second that each broker sends to it.
                            minimum: 1
                          requestPercentage:
                            type: number
                            description: Its share of each broker's threads, where 100 is one thread.
                          controllerMutationRate:
                            type: number
                            description: Partitions that it may create or delete in a second.
                        description: What each of the team's users has, unless it declares another value.
                      max:
                        type: object
                        properties:
                          producerByteRate:
                            type: integer
                            maximum: 9007199254740991
                            description: Bytes a second that each broker takes from it.
                            minimum: 1
                          consumerByteRate:
                            type: integer
                            maximum: 9007199254740991
                            description: Bytes a second that each broker sends to it.
                            minimum: 1
                          requestPercentage:
                            type: number
                            description: Its share of each broker's threads, where 100 is one thread.
                          controllerMutationRate:
                            type: number
                            description: Partitions that it may create or delete in a second.
                        description: >-
                          The most that a user may declare. It is also the default, where there is no
                          other.
                  connectors:
                    type: object
                    properties:
                      roleARNs:
                        type: array
                        items:
                          type: string
                        description: >-
                          The roles that its connectors may run under, at most eight. A trailing `*`
                          stands for any rest. With none, it can have no connector.
                      securityGroupIDs:
                        type: array
                        items:
                          type: string
                        description: The groups that they may be in beside the cluster's own, at most eight.
                      mcus:
                        type: integer
                        description: The most MCUs of one connector, with autoscaling at its maximum.
                        minimum: 0
                description: A limit refuses new values, and changes nothing that exists.
            description: >-
              The part of a cluster that some namespaces may use. Only the cluster's owner
              declares it, in the cluster's namespace.
          status:
            type: object
            description: Conditions, the steps to come, what they wait for, and what AWS reports.
            x-kubernetes-preserve-unknown-fields: true
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topics.brokerkeeper.dev
spec:
  group: brokerkeeper.dev
  scope: Namespaced
  names:
    kind: Topic
    plural: topics
    singular: topic
    categories:
    - brokerkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Waiting for
      type: string
      jsonPath: .status.waitingFor
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: "A Kafka topic. It is deleted only with `services.k8s.aws/deletion-policy: delete`."
        properties:
          spec:
            type: object
            properties:
              clusterRef:
                type: object
                properties:
                  from:
                    type: object
                    properties:
                      name:
                        type: string
                        description: Its `metadata.name`.
                      namespace:
                        type: string
                        description: Its namespace; by default the manifest's own.
                description: A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required.
              clusterARN:
                type: string
                description: In place of `clusterRef`.
              name:
                type: string
                description: The topic's name; by default `metadata.name`. Another name is another topic.
              partitions:
                type: integer
                maximum: 100000
                minimum: 1
                description: Required. It only grows.
              replicationFactor:
                type: integer
                maximum: 1000
                minimum: 1
                description: >-
                  A new topic has 3 by default, or 2 on two brokers. A change needs a route to
                  the brokers.
              configs:
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  Kafka's topic configs. They are compared by meaning. One that leaves this map
                  is removed, and one that somebody else set stays.
              sharedWith:
                type: array
                items:
                  type: object
                  properties:
                    team:
                      description: Required. The name of a `Team` of the cluster.
                      type: string
                    allow:
                      description: Required. Either allows `describe` and `describeConfigs` too.
                      type: array
                      items:
                        type: string
                        enum:
                        - read
                        - write
                description: >-
                  The other teams whose users may declare rules for this topic. Taking one off
                  the list revokes those.
            description: "A Kafka topic. It is deleted only with `services.k8s.aws/deletion-policy: delete`."
          status:
            type: object
            description: Conditions, the steps to come, what they wait for, and what AWS reports.
            x-kubernetes-preserve-unknown-fields: true
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kafkausers.brokerkeeper.dev
spec:
  group: brokerkeeper.dev
  scope: Namespaced
  names:
    kind: KafkaUser
    plural: kafkausers
    singular: kafkauser
    categories:
    - brokerkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Waiting for
      type: string
      jsonPath: .status.waitingFor
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: >-
          A principal of a cluster, with all of its ACLs and its quotas. It has one of
          `scram`, `principal` and `iam`.
        properties:
          spec:
            type: object
            properties:
              clusterRef:
                type: object
                properties:
                  from:
                    type: object
                    properties:
                      name:
                        type: string
                        description: Its `metadata.name`.
                      namespace:
                        type: string
                        description: Its namespace; by default the manifest's own.
                description: A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required.
              clusterARN:
                type: string
                description: In place of `clusterRef`.
              name:
                type: string
                description: The SCRAM user's name; by default `metadata.name`. Cannot change.
              scram:
                type: object
                properties:
                  kmsKeyID:
                    type: string
                    description: >-
                      The KMS key of the secret. Required, since MSK takes no secret under AWS's
                      default key. Cannot change.
                  passwordFrom:
                    type: object
                    properties:
                      secretsManager:
                        type: string
                        description: >-
                          The name or ARN of a secret in Secrets Manager. Each new version of it is
                          copied.
                      jsonKey:
                        type: string
                        description: "When its value is a JSON object: the key to take."
                      secretKeyRef:
                        type: object
                        properties:
                          name:
                            type: string
                            description: A Secret of the manifest's own namespace.
                          key:
                            type: string
                            description: One of its keys.
                        description: In place of `secretsManager`, under the operator. Each new value is copied.
                    description: By default a password is generated.
                  overlap:
                    type: string
                    description: >-
                      Two logins take turns, and the old one works for this long after a rotation,
                      such as `24h`.
              principal:
                type: string
                description: >-
                  Such as `User:CN=billing` for mutual TLS, or `User:legacy` for a password that
                  is kept elsewhere.
              iam:
                type: boolean
                description: >-
                  For an application that logs in with IAM. Nothing is written, and `brokerkeeper
                  policy` prints its policy.
              acl:
                type: array
                items:
                  type: object
                  properties:
                    allow:
                      description: The operations that are allowed.
                      type: array
                      items:
                        type: string
                        enum:
                        - all
                        - read
                        - write
                        - create
                        - delete
                        - alter
                        - describe
                        - clusterAction
                        - describeConfigs
                        - alterConfigs
                        - idempotentWrite
                        - createTokens
                        - describeTokens
                        - twoPhaseCommit
                    deny:
                      description: In place of `allow`. It counts over any rule that allows.
                      type: array
                      items:
                        type: string
                        enum:
                        - all
                        - read
                        - write
                        - create
                        - delete
                        - alter
                        - describe
                        - clusterAction
                        - describeConfigs
                        - alterConfigs
                        - idempotentWrite
                        - createTokens
                        - describeTokens
                        - twoPhaseCommit
                    topic:
                      description: A topic's name, or `*`. A rule has this, or one of those below.
                      type: string
                    topicPrefix:
                      description: Every topic whose name starts so.
                      type: string
                    group:
                      description: A consumer group's name, or `*`.
                      type: string
                    groupPrefix:
                      description: Every group whose name starts so.
                      type: string
                    transactionalID:
                      description: A transactional id, or `*`.
                      type: string
                    transactionalIDPrefix:
                      description: Every transactional id that starts so.
                      type: string
                    delegationToken:
                      description: A delegation token's id, or `*`.
                      type: string
                    delegationTokenPrefix:
                      description: Every delegation token whose id starts so.
                      type: string
                    user:
                      description: A principal on whose behalf tokens are made, or `*`.
                      type: string
                    userPrefix:
                      description: Every such principal that starts so.
                      type: string
                    cluster:
                      description: "`true` for the cluster itself."
                      type: boolean
                    host:
                      description: One client's IP address; by default any.
                      type: string
                description: The principal's other ACLs are removed.
              quotas:
                type: object
                properties:
                  producerByteRate:
                    type: integer
                    maximum: 9007199254740991
                    description: Bytes a second that each broker takes from it.
                    minimum: 1
                  consumerByteRate:
                    type: integer
                    maximum: 9007199254740991
                    description: Bytes a second that each broker sends to it.
                    minimum: 1
                  requestPercentage:
                    type: number
                    description: Its share of each broker's threads, where 100 is one thread.
                  controllerMutationRate:
                    type: number
                    description: Partitions that it may create or delete in a second.
                description: >-
                  One that leaves this map is removed, and one that the manifest never had stays
                  as it is.
              verbatim:
                type: boolean
                description: >-
                  Takes the principal and the rules even where they look like mistakes. `import`
                  writes it for such ACLs.
            description: >-
              A principal of a cluster, with all of its ACLs and its quotas. It has one of
              `scram`, `principal` and `iam`.
          status:
            type: object
            description: Conditions, the steps to come, what they wait for, and what AWS reports.
            x-kubernetes-preserve-unknown-fields: true
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: replicators.brokerkeeper.dev
spec:
  group: brokerkeeper.dev
  scope: Namespaced
  names:
    kind: Replicator
    plural: replicators
    singular: replicator
    categories:
    - brokerkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Waiting for
      type: string
      jsonPath: .status.waitingFor
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: >-
          Copies topics and consumer offsets from one cluster to another, in the same
          region or in the target's.
        properties:
          spec:
            type: object
            properties:
              name:
                type: string
                description: Its name in AWS; by default `metadata.name`. Cannot change.
              description:
                type: string
                description: Cannot change.
              serviceExecutionRoleARN:
                type: string
                description: The role with which it reaches both clusters. Required. Cannot change.
              source:
                type: object
                properties:
                  clusterRef:
                    type: object
                    properties:
                      from:
                        type: object
                        properties:
                          name:
                            type: string
                            description: Its `metadata.name`.
                          namespace:
                            type: string
                            description: Its namespace; by default the manifest's own.
                    description: >-
                      A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required.
                      Cannot change.
                  clusterARN:
                    type: string
                    description: In place of `clusterRef`.
                  subnetIDs:
                    type: array
                    items:
                      type: string
                    description: By default the cluster's own. Cannot change.
                  securityGroupIDs:
                    type: array
                    items:
                      type: string
                    description: >-
                      By default the cluster's own, and none for a source in another region. Cannot
                      change.
              target:
                type: object
                properties:
                  clusterRef:
                    type: object
                    properties:
                      from:
                        type: object
                        properties:
                          name:
                            type: string
                            description: Its `metadata.name`.
                          namespace:
                            type: string
                            description: Its namespace; by default the manifest's own.
                    description: >-
                      A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required.
                      Cannot change.
                  clusterARN:
                    type: string
                    description: In place of `clusterRef`.
                  subnetIDs:
                    type: array
                    items:
                      type: string
                    description: By default the cluster's own. Cannot change.
                  securityGroupIDs:
                    type: array
                    items:
                      type: string
                    description: >-
                      By default the cluster's own, and none for a source in another region. Cannot
                      change.
              compression:
                type: string
                description: Of the records on the target; by default `NONE`. Cannot change.
                enum:
                - NONE
                - GZIP
                - SNAPPY
                - LZ4
                - ZSTD
              topics:
                type: object
                properties:
                  include:
                    type: array
                    items:
                      type: string
                    description: Regular expressions. Required.
                  exclude:
                    type: array
                    items:
                      type: string
                    description: Regular expressions.
                  copyConfigs:
                    type: boolean
                    description: Keep the copies' configs equal to the topics'; by default true.
                  copyACLs:
                    type: boolean
                    description: And their ACLs; by default true.
                  detectNew:
                    type: boolean
                    description: Copy new topics and partitions too; by default true.
                  startingPosition:
                    type: string
                    description: By default `LATEST`, which leaves out the records that are there. Cannot change.
                    enum:
                    - LATEST
                    - EARLIEST
                  naming:
                    type: string
                    description: Of the copies; by default prefixed. Cannot change.
                    enum:
                    - PREFIXED_WITH_SOURCE_CLUSTER_ALIAS
                    - IDENTICAL
              consumerGroups:
                type: object
                properties:
                  include:
                    type: array
                    items:
                      type: string
                    description: Regular expressions; by default `.*`.
                  exclude:
                    type: array
                    items:
                      type: string
                    description: Regular expressions.
                  detectNew:
                    type: boolean
                    description: Copy new groups too; by default true.
                  syncOffsets:
                    type: boolean
                    description: Write their offsets on the target; by default true.
                  offsetSyncMode:
                    type: string
                    description: "`ENHANCED` needs a second replicator in the other direction. Cannot change."
                    enum:
                    - LEGACY
                    - ENHANCED
              logs:
                type: object
                properties:
                  logGroup:
                    type: string
                    description: A CloudWatch log group. `""` turns it off, as for the next two.
                  deliveryStream:
                    type: string
                    description: A Firehose stream.
                  bucket:
                    type: string
                    description: An S3 bucket.
                  prefix:
                    type: string
                    description: In that bucket.
              tags:
                type: object
                additionalProperties:
                  type: string
                description: Tags. One that leaves this map is removed; those that others added stay.
            description: >-
              Copies topics and consumer offsets from one cluster to another, in the same
              region or in the target's.
          status:
            type: object
            description: Conditions, the steps to come, what they wait for, and what AWS reports.
            x-kubernetes-preserve-unknown-fields: true
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: connectors.brokerkeeper.dev
spec:
  group: brokerkeeper.dev
  scope: Namespaced
  names:
    kind: Connector
    plural: connectors
    singular: connector
    categories:
    - brokerkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Waiting for
      type: string
      jsonPath: .status.waitingFor
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: >-
          A connector of MSK Connect. Its plugin and its worker configuration are made
          for it.
        properties:
          spec:
            type: object
            properties:
              name:
                type: string
                description: >-
                  Its name in AWS; by default `metadata.name`. Its position goes by this name.
                  Cannot change.
              description:
                type: string
                description: A change replaces the connector.
              clusterRef:
                type: object
                properties:
                  from:
                    type: object
                    properties:
                      name:
                        type: string
                        description: Its `metadata.name`.
                      namespace:
                        type: string
                        description: Its namespace; by default the manifest's own.
                description: >-
                  A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required.
                  A change replaces the connector, which starts again from nothing.
              clusterARN:
                type: string
                description: In place of `clusterRef`.
              connectVersion:
                type: string
                description: Of Kafka Connect, such as `3.7.x`. Required. A change replaces the connector.
              plugin:
                type: string
                description: >-
                  A JAR or ZIP file, as `s3://BUCKET/KEY` or `s3://BUCKET/KEY?versionId=ID`, or
                  the ARN of a custom plugin. Required.
              roleARN:
                type: string
                description: The role that the workers run under. Required. A change replaces the connector.
              login:
                type: string
                description: "How it logs in: with IAM, or unauthenticated over TLS or in plaintext. By default the first of these that the cluster has. A change replaces the connector."
                enum:
                - IAM
                - TLS
                - PLAINTEXT
              subnetIDs:
                type: array
                items:
                  type: string
                description: Of the workers; by default the cluster's own. A change replaces the connector.
              securityGroupIDs:
                type: array
                items:
                  type: string
                description: Of the workers; by default the cluster's own. A change replaces the connector.
              networkType:
                type: string
                description: By default `IPV4`. A change replaces the connector.
                enum:
                - IPV4
                - DUAL
              capacity:
                type: object
                properties:
                  mcu:
                    type: integer
                    description: "Of each worker: 1, 2, 4 or 8, and by default 1. An MCU is one vCPU and 4 GiB."
                    minimum: 0
                  workers:
                    type: integer
                    description: This, or both `minWorkers` and `maxWorkers`, is required.
                    minimum: 1
                  minWorkers:
                    type: integer
                    minimum: 1
                  maxWorkers:
                    type: integer
                    minimum: 1
                  scaleInCPU:
                    type: integer
                    maximum: 100
                    minimum: 1
                    description: Below this percentage of CPU a worker goes; by default 20.
                  scaleOutCPU:
                    type: integer
                    maximum: 100
                    minimum: 1
                    description: Above this percentage of CPU a worker is added; by default 80.
                  maxTasks:
                    type: integer
                    description: Autoscaling overrides `tasks.max`, up to this. It is at least `maxWorkers`.
                    minimum: 1
                description: Required.
              worker:
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  The workers' properties. Both converters are `StringConverter` by default, and
                  `offset.storage.topic` stays as it is.
              config:
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  The connector's properties, with `connector.class` and `tasks.max`. Required. A
                  new class replaces the connector.
              topics:
                type: array
                items:
                  type: string
                description: >-
                  The topics that it reads or writes, if `config` does not show them. A trailing
                  `*` stands for any rest.
              mqtt:
                type: object
                properties:
                  brokerRef:
                    type: object
                    properties:
                      from:
                        type: object
                        properties:
                          name:
                            type: string
                            description: Its `metadata.name`.
                          namespace:
                            type: string
                            description: Its namespace; by default the manifest's own.
                    description: An `MqttBroker` on EC2, in the same namespace. Required.
                  user:
                    type: string
                    description: One of that broker's `users`. Required.
                  port:
                    type: integer
                    description: Of the listener; by default the lowest that is exposed.
                    minimum: 0
                    maximum: 65535
                description: >-
                  The broker and the user that `${mqtt:url}`, `${mqtt:username}` and
                  `${mqtt:password}` stand for in `config`.
              logs:
                type: object
                properties:
                  logGroup:
                    type: string
                    description: A CloudWatch log group.
                  deliveryStream:
                    type: string
                    description: A Firehose stream.
                  bucket:
                    type: string
                    description: An S3 bucket.
                  prefix:
                    type: string
                    description: In that bucket.
                description: Where the workers' logs go. A change replaces the connector.
              state:
                type: string
                description: By default `running`.
                enum:
                - running
                - paused
              tags:
                type: object
                additionalProperties:
                  type: string
                description: Tags. One that leaves this map is removed; those that others added stay.
            description: >-
              A connector of MSK Connect. Its plugin and its worker configuration are made
              for it.
          status:
            type: object
            description: Conditions, the steps to come, what they wait for, and what AWS reports.
            x-kubernetes-preserve-unknown-fields: true
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mqttbrokers.brokerkeeper.dev
spec:
  group: brokerkeeper.dev
  scope: Namespaced
  names:
    kind: MqttBroker
    plural: mqttbrokers
    singular: mqttbroker
    categories:
    - brokerkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.kubernetes.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Waiting for
      type: string
      jsonPath: .status.waitingFor
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: >-
          An MQTT broker. Users, rules and certificates are reloaded. Any other change
          replaces it with a checked new one.
        properties:
          spec:
            type: object
            properties:
              engine:
                type: string
                enum:
                - mosquitto
                - nanomq
                - emqx
                description: Required.
              version:
                type: string
                description: >-
                  The version of the engine's official image, such as `2.0.20`. This or `image`
                  is required.
              image:
                type: string
                description: A container image, pinned by tag or digest.
              allowAnonymous:
                type: boolean
                description: Whether clients may connect with no user name. Off by default.
              listeners:
                type: array
                items:
                  type: object
                  properties:
                    protocol:
                      description: "`ws` and `wss` are WebSocket, at the path `/mqtt`. By default `tcp`."
                      type: string
                      enum:
                      - tcp
                      - tls
                      - ws
                      - wss
                    port:
                      description: By default 1883, 8883, 8083 and 8084 in that order.
                      type: integer
                      maximum: 65535
                      minimum: 1
                    certificate:
                      description: "For `tls` and `wss`: the name of the file with the certificate chain."
                      type: string
                    key:
                      description: "For `tls` and `wss`: the name of the file with the private key."
                      type: string
                    tlsVersions:
                      description: "For `tls` and `wss`: these versions alone. By default, as the engine has it. Not on NanoMQ."
                      type: array
                      items:
                        type: string
                        enum:
                        - TLSv1.2
                        - TLSv1.3
                    clientCertificates:
                      description: "For `tls` and `wss`: every client needs a certificate, whose common name is its user. Not on NanoMQ."
                      type: object
                      properties:
                        ca:
                          description: The name of the file with the authorities that sign them. Required.
                          type: string
                        revocationList:
                          description: >-
                            The name of the file with a revocation list, in PEM, from each authority. On
                            EMQX, only for `tls`.
                          type: string
                        checkCertificate:
                          description: >-
                            The name of the file with one valid certificate, with which the check at boot
                            logs in.
                          type: string
                        checkKey:
                          description: The name of the file with its key.
                          type: string
                        revokedCertificate:
                          description: >-
                            The name of the file with one certificate that is on the list, which the check
                            at boot must see turned away.
                          type: string
                        revokedKey:
                          description: The name of the file with its key.
                          type: string
                    ipv6:
                      description: Whether it takes IPv6 as well as IPv4. Not on NanoMQ.
                      type: boolean
                    clientIDs:
                      description: >-
                        With `user`, a client's id is its user's name, so nobody can take its session,
                        and each user has one connection. That is the default where each device has its
                        own login. Not on NanoMQ.
                      type: string
                      enum:
                      - user
                      - any
                    exposed:
                      description: >-
                        Whether it is on a `LoadBalancer` or `NodePort` Service, and open to public
                        ranges of `ingress`. By default, plaintext is not where there is TLS.
                      type: boolean
                description: By default, TCP on port 1883.
              users:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: Up to 64 letters, digits and `. _ @ -`. Required.
                      type: string
                    passwordFrom:
                      description: >-
                        By default a password is generated, into Secrets Manager or the Secret
                        `NAME-generated`.
                      type: object
                      properties:
                        secretsManager:
                          description: The name or ARN of a secret in Secrets Manager.
                          type: string
                        parameter:
                          description: The name of an SSM parameter, in place of `secretsManager`.
                          type: string
                        secretKeyRef:
                          description: On Kubernetes, in place of both.
                          type: object
                          properties:
                            name:
                              description: A Secret of the manifest's own namespace.
                              type: string
                            key:
                              description: One of its keys.
                              type: string
                        jsonKey:
                          description: "When the value is a JSON object: the key to take."
                          type: string
                description: Who may connect.
              usersFrom:
                type: array
                items:
                  type: object
                  properties:
                    secretsManager:
                      description: The name or ARN of a secret in Secrets Manager.
                      type: string
                    parameter:
                      description: The name of an SSM parameter, in place of `secretsManager`.
                      type: string
                    secretKeyRef:
                      description: On Kubernetes, in place of both.
                      type: object
                      properties:
                        name:
                          description: A Secret of the manifest's own namespace.
                          type: string
                        key:
                          description: One of its keys.
                          type: string
                    jsonKey:
                      description: "When the value is a JSON object: the key to take."
                      type: string
                description: Secrets with `NAME:PASSWORD` on each line, up to 100,000 in all. Not on NanoMQ.
              authentication:
                type: object
                properties:
                  jwt:
                    type: object
                    properties:
                      publicKey:
                        type: string
                        description: >-
                          The name of the file with the signer's public key. This, `secretFrom` or
                          `jwksURL` is required.
                      secretFrom:
                        type: object
                        properties:
                          secretsManager:
                            type: string
                            description: The name or ARN of a secret in Secrets Manager.
                          parameter:
                            type: string
                            description: The name of an SSM parameter, in place of `secretsManager`.
                          secretKeyRef:
                            type: object
                            properties:
                              name:
                                type: string
                                description: A Secret of the manifest's own namespace.
                              key:
                                type: string
                                description: One of its keys.
                            description: On Kubernetes, in place of both.
                          jsonKey:
                            type: string
                            description: "When the value is a JSON object: the key to take."
                        description: The secret of an HMAC.
                      jwksURL:
                        type: string
                        description: The HTTPS address of a set of keys.
                      issuer:
                        type: string
                        description: What `iss` must be.
                      audience:
                        type: string
                        description: What `aud` must be.
                    description: The password is a token, whose `sub` is the user. Only on EMQX.
                  http:
                    type: object
                    properties:
                      url:
                        type: string
                        description: "It is posted `username`, `password` and `clientid` as JSON, and answers 200 with `{\"result\": \"allow\"}`, or 403. Required."
                    description: A server of yours decides. On EMQX, and on NanoMQ in place of `users`.
                description: Lets in clients that are not among `users`.
              acl:
                type: array
                items:
                  type: object
                  properties:
                    user:
                      description: >-
                        One of `users`, or a name that `usersFrom`, a certificate or `authentication`
                        gives. By default the rule is for every client.
                      type: string
                    allow:
                      description: This or `deny` is required.
                      type: string
                      enum:
                      - publish
                      - subscribe
                      - all
                    deny:
                      description: In place of `allow`.
                      type: string
                      enum:
                      - publish
                      - subscribe
                      - all
                    topics:
                      description: >-
                        Topic filters, with `+` and `#`. A level may be `${username}` or `${clientid}`.
                        They hold for shared subscriptions too. Required.
                      type: array
                      items:
                        type: string
                description: >-
                  The first rule that matches decides. With no rule all is allowed; with any,
                  what matches none is denied.
              extraConfig:
                type: string
                description: Added to the end of the engine's main configuration file. Not for secrets.
              extraConfigFrom:
                type: array
                items:
                  type: object
                  properties:
                    secretsManager:
                      description: The name or ARN of a secret in Secrets Manager.
                      type: string
                    parameter:
                      description: The name of an SSM parameter, in place of `secretsManager`.
                      type: string
                    secretKeyRef:
                      description: On Kubernetes, in place of both.
                      type: object
                      properties:
                        name:
                          description: A Secret of the manifest's own namespace.
                          type: string
                        key:
                          description: One of its keys.
                          type: string
                    jsonKey:
                      description: "When the value is a JSON object: the key to take."
                      type: string
                description: "Added after that, in this order: for a bridge, a database login, or any other text with a secret in it."
              files:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: Letters, digits and `. _ -`. Required.
                      type: string
                    content:
                      description: The text. Anyone who may describe the instance can read it.
                      type: string
                    contentFrom:
                      description: In place of `content`, for a key or another secret.
                      type: object
                      properties:
                        secretsManager:
                          description: The name or ARN of a secret in Secrets Manager.
                          type: string
                        parameter:
                          description: The name of an SSM parameter, in place of `secretsManager`.
                          type: string
                        secretKeyRef:
                          description: On Kubernetes, in place of both.
                          type: object
                          properties:
                            name:
                              description: A Secret of the manifest's own namespace.
                              type: string
                            key:
                              description: One of its keys.
                              type: string
                        jsonKey:
                          description: "When the value is a JSON object: the key to take."
                          type: string
                description: More files, which the broker finds in `/etc/brokerkeeper/`.
              sessions:
                type: object
                properties:
                  queueSize:
                    type: integer
                    maximum: 2047
                    minimum: 1
                    description: >-
                      MiB of messages that one session may have waiting, from 1 to 2,047. By default
                      128, or an eighth of the broker's memory if that is less. Not on NanoMQ.
              metrics:
                type: object
                properties:
                  port:
                    type: integer
                    description: Serves the engine's metrics to Prometheus there, at `/metrics`, with no login.
                    minimum: 1024
                    maximum: 65535
              emqx:
                type: object
                properties:
                  license:
                    type: object
                    properties:
                      secretsManager:
                        type: string
                        description: The name or ARN of a secret in Secrets Manager.
                      parameter:
                        type: string
                        description: The name of an SSM parameter, in place of `secretsManager`.
                      secretKeyRef:
                        type: object
                        properties:
                          name:
                            type: string
                            description: A Secret of the manifest's own namespace.
                          key:
                            type: string
                            description: One of its keys.
                        description: On Kubernetes, in place of both.
                      jsonKey:
                        type: string
                        description: "When the value is a JSON object: the key to take."
                    description: The licence key.
                  licenseKey:
                    type: string
                    description: "On Kubernetes, in place of `license`: the key itself."
                  plugins:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: With its version, such as `my_plugin-1.0.0`. Required.
                          type: string
                        url:
                          description: The HTTPS address of its `.tar.gz`. Required.
                          type: string
                        sha256:
                          description: The SHA-256 of that file, in hex. Required.
                          type: string
                    description: Downloaded at boot, and started in this order.
                  dashboard:
                    type: object
                    properties:
                      passwordFrom:
                        type: object
                        properties:
                          secretsManager:
                            type: string
                            description: The name or ARN of a secret in Secrets Manager.
                          parameter:
                            type: string
                            description: The name of an SSM parameter, in place of `secretsManager`.
                          secretKeyRef:
                            type: object
                            properties:
                              name:
                                type: string
                                description: A Secret of the manifest's own namespace.
                              key:
                                type: string
                                description: One of its keys.
                            description: On Kubernetes, in place of both.
                          jsonKey:
                            type: string
                            description: "When the value is a JSON object: the key to take."
                        description: "Opens the dashboard on port 18083, with this password for `admin`: 8 to 64 characters, with a letter and a digit."
              ec2:
                type: object
                properties:
                  instanceType:
                    type: string
                    description: A Nitro type, such as `t4g.small`. Required.
                  imageID:
                    type: string
                    description: An AMI based on Amazon Linux 2023. By default each new instance gets the latest.
                  subnetID:
                    type: string
                    description: Required. Cannot change.
                  instanceProfile:
                    type: string
                    description: The name or ARN of a profile whose role may read the broker's secrets. Required.
                  elasticIP:
                    type: boolean
                    description: Whether the broker has a public address. `false` releases one that it has.
                  elasticIPAllocationID:
                    type: string
                    description: "In place of `elasticIP`: an address that you have. The broker takes it over, and never releases it."
                  rootVolumeSize:
                    type: integer
                    description: GiB. By default 12, or what the AMI needs.
                    minimum: 12
                    maximum: 16384
                  monitoringIngress:
                    type: array
                    items:
                      type: object
                      properties:
                        cidr:
                          description: An IPv4 or IPv6 range.
                          type: string
                        securityGroupID:
                          description: In place of `cidr`.
                          type: string
                    description: Who may reach the metrics and the dashboard.
                  ingress:
                    type: array
                    items:
                      type: object
                      properties:
                        cidr:
                          description: An IPv4 or IPv6 range.
                          type: string
                        securityGroupID:
                          description: In place of `cidr`.
                          type: string
                    description: Who may reach the listeners. This is the whole list.
                  dataVolume:
                    type: object
                    properties:
                      size:
                        type: integer
                        maximum: 16384
                        minimum: 1
                        description: GiB. Required. Grows in place; never shrinks.
                      retain:
                        type: boolean
                        description: >-
                          With `false`, `delete` deletes the volume too. By default it outlives the
                          broker.
                    description: >-
                      Keeps the engine's data across rollouts, which then have a short outage.
                      Mosquitto keeps sessions and retained messages there, EMQX retained messages, and
                      NanoMQ nothing without `sqlite`.
                description: Places it on EC2. This or `kubernetes` is required.
              kubernetes:
                type: object
                properties:
                  replicas:
                    type: integer
                    maximum: 100
                    minimum: 1
                    description: More than one only for EMQX. Left out, it is 1 and an autoscaler may change it.
                  storage:
                    type: string
                    description: >-
                      The size of each pod's volume claim, such as `10Gi`; it keeps what
                      `ec2.dataVolume` does. Grows in place. Cannot be added, removed or shrunk.
                  storageClassName:
                    type: string
                    description: Cannot change.
                  serviceType:
                    type: string
                    description: Of the Service that clients use.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                  serviceTemplate:
                    type: object
                    properties:
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                        description: Such as those of a load balancer's controller.
                      loadBalancerClass:
                        type: string
                        description: As in a Service.
                      loadBalancerSourceRanges:
                        type: array
                        items:
                          type: string
                        description: As in a Service.
                      externalTrafficPolicy:
                        type: string
                        description: As in a Service.
                        enum:
                        - Cluster
                        - Local
                    description: More of that Service.
                  podTemplate:
                    type: object
                    properties:
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                        description: As in a pod.
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                        description: As in a pod.
                      imagePullSecrets:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        description: As in a pod.
                      serviceAccountName:
                        type: string
                        description: As in a pod. Without it, no token is mounted.
                      env:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        description: As in the broker's container. Not for the engine's own settings.
                      priorityClassName:
                        type: string
                        description: As in a pod.
                      terminationGracePeriodSeconds:
                        type: integer
                        description: As in a pod.
                        minimum: 0
                      sidecars:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        description: More containers. They run in the trial pod too.
                    description: More of each pod.
                  clusterDomain:
                    type: string
                    description: >-
                      The cluster's DNS domain, by default `cluster.local`. It is in the names of
                      EMQX's nodes, to which their data is tied.
                  agentImage:
                    type: string
                    description: An image with `sh` and Python 3, which renders the files and checks the broker.
                  agentResources:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: >-
                      As in a container, for the two that run that image. By default they request 10m
                      and 32Mi, and are limited to 1 CPU and 256Mi.
                  resources:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: As in a container.
                  nodeSelector:
                    type: object
                    additionalProperties:
                      type: string
                    description: As in a pod.
                  tolerations:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    description: As in a pod.
                  affinity:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: As in a pod.
                  topologySpreadConstraints:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    description: As in a pod.
                  volumes:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    description: >-
                      As in a pod. The pods get a copy of each ConfigMap and Secret, and a change to
                      one is a new revision.
                  volumeMounts:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    description: As in a container. `extraConfig` may name files under these.
                description: Places it in the manifest's namespace. Only the operator can.
              tags:
                type: object
                additionalProperties:
                  type: string
                description: "On EC2: tags of the instance, its security group, its address and its volume."
            description: >-
              An MQTT broker. Users, rules and certificates are reloaded. Any other change
              replaces it with a checked new one.
          status:
            type: object
            description: Conditions, the steps to come, what they wait for, and what AWS reports.
            x-kubernetes-preserve-unknown-fields: true
            default:
              observedGeneration: -1
