//! Turns the replies of MSK Connect into the planner's types.

use aws_sdk_kafkaconnect::operation::describe_connector::DescribeConnectorOutput;
use aws_sdk_kafkaconnect::operation::describe_connector_operation::DescribeConnectorOperationOutput;
use aws_sdk_kafkaconnect::types as sdk;
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::{Operation, OperationStep};
use brokerkeeper_kinds::msk::cluster::ClientLogin;
use brokerkeeper_kinds::msk::connector::observation::{Observed, Outcome, PastOperation, WorkerSetting};
use brokerkeeper_kinds::msk::connector::parts::{File, Mark, Part, Revision, Sort};
use brokerkeeper_kinds::msk::connector::properties::Properties;
use brokerkeeper_kinds::msk::connector::settings::{self, Autoscaling, Capacity, Fixed, Logs};
use brokerkeeper_kinds::msk::names::set_of;
use brokerkeeper_kinds::msk::network::Placement;

use crate::client::timestamp;

const UNKNOWN: &str = "UNKNOWN";

/// A connector as the listing has it.
pub struct Listed {
    pub arn: String,
    pub name: String,
    pub state: String,
    pub bootstrap: String,
    pub login: ClientLogin,
    pub workers: WorkerSetting,
}

pub fn listed(found: &sdk::ConnectorSummary) -> Option<Listed> {
    Some(Listed {
        arn: found.connector_arn.clone()?,
        name: found.connector_name.clone()?,
        state: found.connector_state().map_or(UNKNOWN, |state| state.as_str()).to_owned(),
        bootstrap: found.kafka_cluster()?.apache_kafka_cluster()?.bootstrap_servers.clone()?,
        login: login(found.kafka_cluster_client_authentication(), found.kafka_cluster_encryption_in_transit()),
        workers: workers(found.capacity(), found.plugins(), found.worker_configuration()),
    })
}

fn login(
    authentication: Option<&sdk::KafkaClusterClientAuthenticationDescription>,
    encryption: Option<&sdk::KafkaClusterEncryptionInTransitDescription>,
) -> ClientLogin {
    let authentication = authentication.and_then(|one| one.authentication_type());
    match (authentication, encryption.and_then(|one| one.encryption_type())) {
        (Some(sdk::KafkaClusterClientAuthenticationType::Iam), _) => ClientLogin::Iam,
        (_, Some(sdk::KafkaClusterEncryptionInTransitType::Tls)) => ClientLogin::Tls,
        _ => ClientLogin::Plaintext,
    }
}

fn capacity(capacity: &sdk::CapacityDescription) -> Option<Capacity> {
    if let Some(fixed) = capacity.provisioned_capacity() {
        let [mcu, workers] = [fixed.mcu_count, fixed.worker_count].map(i32::unsigned_abs);
        return Some(Capacity { mcu, workers, autoscaling: None });
    }
    let auto = capacity.auto_scaling()?;
    let percent = |policy: Option<i32>, default| policy.map_or(default, i32::unsigned_abs);
    let autoscaling = Autoscaling {
        most_workers: auto.max_worker_count.unsigned_abs(),
        scale_in: percent(auto.scale_in_policy().map(|one| one.cpu_utilization_percentage), Autoscaling::SCALE_IN),
        scale_out: percent(auto.scale_out_policy().map(|one| one.cpu_utilization_percentage), Autoscaling::SCALE_OUT),
        most_tasks: Some(auto.max_autoscaling_task_count.unsigned_abs()).filter(|tasks| *tasks > 0),
    };
    let [mcu, workers] = [auto.mcu_count, auto.min_worker_count].map(i32::unsigned_abs);
    Some(Capacity { mcu, workers, autoscaling: Some(autoscaling) })
}

fn workers(
    size: Option<&sdk::CapacityDescription>,
    plugins: &[sdk::PluginDescription],
    worker: Option<&sdk::WorkerConfigurationDescription>,
) -> WorkerSetting {
    let plugin = plugins.first().and_then(|plugin| plugin.custom_plugin());
    let revision = |arn: &Option<String>, number| Some(Revision { arn: arn.clone()?, number });
    WorkerSetting {
        capacity: size.and_then(capacity),
        plugin: plugin.and_then(|plugin| revision(&plugin.custom_plugin_arn, plugin.revision)),
        worker: worker.and_then(|worker| revision(&worker.worker_configuration_arn, worker.revision)),
    }
}

fn logs(to: &sdk::WorkerLogDeliveryDescription) -> Logs {
    let (s3, text) = (to.s3().filter(|s3| s3.enabled), |text: &Option<String>| text.clone().filter(|t| !t.is_empty()));
    Logs {
        log_group: to.cloud_watch_logs().filter(|to| to.enabled).and_then(|to| text(&to.log_group)),
        delivery_stream: to.firehose().filter(|to| to.enabled).and_then(|to| text(&to.delivery_stream)),
        bucket: s3.and_then(|s3| text(&s3.bucket)),
        prefix: s3.and_then(|s3| text(&s3.prefix)),
    }
}

/// Returns AWS's code and message, without the secrets of these properties.
pub fn reason<'a>(
    state: &sdk::StateDescription,
    properties: impl IntoIterator<Item = &'a Properties>,
) -> Option<String> {
    let message = state.message().or(state.code())?;
    let code = state.code().filter(|code| *code != message).map(|code| format!(" ({code})")).unwrap_or_default();
    let text = format!("{}{code}.", message.trim_end().trim_end_matches('.'));
    Some(properties.into_iter().fold(text, |text, properties| properties.hide_in(&text)))
}

pub fn connector(reply: DescribeConnectorOutput, tags: Tags) -> Option<Observed> {
    let cluster = reply.kafka_cluster()?.apache_kafka_cluster()?;
    let config = Properties(reply.connector_configuration.clone()?.into_iter().collect());
    let (subnets, groups) = cluster.vpc().map(|vpc| (vpc.subnets(), vpc.security_groups())).unwrap_or_default();
    Some(Observed {
        arn: reply.connector_arn.clone()?,
        name: reply.connector_name.clone()?,
        state: reply.connector_state().map_or(UNKNOWN, |state| state.as_str()).to_owned(),
        version: reply.current_version.clone()?,
        reason: reply.state_description().and_then(|state| reason(state, [&config])),
        tags,
        created: timestamp(reply.creation_time()),
        bootstrap: cluster.bootstrap_servers.clone()?,
        fixed: Fixed {
            description: reply.connector_description.clone().filter(|text| !text.is_empty()),
            version: reply.kafka_connect_version.clone()?,
            role: reply.service_execution_role_arn.clone()?,
            login: login(reply.kafka_cluster_client_authentication(), reply.kafka_cluster_encryption_in_transit()),
            placement: Placement { subnets: set_of(Some(subnets)), groups: set_of(Some(groups)) },
            is_dual_stack: reply.network_type() == Some(&sdk::NetworkType::Dual),
            logs: reply.log_delivery().and_then(|to| to.worker_log_delivery()).map(logs).unwrap_or_default(),
        },
        workers: workers(reply.capacity(), reply.plugins(), reply.worker_configuration()),
        config,
    })
}

pub fn plugin(found: &sdk::CustomPluginSummary) -> Option<Part> {
    let revision = found.latest_revision();
    let file = |at: &sdk::S3LocationDescription| {
        let bucket = at.bucket_arn()?.rsplit(':').next()?.to_owned();
        Some(File { bucket, key: at.file_key.clone()?, version: at.object_version.clone().filter(|id| !id.is_empty()) })
    };
    Some(Part {
        sort: Sort::Plugin,
        arn: found.custom_plugin_arn.clone()?,
        name: found.name.clone()?,
        state: found.custom_plugin_state().map_or(UNKNOWN, |state| state.as_str()).to_owned(),
        revision: revision.map_or(1, |revision| revision.revision),
        created: timestamp(found.creation_time()),
        mark: Mark::in_description(found.description().or(revision.and_then(|revision| revision.description()))),
        file: revision.and_then(|revision| file(revision.location()?.s3_location()?)),
        md5: revision.and_then(|revision| revision.file_description()?.file_md5.clone()),
    })
}

pub fn worker(found: &sdk::WorkerConfigurationSummary) -> Option<Part> {
    let revision = found.latest_revision();
    Some(Part {
        sort: Sort::Worker,
        arn: found.worker_configuration_arn.clone()?,
        name: found.name.clone()?,
        state: found.worker_configuration_state().map_or("ACTIVE", |state| state.as_str()).to_owned(),
        revision: revision.map_or(1, |revision| revision.revision),
        created: timestamp(found.creation_time()),
        mark: Mark::in_description(found.description().or(revision.and_then(|revision| revision.description()))),
        file: None,
        md5: None,
    })
}

/// A completed rollback is a failure, and a state that this release does not know is waited on.
pub fn outcome(state: &str) -> Outcome {
    match state {
        _ if state.ends_with("_FAILED") || state == "ROLLBACK_COMPLETE" => Outcome::Failed,
        _ if state.ends_with("_COMPLETE") => Outcome::Completed,
        _ => Outcome::Running,
    }
}

pub fn operation(found: &sdk::ConnectorOperationSummary) -> Option<PastOperation> {
    let state = found.connector_operation_state().map_or(UNKNOWN, |state| state.as_str());
    let record = Operation {
        arn: found.connector_operation_arn.clone()?,
        r#type: found.connector_operation_type().map_or(UNKNOWN, |one| one.as_str()).to_owned(),
        state: state.to_owned(),
        started: timestamp(found.creation_time()),
        ended: timestamp(found.end_time()),
        error: (outcome(state) == Outcome::Failed).then(|| state.to_owned()),
        changes: Vec::new(),
        steps: Vec::new(),
    };
    Some(PastOperation { record, outcome: outcome(state), config: None, workers: None })
}

fn configs(reply: &DescribeConnectorOperationOutput) -> [Properties; 2] {
    let both = [&reply.origin_connector_configuration, &reply.target_connector_configuration];
    both.map(|config| Properties(config.clone().into_iter().flatten().collect()))
}

/// Returns why an operation failed, or `None` if it has not.
pub fn error(reply: &DescribeConnectorOperationOutput) -> Option<String> {
    let state = reply.connector_operation_state()?.as_str();
    let said = reply.error_info().and_then(|info| reason(info, &configs(reply)));
    let then = match state {
        "ROLLBACK_COMPLETE" => " It was rolled back.",
        "ROLLBACK_FAILED" => " The rollback failed too.",
        _ => "",
    };
    (outcome(state) == Outcome::Failed).then(|| format!("{}{then}", said.unwrap_or(format!("{state}."))))
}

/// Adds what only the description of an operation has.
pub fn describe(past: &mut PastOperation, reply: &DescribeConnectorOperationOutput) {
    let setting = |one: &sdk::WorkerSetting| workers(one.capacity(), one.plugins(), one.worker_configuration());
    let [from, to] = [reply.origin_worker_setting(), reply.target_worker_setting()].map(|one| one.map(setting));
    let [origin, target] = configs(reply);
    match reply.connector_operation_type() {
        Some(sdk::ConnectorOperationType::UpdateConnectorConfiguration) => {
            (past.record.changes, past.config) = (target.changes_from(&origin, "spec.config"), Some(target));
        }
        Some(sdk::ConnectorOperationType::UpdateWorkerSetting) => {
            let from = from.unwrap_or_default();
            past.record.changes = settings::changes(from.fields(), to.clone().unwrap_or_default().over(&from).fields());
            past.workers = to;
        }
        _ => {}
    }
    let step = |step: &sdk::ConnectorOperationStep| {
        let (name, status) = (step.step_type()?.as_str().to_owned(), step.step_state()?.as_str().to_owned());
        Some(OperationStep { name, status })
    };
    past.record.steps = reply.operation_steps().iter().filter_map(step).collect();
    past.record.error = error(reply).or(past.record.error.take());
}
