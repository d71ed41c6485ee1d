//! Manifests to start from, and a way to edit them.

use serde_json::{Value, json};

pub const ORDERS: &str = include_str!("../../manifests/examples/orders.yaml");
pub const ORDERS_SCALED: &str = include_str!("../../manifests/examples/orders-scaled.yaml");
pub const ORDERS_OVERHAUL: &str = include_str!("../../manifests/examples/orders-overhaul.yaml");

pub const VERSION: &str = "kafkaVersion";
pub const BROKERS: &str = "numberOfBrokerNodes";
pub const TYPE: &str = "brokerNodeGroupInfo.instanceType";
pub const SUBNETS: &str = "brokerNodeGroupInfo.clientSubnets";
pub const GROUPS: &str = "brokerNodeGroupInfo.securityGroups";
pub const ALLOW_MIGRATION: &str = "brokerkeeper.dev/allow-migration";
pub const CLEAN_ELECTIONS: &str = "unclean.leader.election.enable=false";
pub const VOLUME: &str = "brokerNodeGroupInfo.storageInfo.ebsStorageInfo.volumeSize";
pub const THROUGHPUT: &str = "brokerNodeGroupInfo.storageInfo.ebsStorageInfo.provisionedThroughput";
pub const PUBLIC: &str = "brokerNodeGroupInfo.connectivityInfo.publicAccess.type";
pub const MULTI_VPC: &str = "brokerNodeGroupInfo.connectivityInfo.vpcConnectivity.clientAuthentication";
pub const SECRETS: &str = "associatedSCRAMSecrets";
pub const FOLLOWS: &str = "brokerkeeper.dev/configuration";
pub const REGION: &str = "services.k8s.aws/region";
pub const PROTECTION: &str = "brokerkeeper.dev/deletion-protection";
pub const DELETION_POLICY: &str = "services.k8s.aws/deletion-policy";
pub const READ_ONLY: &str = "services.k8s.aws/read-only";
pub const HAND_OVER_TO: &str = "brokerkeeper.dev/hand-over-to";
pub const WINDOW: &str = "brokerkeeper.dev/maintenance-window";
pub const APPROVED: &str = "brokerkeeper.dev/approved-plan";

pub trait Input {
    fn text(&self) -> String;
}

impl Input for str {
    fn text(&self) -> String {
        self.to_owned()
    }
}

#[derive(Clone, Debug)]
pub struct Manifest(pub Value);

impl Input for Manifest {
    fn text(&self) -> String {
        format!("{:#}\n", self.0)
    }
}

impl Input for [Manifest] {
    fn text(&self) -> String {
        self.iter().map(Input::text).collect::<Vec<_>>().join("---\n")
    }
}

impl<const N: usize> Input for [Manifest; N] {
    fn text(&self) -> String {
        self[..].text()
    }
}

impl Manifest {
    pub fn parse(yaml: &str) -> Self {
        Self(serde_saphyr::from_str(yaml).unwrap())
    }

    pub fn new(kind: &str, name: &str, spec: Value) -> Self {
        Self(json!({
            "apiVersion": "kafka.services.k8s.aws/v1alpha1",
            "kind": kind,
            "metadata": {"name": name},
            "spec": spec,
        }))
    }

    /// Sets a dotted path under `spec`. `Null` leaves the field out.
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self.0["spec"], |parent, name| &mut parent[name]) = value.into();
        self
    }

    pub fn annotated(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    /// For approval.
    pub fn asking(self, when: &str) -> Self {
        self.annotated("brokerkeeper.dev/approval", when)
    }

    /// Only `metadata.name`.
    pub fn called(mut self, name: &str) -> Self {
        self.0["metadata"]["name"] = name.into();
        self
    }

    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.0["metadata"]["namespace"] = namespace.into();
        self
    }

    /// Only this SASL method, over TLS.
    pub fn secured_by(self, method: &str) -> Self {
        self.with(
            "clientAuthentication",
            json!({"unauthenticated": {"enabled": false}, "sasl": {method: {"enabled": true}}}),
        )
        .with("encryptionInfo.encryptionInTransit.clientBroker", "TLS")
    }

    pub fn on_express(self) -> Self {
        self.with(TYPE, "express.m7g.large").with("brokerNodeGroupInfo.storageInfo", Value::Null)
    }

    /// With the configuration `tuning`, which it follows.
    pub fn running(self, properties: &str) -> [Self; 2] {
        [configuration("tuning", properties), self.annotated(FOLLOWS, "tuning")]
    }

    pub fn with_throughput(self, rate: u32) -> Self {
        self.with(THROUGHPUT, json!({"enabled": true, "volumeThroughput": rate}))
    }
}

pub fn cluster(name: &str) -> Manifest {
    let brokers = json!({
        "instanceType": "kafka.m5.large",
        "clientSubnets": ["subnet-a", "subnet-b", "subnet-c"],
        "securityGroups": ["sg-a"],
    });
    Manifest::new(
        "Cluster",
        name,
        json!({"name": name, "kafkaVersion": "3.8.x", "numberOfBrokerNodes": 3, "brokerNodeGroupInfo": brokers}),
    )
    .with(VOLUME, 100)
    .with("clientAuthentication.unauthenticated.enabled", true)
}

pub fn orders() -> Manifest {
    cluster("orders")
}

/// Takes VPC connections with IAM.
pub fn shared_orders() -> Manifest {
    orders().secured_by("iam").with(MULTI_VPC, json!({"sasl": {"iam": {"enabled": true}}}))
}

pub fn configuration(name: &str, properties: &str) -> Manifest {
    Manifest::new("Configuration", name, json!({"name": name, "serverProperties": properties}))
}

pub fn serverless(name: &str) -> Manifest {
    Manifest::new("ServerlessCluster", name, json!({"name": name}))
        .with("serverless.clientAuthentication.sasl.iam.enabled", true)
        .with("serverless.vpcConfigs", json!([{"subnetIDs": ["subnet-a", "subnet-b"], "securityGroupIDs": ["sg-a"]}]))
}

pub fn connection(name: &str) -> Manifest {
    let spec = json!({
        "authentication": "SASL_IAM",
        "vpcID": "vpc-client",
        "clientSubnets": ["subnet-x", "subnet-y", "subnet-z"],
        "securityGroups": ["sg-x"],
    });
    Manifest::new("VPCConnection", name, spec).with("targetClusterRef.from.name", "orders")
}

pub fn secret(name: impl std::fmt::Display) -> String {
    format!("arn:aws:secretsmanager:us-east-1:123456789012:secret:AmazonMSK_{name}-AbCdEf")
}

pub fn policy(account: &str) -> String {
    let statement = json!({
        "Effect": "Allow",
        "Principal": {"AWS": [account]},
        "Action": ["kafka:CreateVpcConnection"],
        "Resource": "*",
    });
    format!("{:#}", json!({"Version": "2012-10-17", "Statement": [statement]}))
}

pub const TELEMETRY: &str = include_str!("../../manifests/examples/telemetry.yaml");

/// The example, without its volume.
pub fn telemetry() -> Manifest {
    Manifest::parse(TELEMETRY).with("ec2.dataVolume", Value::Null)
}

impl Manifest {
    /// Appends to a list under `spec`.
    pub fn plus(mut self, list: &str, item: Value) -> Self {
        list.split('.').fold(&mut self.0["spec"], |parent, name| &mut parent[name]).as_array_mut().unwrap().push(item);
        self
    }

    pub fn with_user(self, name: &str) -> Self {
        self.plus("users", json!({"name": name}))
    }

    pub fn with_volume(self) -> Self {
        self.with("ec2.dataVolume.size", 10)
    }
}
