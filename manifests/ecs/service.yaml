AWSTemplateFormatVersion: "2010-09-09"
Description: brokerkeeper as one Fargate task that reconciles the manifests under an S3 prefix.

Parameters:
  Image:
    Type: String
    Description: The image, built from the Dockerfile.
  Cluster:
    Type: String
    Description: The name of an ECS cluster.
  Subnets:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Subnets from which AWS's APIs and the image's registry can be reached.
  AssignPublicIp:
    Type: String
    Description: ENABLED for public subnets, from which nothing can be reached without an address.
    AllowedValues: [ENABLED, DISABLED]
    Default: DISABLED
  Architecture:
    Type: String
    Description: The one that the image was built for.
    AllowedValues: [X86_64, ARM64]
    Default: X86_64
  Vpc:
    Type: AWS::EC2::VPC::Id
  Bucket:
    Type: String
    Description: The bucket that holds the manifests, in this region.
  Prefix:
    Type: String
    Default: manifests/
  Owner:
    Type: String
    Description: The owner tag of what this service creates. No other team may use the same.
    MinLength: 1
  MaxDisruptions:
    Type: Number
    Default: 3
    MinValue: 0
    Description: How many clusters and MQTT brokers may be disrupted at one time. 0 is no limit.
  Soak:
    Type: String
    Default: 0s
    Description: How long a wave stays healthy before the next begins, such as 30m.
  DryRun:
    Type: String
    Description: With true, the task has read-only permissions and only reports drift.
    AllowedValues: ["true", "false"]
    Default: "true"
  AssumableRoles:
    Type: CommaDelimitedList
    Description: The ARNs of roles that manifests may name, if any.
    Default: ""
  MonitoringGroup:
    Type: String
    Description: A security group that may read the metrics and the status page, if any.
    Default: ""

Conditions:
  Writes: {"Fn::Equals": [{Ref: DryRun}, "false"]}
  AssumesRoles: {"Fn::Not": [{"Fn::Equals": [{"Fn::Join": ["", {Ref: AssumableRoles}]}, ""]}]}
  IsMonitored: {"Fn::Not": [{"Fn::Equals": [{Ref: MonitoringGroup}, ""]}]}

Resources:
  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: 365

  ExecutionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ecs-tasks.amazonaws.com}}
      ManagedPolicyArns:
        - Fn::Sub: arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonECSTaskExecutionRolePolicy

  TaskRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: ecs-tasks.amazonaws.com}
            Condition: {StringEquals: {"aws:SourceAccount": {Ref: "AWS::AccountId"}}}
      Policies:
        - PolicyName: manifests
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}"}
              - Effect: Allow
                Action: s3:GetObject
                Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}/${Prefix}*"}
              - Fn::If:
                  - AssumesRoles
                  - {Effect: Allow, Action: "sts:AssumeRole", Resource: {Ref: AssumableRoles}}
                  - Ref: AWS::NoValue
        # With WritePolicy, this grants what the policies in iam/ do together. A test keeps them equal.
        - PolicyName: read
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
            - Sid: Read
              Effect: Allow
              Action:
              - application-autoscaling:DescribeScalableTargets
              - application-autoscaling:DescribeScalingPolicies
              - cloudwatch:GetMetricData
              - ec2:DescribeAddresses
              - ec2:DescribeImages
              - ec2:DescribeInstanceAttribute
              - ec2:DescribeInstanceTypes
              - ec2:DescribeInstances
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeRouteTables
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
              - ec2:DescribeVolumes
              - ec2:GetConsoleOutput
              - kafka:DescribeAssessment
              - kafka:DescribeClusterOperation
              - kafka:DescribeClusterV2
              - kafka:DescribeConfigurationRevision
              - kafka:DescribeReplicator
              - kafka:DescribeTopic
              - kafka:DescribeTopicPartitions
              - kafka:DescribeTopicReassignment
              - kafka:DescribeVpcConnection
              - kafka:GetBootstrapBrokers
              - kafka:GetClusterPolicy
              - kafka:GetCompatibleKafkaVersions
              - kafka:ListAssessmentFindings
              - kafka:ListAssessments
              - kafka:ListClusterOperations
              - kafka:ListClustersV2
              - kafka:ListConfigurations
              - kafka:ListKafkaVersions
              - kafka:ListNodes
              - kafka:ListReplicators
              - kafka:ListScramSecrets
              - kafka:ListTopicReassignments
              - kafka:ListTopics
              - kafka:ListVpcConnections
              - kafkaconnect:DescribeConnector
              - kafkaconnect:DescribeConnectorOperation
              - kafkaconnect:DescribeCustomPlugin
              - kafkaconnect:DescribeWorkerConfiguration
              - kafkaconnect:ListConnectorOperations
              - kafkaconnect:ListConnectors
              - kafkaconnect:ListCustomPlugins
              - kafkaconnect:ListTagsForResource
              - kafkaconnect:ListWorkerConfigurations
              - pricing:GetProducts
              - secretsmanager:DescribeSecret
              - secretsmanager:ListSecretVersionIds
              - secretsmanager:ListSecrets
              Resource: '*'
            - Sid: ReadParameterVersions
              Effect: Allow
              Action:
              - ssm:GetParameter
              Resource:
              - arn:*:ssm:*::parameter/aws/service/ami-amazon-linux-latest/*
              - arn:*:ssm:*:*:parameter/brokerkeeper/*
            - Sid: ReadOwnershipRecords
              Effect: Allow
              Action:
              - ssm:GetParametersByPath
              Resource: arn:*:ssm:*:*:parameter/brokerkeeper/ownership*
            - Sid: ReadTimesOfChanges
              Effect: Allow
              Action:
              - ssm:GetParameter
              Resource: arn:*:ssm:*:*:parameter/brokerkeeper/ownership-changes/*
            - Sid: ReadLargeBundles
              Effect: Allow
              Action:
              - secretsmanager:GetSecretValue
              Resource: arn:*:secretsmanager:*:*:secret:brokerkeeper/*/bundles/*
            - Sid: IndirectlyReadTopics
              Effect: Allow
              Action:
              - kafka-cluster:Connect
              - kafka-cluster:DescribeCluster
              - kafka-cluster:DescribeClusterDynamicConfiguration
              - kafka-cluster:DescribeTopic
              - kafka-cluster:DescribeTopicDynamicConfiguration
              - kafka-cluster:DescribeTransactionalId
              Resource: '*'
            - Sid: IndirectlyReadTags
              Effect: Allow
              Action:
              - kafka:ListTagsForResource
              Resource: '*'
            - Sid: ReadPlugins
              Effect: Allow
              Action:
              - s3:GetObject
              Resource: arn:*:s3:::msk-plugins*/*
            - Sid: IndirectlyReadPluginVersions
              Effect: Allow
              Action:
              - s3:GetObjectVersion
              - s3:ListBucket
              Resource: arn:*:s3:::msk-plugins*

  # This one is managed, since a role's inline policies have no room for it.
  MoreWritesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: Writes
    Properties:
      Roles: [{Ref: TaskRole}]
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Sid: MoveToExpress
          Effect: Allow
          Action:
          - kafka:CreateAssessment
          - kafka:DeleteAssessment
          - kafka:StartTopicReassignment
          - kafka:StopTopicReassignment
          Resource: '*'
        - Sid: SetBrokersSecurityGroups
          Effect: Allow
          Action:
          - ec2:ModifyNetworkInterfaceAttribute
          Resource: '*'
        - Sid: ChangeConnectors
          Effect: Allow
          Action:
          - kafkaconnect:CreateConnector
          - kafkaconnect:CreateCustomPlugin
          - kafkaconnect:CreateWorkerConfiguration
          - kafkaconnect:TagResource
          - kafkaconnect:UntagResource
          Resource: '*'
        - Sid: ChangeOnlyConnectorsThatHaveAnOwner
          Effect: Allow
          Action:
          - kafkaconnect:DeleteConnector
          - kafkaconnect:DeleteCustomPlugin
          - kafkaconnect:DeleteWorkerConfiguration
          - kafkaconnect:PauseConnector
          - kafkaconnect:RestartConnector
          - kafkaconnect:ResumeConnector
          - kafkaconnect:UpdateConnector
          Resource: '*'
          Condition:
            'Null':
              aws:ResourceTag/brokerkeeper.dev/owner: 'false'
        - Sid: IndirectForConnectorRoles
          Effect: Allow
          Action:
          - iam:PassRole
          Resource: arn:*:iam::*:role/msk-connect*
          Condition:
            StringEquals:
              iam:PassedToService: kafkaconnect.amazonaws.com
        - Sid: IndirectForConnectServiceRoles
          Effect: Allow
          Action:
          - iam:CreateServiceLinkedRole
          Resource: arn:*:iam::*:role/aws-service-role/*
          Condition:
            StringEquals:
              iam:AWSServiceName:
              - kafkaconnect.amazonaws.com
              - delivery.logs.amazonaws.com

  WritePolicy:
    Type: AWS::IAM::RolePolicy
    Condition: Writes
    Properties:
      RoleName: {Ref: TaskRole}
      PolicyName: write
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Sid: ChangeMsk
          Effect: Allow
          Action:
          - application-autoscaling:DeregisterScalableTarget
          - application-autoscaling:PutScalingPolicy
          - application-autoscaling:RegisterScalableTarget
          - kafka:BatchAssociateScramSecret
          - kafka:BatchDisassociateScramSecret
          - kafka:CreateClusterV2
          - kafka:CreateConfiguration
          - kafka:CreateReplicator
          - kafka:CreateTopic
          - kafka:CreateVpcConnection
          - kafka:DeleteClusterPolicy
          - kafka:DeleteConfiguration
          - kafka:DeleteTopic
          - kafka:PutClusterPolicy
          - kafka:TagResource
          - kafka:UntagResource
          - kafka:UpdateBrokerCount
          - kafka:UpdateBrokerStorage
          - kafka:UpdateBrokerType
          - kafka:UpdateClusterConfiguration
          - kafka:UpdateClusterKafkaVersion
          - kafka:UpdateConfiguration
          - kafka:UpdateConnectivity
          - kafka:UpdateMonitoring
          - kafka:UpdateRebalancing
          - kafka:UpdateReplicationInfo
          - kafka:UpdateSecurity
          - kafka:UpdateStorage
          - kafka:UpdateTopic
          Resource: '*'
        - Sid: IndirectForAutoscaling
          Effect: Allow
          Action:
          - kafka:DescribeCluster
          Resource: '*'
        - Sid: IndirectlyChangeTopicsAndAcls
          Effect: Allow
          Action:
          - kafka-cluster:AlterCluster
          - kafka-cluster:AlterClusterDynamicConfiguration
          - kafka-cluster:AlterTopic
          - kafka-cluster:AlterTopicDynamicConfiguration
          - kafka-cluster:CreateTopic
          - kafka-cluster:DeleteTopic
          Resource: '*'
        - Sid: KeepOwnershipRecords
          Effect: Allow
          Action:
          - ssm:DeleteParameters
          - ssm:PutParameter
          Resource: arn:*:ssm:*:*:parameter/brokerkeeper/ownership*
        - Sid: CreateInEc2
          Effect: Allow
          Action:
          - ec2:AllocateAddress
          - ec2:AssignPrivateIpAddresses
          - ec2:AssociateAddress
          - ec2:CreateSecurityGroup
          - ec2:CreateVolume
          - ec2:DisassociateAddress
          - ec2:RunInstances
          Resource: '*'
        - Sid: TagWhatIsBeingCreated
          Effect: Allow
          Action:
          - ec2:CreateTags
          Resource: '*'
          Condition:
            StringEquals:
              ec2:CreateAction:
              - AllocateAddress
              - CreateSecurityGroup
              - CreateVolume
              - RunInstances
        - Sid: IndirectForTaggingEndpoints
          Effect: Allow
          Action:
          - ec2:CreateTags
          Resource: '*'
          Condition:
            StringEquals:
              ec2:CreateAction:
              - CreateVpcEndpoint
        - Sid: ChangeOnlyWhatHasAnOwner
          Effect: Allow
          Action:
          - ec2:AttachVolume
          - ec2:AuthorizeSecurityGroupIngress
          - ec2:CreateTags
          - ec2:DeleteSecurityGroup
          - ec2:DeleteTags
          - ec2:DeleteVolume
          - ec2:DetachVolume
          - ec2:ModifyVolume
          - ec2:ReleaseAddress
          - ec2:RevokeSecurityGroupIngress
          - ec2:StartInstances
          - ec2:StopInstances
          - ec2:TerminateInstances
          - kafka:DeleteCluster
          - kafka:DeleteReplicator
          - kafka:DeleteVpcConnection
          Resource: '*'
          Condition:
            'Null':
              aws:ResourceTag/brokerkeeper.dev/owner: 'false'
        - Sid: KeepOwnSecrets
          Effect: Allow
          Action:
          - secretsmanager:CreateSecret
          - secretsmanager:DeleteSecret
          - secretsmanager:RestoreSecret
          - secretsmanager:TagResource
          Resource: arn:*:secretsmanager:*:*:secret:brokerkeeper/*
        - Sid: UpdateCredentials
          Effect: Allow
          Action:
          - secretsmanager:PutSecretValue
          Resource: arn:*:secretsmanager:*:*:secret:brokerkeeper/*/bundles/credentials-*
        - Sid: KeepUsersSecrets
          Effect: Allow
          Action:
          - secretsmanager:CreateSecret
          - secretsmanager:DeleteSecret
          - secretsmanager:PutSecretValue
          - secretsmanager:RestoreSecret
          - secretsmanager:TagResource
          - secretsmanager:UntagResource
          - secretsmanager:UpdateSecret
          Resource: arn:*:secretsmanager:*:*:secret:AmazonMSK_brokerkeeper_*
        - Sid: ReadUsersOwnSecrets
          Effect: Allow
          Action:
          - secretsmanager:GetSecretValue
          Resource: arn:*:secretsmanager:*:*:secret:AmazonMSK_*
        - Sid: ResolveKeyAliases
          Effect: Allow
          Action:
          - kms:DescribeKey
          Resource: '*'
        - Sid: IndirectForUsersKeys
          Effect: Allow
          Action:
          - kms:Decrypt
          - kms:GenerateDataKey
          Resource: '*'
          Condition:
            StringLike:
              kms:ViaService: secretsmanager.*.amazonaws.com
        - Sid: IndirectForReplicators
          Effect: Allow
          Action:
          - iam:PassRole
          Resource: arn:*:iam::*:role/msk-replicator*
          Condition:
            StringEquals:
              iam:PassedToService: kafka.amazonaws.com
        - Sid: IndirectForInstanceProfiles
          Effect: Allow
          Action:
          - iam:PassRole
          Resource: arn:*:iam::*:role/mqtt-broker*
          Condition:
            StringEquals:
              iam:PassedToService: ec2.amazonaws.com
        - Sid: IndirectForServiceRoles
          Effect: Allow
          Action:
          - iam:CreateServiceLinkedRole
          Resource: arn:*:iam::*:role/aws-service-role/*
          Condition:
            StringEquals:
              iam:AWSServiceName:
              - kafka.amazonaws.com
              - delivery.logs.amazonaws.com
              - kafka.application-autoscaling.amazonaws.com
        - Sid: IndirectForMskKeys
          Effect: Allow
          Action:
          - kms:CreateGrant
          - kms:DescribeKey
          - kms:RetireGrant
          Resource: '*'
          Condition:
            StringLike:
              kms:ViaService: kafka.*.amazonaws.com
        - Sid: IndirectForEbsKeys
          Effect: Allow
          Action:
          - kms:CreateGrant
          - kms:Decrypt
          - kms:DescribeKey
          - kms:GenerateDataKeyWithoutPlaintext
          - kms:ReEncryptFrom
          - kms:ReEncryptTo
          Resource: '*'
          Condition:
            StringLike:
              kms:ViaService: ec2.*.amazonaws.com
        - Sid: IndirectForLogBuckets
          Effect: Allow
          Action:
          - s3:PutBucketPolicy
          Resource: arn:*:s3:::msk-logs*
        - Sid: IndirectForMskNetworksAndLogs
          Effect: Allow
          Action:
          - acm-pca:GetCertificateAuthorityCertificate
          - cloudwatch:DeleteAlarms
          - cloudwatch:DescribeAlarms
          - cloudwatch:PutMetricAlarm
          - ec2:CreateNetworkInterface
          - ec2:CreateVpcEndpoint
          - ec2:DescribeVpcAttribute
          - ec2:DescribeVpcEndpoints
          - ec2:DescribeVpcs
          - firehose:TagDeliveryStream
          - logs:CreateLogDelivery
          - logs:DeleteLogDelivery
          - logs:DescribeLogGroups
          - logs:DescribeResourcePolicies
          - logs:GetLogDelivery
          - logs:ListLogDeliveries
          - logs:PutResourcePolicy
          - logs:UpdateLogDelivery
          - s3:GetBucketPolicy
          Resource: '*'
        - Sid: IndirectForMskEndpoints
          Effect: Allow
          Action:
          - ec2:DeleteVpcEndpoints
          Resource: '*'
          Condition:
            StringEquals:
              ec2:ResourceTag/AWSMSKManaged: 'true'

  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: brokerkeeper
      VpcId: {Ref: Vpc}
      SecurityGroupIngress:
        - Fn::If:
            - IsMonitored
            - {IpProtocol: tcp, FromPort: 8080, ToPort: 8080, SourceSecurityGroupId: {Ref: MonitoringGroup}}
            - Ref: AWS::NoValue

  Task:
    Type: AWS::ECS::TaskDefinition
    Properties:
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      RuntimePlatform: {OperatingSystemFamily: LINUX, CpuArchitecture: {Ref: Architecture}}
      Cpu: "256"
      Memory: "512"
      ExecutionRoleArn: {"Fn::GetAtt": [ExecutionRole, Arn]}
      TaskRoleArn: {"Fn::GetAtt": [TaskRole, Arn]}
      ContainerDefinitions:
        - Name: brokerkeeper
          Image: {Ref: Image}
          Command: [run, --file, {"Fn::Sub": "s3://${Bucket}/${Prefix}"}]
          Environment:
            - {Name: BROKERKEEPER_OWNER, Value: {Ref: Owner}}
            - {Name: BROKERKEEPER_DRY_RUN, Value: {Ref: DryRun}}
            - {Name: BROKERKEEPER_MAX_DISRUPTIONS, Value: {Ref: MaxDisruptions}}
            - {Name: BROKERKEEPER_SOAK, Value: {Ref: Soak}}
            - {Name: BROKERKEEPER_LISTEN, Value: {"Fn::If": [IsMonitored, "0.0.0.0:8080", "127.0.0.1:8080"]}}
          ReadonlyRootFilesystem: true
          LinuxParameters: {Capabilities: {Drop: [ALL]}}
          StopTimeout: 30
          HealthCheck:
            Command: [CMD, /brokerkeeper, healthcheck]
          LogConfiguration:
            LogDriver: awslogs
            Options:
              awslogs-group: {Ref: Logs}
              awslogs-region: {Ref: "AWS::Region"}
              awslogs-stream-prefix: brokerkeeper

  Service:
    Type: AWS::ECS::Service
    Properties:
      Cluster: {Ref: Cluster}
      LaunchType: FARGATE
      TaskDefinition: {Ref: Task}
      DesiredCount: 1
      DeploymentConfiguration:
        DeploymentCircuitBreaker: {Enable: true, Rollback: true}
      NetworkConfiguration:
        AwsvpcConfiguration:
          Subnets: {Ref: Subnets}
          AssignPublicIp: {Ref: AssignPublicIp}
          SecurityGroups: [{Ref: Group}]

Outputs:
  TaskRole:
    Description: The role that the trust policy of each assumable role must name.
    Value: {"Fn::GetAtt": [TaskRole, Arn]}
  Logs:
    Value: {Ref: Logs}
  SecurityGroup:
    Description: The group that the brokers must let in, where partitions are managed.
    Value: {Ref: Group}
