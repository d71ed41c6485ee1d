//! Converts the SDK's record of an operation to our types.

use aws_sdk_kafka::types as sdk;
use brokerkeeper_core::plan::{Operation, OperationStep};
use brokerkeeper_engine::driver::Progress;
use brokerkeeper_kinds::msk::cluster::model::fields;
use brokerkeeper_kinds::msk::cluster::model::observation::PastOperation;
use brokerkeeper_kinds::msk::cluster::model::settings::Settings;
use brokerkeeper_kinds::msk::cluster::model::values::{InstanceType, KafkaVersion};
use brokerkeeper_kinds::msk::configuration::Revision;
use brokerkeeper_kinds::msk::names::set_of;

use super::from_sdk::{self, get, is_on, number};
use crate::client::timestamp;

/// Converts one operation. `current` is the cluster as it is now, from which a failed operation's target is derived.
pub fn operation(info: &sdk::ClusterOperationInfo, current: Option<&Settings>) -> PastOperation {
    let progress = from_sdk::progress(info);
    let before = laid_over(&Settings::default(), info.source_cluster_info());
    let after = laid_over(&before, info.target_cluster_info());
    let step = |step: &sdk::ClusterOperationStep| OperationStep {
        name: step.step_name.clone().unwrap_or_default(),
        status: get!(step.step_info.step_status).unwrap_or_default().to_owned(),
    };
    let error = if let Progress::Failed(reason) = &progress { Some(reason.clone()) } else { None };
    PastOperation {
        changes: from_sdk::changes(info),
        has_completed: progress == Progress::Done,
        brokers_before: Some(before.brokers).filter(|brokers| *brokers > 0 && *brokers != after.brokers),
        failed_to_reach: current
            .filter(|_| error.is_some())
            .map(|now| laid_over(now, info.target_cluster_info()).into()),
        record: Operation {
            arn: info.operation_arn.clone().unwrap_or_default(),
            r#type: info.operation_type.clone().unwrap_or_default(),
            state: info.operation_state.clone().unwrap_or_default(),
            started: timestamp(info.creation_time()),
            ended: timestamp(info.end_time()),
            error,
            changes: fields::changes("spec.", &before, &after).map(|(_, change)| change).collect(),
            steps: info.operation_steps().iter().map(step).collect(),
        },
    }
}

/// Applies an operation's record to `base`. The record has only the fields that the operation concerned.
fn laid_over(base: &Settings, info: Option<&sdk::MutableClusterInfo>) -> Settings {
    let mut all = base.clone();
    let Some(info) = info else { return all };
    fn set<T>(field: &mut T, value: Option<impl Into<T>>) {
        value.into_iter().for_each(|value| *field = value.into());
    }
    let text = |value: Option<&str>| value.map(str::to_owned);
    set(&mut all.kafka_version, info.kafka_version.clone().map(KafkaVersion));
    set(&mut all.instance_type, info.instance_type.clone().map(InstanceType));
    set(&mut all.brokers, number(info.number_of_broker_nodes));
    let revision = get!(info.configuration_info.arn).zip(get!(info.configuration_info.revision));
    set(&mut all.configuration, revision.map(|(arn, number)| Revision::at(arn, number)));
    for volume in info.broker_ebs_volume_info() {
        set(&mut all.volume, number(volume.volume_size_gb));
        let rate = |provisioned: &sdk::ProvisionedThroughput| {
            number(provisioned.volume_throughput).filter(|_| is_on(provisioned.enabled))
        };
        set(&mut all.throughput, volume.provisioned_throughput().map(rate));
    }
    set(&mut all.storage_mode, text(info.storage_mode().map(AsRef::as_ref)));
    set(&mut all.rebalancing, text(get!(info.rebalancing.status).map(AsRef::as_ref)).map(|status| Some(status.into())));

    set(&mut all.authentication.iam, get!(info.client_authentication.sasl.iam.enabled));
    set(&mut all.authentication.scram, get!(info.client_authentication.sasl.scram.enabled));
    set(&mut all.authentication.tls, get!(info.client_authentication.tls.enabled));
    let authorities = |tls: &sdk::Tls| set_of(all.authentication.tls.then(|| tls.certificate_authority_arn_list()));
    set(&mut all.authorities, get!(info.client_authentication.tls).map(authorities));
    set(&mut all.unauthenticated, get!(info.client_authentication.unauthenticated.enabled));
    set(
        &mut all.client_broker,
        text(get!(info.encryption_info.encryption_in_transit.client_broker).map(AsRef::as_ref)),
    );

    set(&mut all.public_access, text(get!(info.connectivity_info.public_access.r#type)));
    set(&mut all.network_type, text(get!(info.connectivity_info.network_type).map(AsRef::as_ref)));
    if let Some(methods) = get!(info.connectivity_info.vpc_connectivity.client_authentication) {
        set(&mut all.multi_vpc.iam, get!(methods.sasl.iam.enabled));
        set(&mut all.multi_vpc.scram, get!(methods.sasl.scram.enabled));
        set(&mut all.multi_vpc.tls, get!(methods.tls.enabled));
    }
    set(&mut all.is_zookeeper_closed, get!(info.zookeeper_access.enabled).map(|is_on| !is_on));

    let monitoring = &mut all.monitoring;
    set(&mut monitoring.level, text(info.enhanced_monitoring().map(AsRef::as_ref)));
    set(&mut monitoring.jmx_exporter, get!(info.open_monitoring.prometheus.jmx_exporter.enabled_in_broker));
    set(&mut monitoring.node_exporter, get!(info.open_monitoring.prometheus.node_exporter.enabled_in_broker));
    let logs = |to: &sdk::BrokerLogs| from_sdk::logs(to.cloud_watch_logs(), to.firehose(), to.s3());
    set(&mut monitoring.broker_logs, get!(info.logging_info.broker_logs).map(logs));
    all
}
