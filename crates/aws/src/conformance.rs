//! What a conformance run asks of each kind: its manifests, as they are at each stage.

use brokerkeeper_core::manifest::{Kind, Problem, Source};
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
    /// Also try a connector, with this service execution role
    #[arg(long, value_name = "ARN", requires_all = ["security_group", "connector_plugin"])]
    pub connector_role: Option<String>,
    /// Apache Kafka's connect-file JAR, as s3://BUCKET/KEY, for that connector
    #[arg(long, value_name = "URL", requires = "connector_role")]
    pub connector_plugin: Option<String>,
    /// Also try a VPC connection, from the VPC of the subnets
    #[arg(long, value_name = "ID", requires = "security_group")]
    pub vpc: Option<String>,
    /// Also move the cluster to Express brokers, which needs three subnets and doubles the brokers for some hours
    #[arg(long)]
    pub express: bool,
    /// Also give the brokers this second security group of the VPC
    #[arg(long, value_name = "ID", requires = "security_group")]
    pub second_security_group: Option<String>,
    // The token for the last step of that migration.
    #[arg(skip)]
    pub approval: String,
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
    /// The cluster has Express brokers, if the set-up asks for them.
    OnExpress,
    /// A replicator, a connector and a VPC connection are added. They need the larger brokers of the edit.
    Connected,
    /// One more update is running, which the delete has to wait for.
    Busy,
}

pub trait Conformance {
    /// Returns the kind's manifests at this stage. It has none where the set-up lacks what it needs.
    fn scenarios(setup: &Setup, stage: Stage) -> Vec<Scenario>;
}

pub struct Scenario {
    pub kind: &'static Kind,
    pub name: String,
    pub annotations: Value,
    pub spec: Value,
    /// Says what the manifest creates, for the person who pays.
    pub creates: String,
}

impl Scenario {
    pub fn source(&self) -> Result<Source, Problem> {
        let Self { kind, name, annotations, spec, .. } = self;
        let metadata = json!({"name": name, "annotations": annotations});
        let document = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec});
        Source::decode(kind.name, document.to_string().as_bytes())
    }
}

impl Stage {
    /// Picks the value that a field has before the edit, or after it.
    pub fn pick<T>(self, created: T, edited: T) -> T {
        if self == Self::Created { created } else { edited }
    }

    pub fn tags(self) -> Value {
        self.pick(json!({"stage": "created", "gone-later": "yes"}), json!({"stage": "edited", "with:colon": "a:b"}))
    }
}

impl Setup {
    pub fn migrates(&self) -> bool {
        self.subnets.len() == 3 && !self.kafka_version.ends_with(".kraft")
    }

    pub fn connects(&self) -> bool {
        self.replicator_role.is_some() || self.connector_role.is_some() || self.vpc.is_some()
    }

    pub fn scenario(&self, kind: &'static Kind, creates: &str, spec: Value) -> Scenario {
        Scenario { kind, name: self.run.clone(), annotations: Value::Null, spec, creates: creates.to_owned() }
    }

    pub fn cluster_ref(&self) -> Value {
        json!({"from": {"name": self.run}})
    }
}
