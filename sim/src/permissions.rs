//! The IAM actions that AWS checks beside the one that a call is named after.

use serde_json::Value;

/// By the Service Authorization Reference and the guides of MSK and Application Auto Scaling.
pub fn implied_by(service: &str, action: &str, request: &Value) -> &'static [&'static str] {
    let has_key = request["KmsKeyId"].is_string();
    match (service, action) {
        ("kafka", "CreateClusterV2") => &[
            "ec2:CreateVpcEndpoint",
            "ec2:DescribeSecurityGroups",
            "ec2:DescribeSubnets",
            "ec2:DescribeVpcs",
            "iam:CreateServiceLinkedRole",
            "kafka:TagResource",
            "kms:CreateGrant",
            "kms:DescribeKey",
        ],
        ("kafka", "CreateReplicator") => &[
            "ec2:CreateNetworkInterface",
            "ec2:DescribeSecurityGroups",
            "ec2:DescribeSubnets",
            "ec2:DescribeVpcs",
            "iam:CreateServiceLinkedRole",
            "iam:PassRole",
            "kafka:DescribeClusterV2",
            "kafka:GetBootstrapBrokers",
            "kafka:TagResource",
        ],
        ("kafkaconnect", "CreateConnector") => &[
            "ec2:CreateNetworkInterface",
            "ec2:DescribeSecurityGroups",
            "ec2:DescribeSubnets",
            "ec2:DescribeVpcs",
            "iam:CreateServiceLinkedRole",
            "iam:PassRole",
            "kafkaconnect:TagResource",
        ],
        ("kafkaconnect", "CreateCustomPlugin") => &["kafkaconnect:TagResource", "s3:GetObject"],
        ("kafkaconnect", "CreateWorkerConfiguration") => &["kafkaconnect:TagResource"],
        ("kafka", "DescribeReplicator" | "DescribeVpcConnection") => &["kafka:ListTagsForResource"],
        ("kafka", "CreateVpcConnection") => &["ec2:CreateTags", "ec2:CreateVpcEndpoint", "ec2:DescribeVpcEndpoints"],
        ("kafka", "BatchAssociateScramSecret") => &["kms:CreateGrant", "kms:RetireGrant"],
        ("kafka", "BatchDisassociateScramSecret") => &["kms:RetireGrant"],
        ("kafka", "ListTopics" | "DescribeTopicPartitions") => {
            &["kafka-cluster:Connect", "kafka-cluster:DescribeTopic"]
        }
        ("kafka", "CreateTopic") => &["kafka-cluster:Connect", "kafka-cluster:CreateTopic"],
        ("application-autoscaling", "RegisterScalableTarget") => &[
            "iam:CreateServiceLinkedRole",
            "kafka:DescribeCluster",
            "kafka:DescribeClusterOperation",
            "kafka:UpdateBrokerStorage",
        ],
        ("application-autoscaling", "PutScalingPolicy") => &["cloudwatch:DescribeAlarms", "cloudwatch:PutMetricAlarm"],
        ("secretsmanager", "CreateSecret" | "UpdateSecret") if has_key => &["kms:Decrypt", "kms:GenerateDataKey"],
        ("ec2", "RunInstances") => &["ec2:CreateTags", "iam:PassRole"],
        _ => &[],
    }
}
