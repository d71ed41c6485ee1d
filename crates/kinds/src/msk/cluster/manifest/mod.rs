//! Reads a `Cluster` or `ServerlessCluster` manifest, and checks what can be checked offline.

pub(super) mod findings;
pub mod handling;
pub(super) mod resource;
pub mod serverless;
pub(super) mod spec;
pub(super) mod target;

use std::sync::Arc;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::plan::Plan;
use brokerkeeper_core::resource::Resource;
use brokerkeeper_core::{annotations, ownership};

use super::model::fields;
use super::model::knowledge::Knowledge;
use super::model::policy::Policy;
use super::model::scaling::AUTOSCALING;
use super::order::migration::{ALLOW_MIGRATION, Migrations};
use super::order::rules::BROKER_INVARIANTS;
use super::plan::autoscaling;
use super::{Cluster, Form};
use crate::msk::names::{self, check_ids, set_of};
use findings::Findings;
use handling::{HEALTH_GATE, Handling, LOGIN, MOVE_RATE, PARTITIONS, REBALANCE};
use resource::Secrets;
use spec::{ClusterSpec, CommonSpec, ProvisionedSpec, ServerlessClusterSpec, ServerlessSpec};

annotations! {
    /// Run the latest revision of this `Configuration`: a manifest of the same namespace, or else the configuration of that name in AWS.
    pub CONFIGURATION = "brokerkeeper.dev/configuration";
    /// With `add-only`, SCRAM secrets that the manifest does not list stay attached.
    SCRAM_SECRETS = "brokerkeeper.dev/scram-secrets" ["exclusive", "add-only"];
    /// With `external`, SCRAM secrets are neither attached nor removed.
    SCRAM_MANAGER = "kafka.services.k8s.aws/scram-secrets-managed-by";
}
pub const ANNOTATIONS: &[Annotation] = &[
    CONFIGURATION,
    ALLOW_MIGRATION,
    SCRAM_SECRETS,
    SCRAM_MANAGER,
    HEALTH_GATE,
    PARTITIONS,
    REBALANCE,
    MOVE_RATE,
    LOGIN,
    AUTOSCALING,
];

pub fn read_cluster(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let ClusterSpec { common, provisioned } = document.spec();
    read(document, common, Form::Provisioned { spec: Box::new(provisioned), prefix: "spec." })
}

pub fn read_serverless_cluster(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let ServerlessClusterSpec { common, provisioned, serverless } = document.spec();
    if provisioned.is_some() && serverless.is_some() {
        document.problem("spec.provisioned", "cannot stand beside spec.serverless", "Keep one of them.");
    }
    let provisioned = provisioned.map(|spec| Form::Provisioned { spec: Box::new(spec), prefix: "spec.provisioned." });
    read(document, common, provisioned.or(serverless.map(Form::Serverless)).unwrap_or(Form::Either))
}

fn read(document: &mut Document, common: CommonSpec, form: Form) -> Option<Arc<dyn Resource>> {
    let CommonSpec { name, tags, policy, scram_secrets, scram_secret_refs } = common;
    let mut header = document.header();
    let name = names::read_name(document, &mut header, name.as_deref(), "cluster");
    let must_be_complete = !header.never_creates();
    let follows = document.annotation(&CONFIGURATION);
    let mut unresolved = Vec::new();
    match &form {
        Form::Provisioned { spec, prefix } => unresolved = check_provisioned(document, spec, prefix, must_be_complete),
        Form::Serverless(spec) => check_serverless(document, spec, must_be_complete),
        Form::Either => document.require("spec.serverless", !must_be_complete),
    }
    if follows.is_some() && !matches!(&form, Form::Provisioned { spec, .. } if spec.configuration_info.arn.is_none()) {
        document.problem(
            &CONFIGURATION.field(),
            "needs a provisioned cluster with no configurationInfo",
            "Keep one of them.",
        );
    }
    let tags = tags.unwrap_or_default();
    ownership::check_declared(&tags, ownership::MOST_DECLARED_TAGS, document);
    let policy = policy.map(|text| read_policy(document, &text));
    let is_external = document.annotation(&SCRAM_MANAGER).is_some_and(|manager| manager == "external");
    if is_external && scram_secrets.as_ref().is_some_and(|secrets| !secrets.is_empty()) {
        header.notices.push(format!(
            "spec.associatedSCRAMSecrets: It is not applied, because {} is external.",
            SCRAM_MANAGER.key
        ));
    }
    let secrets = read_secrets(document, scram_secrets.as_deref().filter(|_| !is_external));
    if !is_external && scram_secret_refs.is_some_and(|references| !references.is_empty()) {
        unresolved.push("spec.associatedSCRAMSecretRefs".to_owned());
    }
    let migrations = Migrations::read(document);
    let handling = Handling::read(document, matches!(form, Form::Serverless(_)), &mut header);
    let autoscaling = autoscaling::read(document, &form);
    Some(Arc::new(Cluster {
        header,
        name: name?,
        form,
        tags,
        policy,
        secrets,
        follows,
        unresolved,
        migrations,
        handling,
        autoscaling,
    }))
}

fn read_policy(document: &mut Document, text: &str) -> Option<Policy> {
    let parsed = Some(text.trim()).filter(|text| !text.is_empty()).map(Policy::parse)?;
    parsed.map_err(|reason| document.problem("spec.policy", reason, "Write an IAM policy document as JSON text.")).ok()
}

fn read_secrets(document: &mut Document, declared: Option<&[String]>) -> Secrets {
    let field = "spec.associatedSCRAMSecrets";
    for (index, _) in declared
        .into_iter()
        .flatten()
        .enumerate()
        .filter(|(_, arn)| !arn.starts_with("arn:") || !arn.contains(":secret:AmazonMSK_"))
    {
        // The value is not quoted, since it may be a password pasted by mistake.
        document.problem(
            &format!("{field}[{index}]"),
            "is not the ARN of a secret whose name starts with AmazonMSK_",
            "MSK takes no other secrets.",
        );
    }
    match (declared, document.annotation(&SCRAM_SECRETS).as_deref()) {
        (None, _) => Secrets::LeftAlone,
        (_, Some("add-only")) => Secrets::AtLeast(set_of(declared)),
        _ => Secrets::Exactly(set_of(declared)),
    }
}

/// Checks the spec, and returns the fields that refer to Kubernetes resources.
fn check_provisioned(
    document: &mut Document,
    spec: &ProvisionedSpec,
    prefix: &str,
    must_be_complete: bool,
) -> Vec<String> {
    let field = |path: &str| format!("{prefix}{path}");
    let (brokers, configuration) = (&spec.broker_node_group_info, &spec.configuration_info);
    let references = [
        ("brokerNodeGroupInfo.clientSubnetRefs", &brokers.client_subnet_refs),
        ("brokerNodeGroupInfo.securityGroupRefs", &brokers.security_group_refs),
    ];
    let unresolved: Vec<String> = references
        .iter()
        .filter(|(_, list)| list.as_ref().is_some_and(|list| !list.is_empty()))
        .map(|(path, _)| field(path))
        .collect();
    if must_be_complete {
        document.require(&field(fields::KAFKA_VERSION), spec.kafka_version.is_some());
        document.require(&field(fields::BROKERS), spec.number_of_broker_nodes.is_some());
        document.require(&field(fields::INSTANCE_TYPE), brokers.instance_type.is_some());
        document
            .require(&field(fields::SUBNETS), brokers.client_subnets.is_some() || brokers.client_subnet_refs.is_some());
    }
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c));
    if let Some(version) =
        spec.kafka_version.as_ref().filter(|version| version.numbers().len() < 2 || !is_word(&version.0))
    {
        document.problem(
            &field(fields::KAFKA_VERSION),
            format!("{:?} is not a Kafka version", version.0),
            "Write it as MSK does, such as 3.6.0, 3.9.x or 3.9.x.kraft.",
        );
    }
    if let Some(name) =
        brokers.instance_type.as_ref().map(|name| &name.0).filter(|name| name.split('.').count() != 3 || !is_word(name))
    {
        document.problem(
            &field(fields::INSTANCE_TYPE),
            format!("{name:?} is not an MSK instance type"),
            "Write it in full, such as kafka.m7g.large or express.m7g.large.",
        );
    }
    check_ids(document, &field(fields::SUBNETS), brokers.client_subnets.as_deref(), "subnet-");
    check_ids(document, &field(fields::SECURITY_GROUPS), brokers.security_groups.as_deref(), "sg-");
    check_ids(document, &field(fields::AUTHORITIES), spec.client_authentication.tls.authorities.as_deref(), "arn:");
    names::check_arn(document, &field(fields::CONFIGURATION), configuration.arn.as_deref(), "configuration");
    document.require(&field(fields::CONFIGURATION), configuration.arn.is_some() || configuration.revision.is_none());
    document
        .require(&field("configurationInfo.revision"), configuration.revision.is_some() || configuration.arn.is_none());

    if must_be_complete && unresolved.is_empty() {
        let settings = target::of_new_cluster(spec, None, &mut Findings { prefix, plan: &mut Plan::default() });
        for invariant in
            BROKER_INVARIANTS.iter().filter(|invariant| !(invariant.holds)(&settings, &Knowledge::default()))
        {
            document.contradiction(&field(invariant.field), "AWS would refuse this", &format!("{}.", invariant.text));
        }
    }
    unresolved
}

fn check_serverless(document: &mut Document, spec: &ServerlessSpec, must_be_complete: bool) {
    let vpcs = spec.vpc_configs.as_deref().unwrap_or_default();
    document.require(serverless::VPCS, !vpcs.is_empty() || !must_be_complete);
    for (index, vpc) in vpcs.iter().enumerate() {
        let field = |name: &str| format!("{}[{index}].{name}", serverless::VPCS);
        if vpc.subnets.as_ref().is_none_or(|subnets| subnets.len() < 2) {
            document.problem(&field("subnetIDs"), "needs two or more subnets", "Add subnets in distinct zones.");
        }
        check_ids(document, &field("subnetIDs"), vpc.subnets.as_deref(), "subnet-");
        check_ids(document, &field("securityGroupIDs"), vpc.security_groups.as_deref(), "sg-");
    }
}
