//! The manifests of a conformance run, as they are at each stage.

use brokerkeeper_core::manifest::{Manifests, Problems, Source};
use clap::Args;
use serde_json::{Value, json};

// These are the flags of `conformance`, and their doc comments are its help.
#[derive(Args)]
pub struct Setup {
    // The name of everything that the run creates, and its owner.
    #[arg(skip)]
    pub run: String,
    /// Two or three subnets of one VPC, in different zones
    #[arg(long = "subnet", value_name = "ID", value_delimiter = ',', required = true)]
    pub subnets: Vec<String>,
    /// Also try an MQTT broker, in the first subnet, with this profile
    #[arg(long, value_name = "NAME")]
    pub instance_profile: Option<String>,
    /// Also try a SCRAM user, whose secret gets this key of yours
    #[arg(long, value_name = "KEY")]
    pub kms_key: Option<String>,
    /// This process has a route to the subnets, so also try the brokers' IAM login and ACLs
    #[arg(long)]
    pub has_route: bool,
    /// A security group of the VPC that lets in its own members, and this process if it has a route
    #[arg(long, value_name = "ID")]
    pub security_group: Option<String>,
    /// Also try a replicator, with this service execution role
    #[arg(long, value_name = "ARN", requires = "security_group")]
    pub replicator_role: Option<String>,
    /// Also try a VPC connection, from the VPC of the subnets
    #[arg(long, value_name = "ID", requires = "security_group")]
    pub vpc: Option<String>,
    /// A version that runs on kafka.t3.small
    #[arg(long, value_name = "VERSION", default_value = "3.9.x")]
    pub kafka_version: String,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Created,
    Edited,
    /// The cluster has moved to KRaft, if the set-up allows that.
    Migrated,
    /// A replicator and a VPC connection are added. They need the larger brokers of the edit.
    Connected,
    /// One more update is running, which the delete has to wait for.
    Busy,
}

/// A kind, its spec unless it is left out, and its annotations.
type Scenario = (&'static str, Option<Value>, Value);

impl Setup {
    pub fn migrates(&self) -> bool {
        self.subnets.len() == 3 && !self.kafka_version.ends_with(".kraft")
    }

    pub fn connects(&self) -> bool {
        self.replicator_role.is_some() || self.vpc.is_some()
    }

    /// Describes the resources that the run creates, at their largest.
    pub fn creates(&self) -> Vec<String> {
        let brokers = self.subnets.len() * 2;
        let msk = [
            format!(
                "an MSK cluster of up to {brokers} kafka.m5.large brokers with 20 GiB each, its configuration, \
                two topics and parameters in SSM"
            ),
            "an MSK Serverless cluster".to_owned(),
        ];
        let mqtt = "an MQTT broker: up to two t4g.small instances, a security group with no ingress, \
            an Elastic IP, a 1 GiB volume and two secrets";
        let optional = [
            (&self.instance_profile, mqtt),
            (&self.kms_key, "a user's secret"),
            (&self.replicator_role, "a replicator between the two clusters"),
            (&self.vpc, "a VPC connection"),
        ];
        let asked_for = optional.into_iter().filter(|(option, _)| option.is_some()).map(|(_, what)| what.to_owned());
        msk.into_iter().chain(asked_for).collect()
    }

    /// Returns the scenarios of the kinds that are in the provisioned cluster, or that use it.
    fn dependents(&self, stage: Stage) -> [Scenario; 4] {
        let (cluster, is_edited) = (json!({"from": {"name": self.run}}), stage > Stage::Created);
        let topic = json!({
            "clusterRef": cluster,
            "partitions": if is_edited { 4 } else { 2 },
            "replicationFactor": 2,
            "configs": {"retention.ms": if is_edited { 7_200_000 } else { 3_600_000 }},
        });
        let operations = if is_edited { json!(["read", "write"]) } else { json!(["read"]) };
        let user = json!({
            "clusterRef": cluster,
            "scram": self.kms_key.as_ref().map(|key| json!({"kmsKeyID": key})),
            "principal": self.kms_key.is_none().then_some("User:conformance"),
            "acl": self.has_route.then(|| json!([{"allow": operations, "topic": self.run}])),
        });
        let groups = json!([self.security_group]);
        let end = |name: String| json!({"clusterRef": {"from": {"name": name}}, "securityGroupIDs": groups});
        let replicator = json!({
            "serviceExecutionRoleARN": self.replicator_role,
            "source": end(self.run.clone()),
            "target": end(format!("{}-serverless", self.run)),
            "topics": {"include": [self.run]},
        });
        let connection = json!({
            "targetClusterRef": cluster,
            "authentication": "SASL_IAM",
            "vpcID": self.vpc,
            "clientSubnets": self.subnets,
            "securityGroups": groups,
        });
        let rotation =
            json!({"brokerkeeper.dev/rotate-password": self.kms_key.as_ref().map(|_| is_edited.to_string())});
        let from = |option: &Option<String>| option.is_some() && stage >= Stage::Connected;
        [
            ("Topic", Some(topic), json!({"services.k8s.aws/deletion-policy": "delete"})),
            ("KafkaUser", (self.kms_key.is_some() || self.has_route).then_some(user), rotation),
            ("Replicator", from(&self.replicator_role).then_some(replicator), Value::Null),
            ("VPCConnection", from(&self.vpc).then_some(connection), Value::Null),
        ]
    }

    pub fn manifests(&self, stage: Stage) -> Result<Manifests, Problems> {
        let (name, on) = (&self.run, json!({"enabled": true}));
        let edited = |before: Value, after: Value| if stage == Stage::Created { before } else { after };
        let tags =
            edited(json!({"stage": "created", "gone-later": "yes"}), json!({"stage": "edited", "with:colon": "a:b"}));
        let configuration =
            json!({"name": name, "serverProperties": edited("num.partitions=2".into(), "num.partitions=3".into())});
        let groups = self.security_group.as_ref().map(|group| [group]);
        let shared = json!({"vpcConnectivity": {"clientAuthentication": {"sasl": {"iam": on}}}});
        let cluster = json!({
            "name": name,
            "kafkaVersion": if stage >= Stage::Migrated && self.migrates() { "3.9.x.kraft" } else { &self.kafka_version },
            "numberOfBrokerNodes": edited(self.subnets.len().into(), (self.subnets.len() * 2).into()),
            "brokerNodeGroupInfo": {
                "instanceType": edited("kafka.t3.small".into(), "kafka.m5.large".into()),
                "clientSubnets": self.subnets,
                "securityGroups": groups,
                "connectivityInfo": (self.vpc.is_some() && stage >= Stage::Connected).then_some(shared),
                "storageInfo": {"ebsStorageInfo": {"volumeSize": edited(10.into(), 20.into())}},
            },
            "clientAuthentication": {"sasl": {"iam": on, "scram": {"enabled": self.kms_key.is_some()}}},
            "openMonitoring": {"prometheus": {"nodeExporter": {"enabledInBroker": stage == Stage::Busy}}},
            "tags": tags,
        });
        let serverless = json!({
            "name": format!("{name}-serverless"),
            "serverless": {"clientAuthentication": {"sasl": {"iam": on}}, "vpcConfigs": [{"subnetIDs": self.subnets, "securityGroupIDs": groups}]},
            "tags": tags,
        });
        let broker = self.instance_profile.as_ref().map(|profile| {
            json!({
                "engine": "mosquitto",
                "version": "2.0.20",
                "users": edited(json!([{"name": "first"}]), json!([{"name": "first"}, {"name": "second"}])),
                "ec2": {
                    "instanceType": "t4g.small",
                    "subnetID": self.subnets.first(),
                    "instanceProfile": profile,
                    "elasticIP": true,
                    "dataVolume": {"size": 1, "retain": false},
                },
                "tags": tags,
            })
        });
        let specs = [
            ("Configuration", Some(configuration), Value::Null),
            (
                "Cluster",
                Some(cluster),
                json!({
                    "brokerkeeper.dev/configuration": name,
                    "brokerkeeper.dev/allow-migration": "kraft",
                    "brokerkeeper.dev/storage-autoscaling": edited("max=30,target=60".into(), "max=40,target=70".into()),
                }),
            ),
            ("ServerlessCluster", Some(serverless), Value::Null),
            ("MqttBroker", broker, Value::Null),
        ];
        brokerkeeper_kinds::load(specs.into_iter().chain(self.dependents(stage)).filter_map(
            |(kind, spec, annotations)| {
                let api_version = brokerkeeper_kinds::KINDS.iter().find(|known| known.name == kind)?.api_version;
                let name = if kind == "ServerlessCluster" { format!("{name}-serverless") } else { name.clone() };
                let metadata = json!({"name": name, "annotations": annotations});
                let document = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec?});
                Some(Source::decode(kind, document.to_string().as_bytes()))
            },
        ))
    }
}
