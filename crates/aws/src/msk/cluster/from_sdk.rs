//! Converts the SDK's descriptions to our types. A setting that AWS leaves out is treated as off.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_kafka::operation::get_bootstrap_brokers::GetBootstrapBrokersOutput;
use aws_sdk_kafka::types as sdk;
use brokerkeeper_engine::driver::Progress;
use brokerkeeper_kinds::msk::cluster::model::observed::{Observed, Shape};
use brokerkeeper_kinds::msk::cluster::model::settings::{Fixed, Logs, Methods, Monitoring, Settings};
use brokerkeeper_kinds::msk::cluster::model::values::{ClientBroker, InstanceType, KafkaVersion, Rebalancing};
use brokerkeeper_kinds::msk::cluster::order::rules::Operation;
use brokerkeeper_kinds::msk::configuration::Revision;
use brokerkeeper_kinds::msk::names::set_of;
use brokerkeeper_kinds::msk::network::Placement;
use jiff::Timestamp;

use crate::client::timestamp;

/// Follows a chain of optional getters.
macro_rules! get {
    ($root:ident $(.$getter:ident)+) => {
        Some($root)$(.and_then(|value| value.$getter()))+
    };
}
pub(super) use get;

pub fn number(value: Option<i32>) -> Option<u32> {
    u32::try_from(value?).ok()
}

pub fn is_on(flag: Option<bool>) -> bool {
    flag == Some(true)
}

fn named<T: From<String> + Default>(value: Option<impl AsRef<str>>) -> T {
    value.map(|value| value.as_ref().to_owned().into()).unwrap_or_default()
}

pub fn cluster(cluster: &sdk::Cluster) -> Option<Observed> {
    let state = cluster.state().map_or("UNKNOWN", sdk::ClusterState::as_str);
    let reason = get!(cluster.state_info.message).or(get!(cluster.state_info.code)).unwrap_or("(no reason given)");
    let placement = |vpc: &sdk::VpcConfig| Placement {
        subnets: set_of(Some(vpc.subnet_ids())),
        groups: set_of(Some(vpc.security_group_ids())),
    };
    Some(Observed {
        arn: cluster.cluster_arn()?.to_owned(),
        name: cluster.cluster_name()?.to_owned(),
        state: state.to_owned(),
        version: cluster.current_version.clone(),
        operation: cluster.active_operation_arn.clone(),
        failure: (state == "FAILED").then(|| reason.to_owned()),
        asked_action: get!(cluster.provisioned.customer_action_status)
            .filter(|status| **status != sdk::CustomerActionStatus::None)
            .map(|status| status.as_str().into()),
        tags: cluster.tags.clone().into_iter().flatten().collect(),
        created: timestamp(cluster.creation_time()),
        zookeeper: [
            get!(cluster.provisioned.zookeeper_connect_string),
            get!(cluster.provisioned.zookeeper_connect_string_tls),
        ]
        .map(|hosts| Some(sorted(hosts?).into())),
        shape: match (cluster.provisioned().and_then(settings), cluster.serverless()) {
            (Some(settings), _) => Shape::Provisioned(Box::new(settings)),
            (_, Some(serverless)) => Shape::Serverless(serverless.vpc_configs().iter().map(placement).collect()),
            _ => Shape::Unknown,
        },
    })
}

fn settings(cluster: &sdk::Provisioned) -> Option<Settings> {
    let (brokers, software) = (cluster.broker_node_group_info()?, cluster.current_broker_software_info()?);
    let instance_type = InstanceType(brokers.instance_type()?.to_owned());
    let throughput = get!(brokers.storage_info.ebs_storage_info.provisioned_throughput)
        .filter(|throughput| is_on(throughput.enabled));
    let authentication = Methods {
        iam: is_on(get!(cluster.client_authentication.sasl.iam.enabled)),
        scram: is_on(get!(cluster.client_authentication.sasl.scram.enabled)),
        // Older clusters have no `enabled` flag, only the list of certificate authorities.
        tls: get!(cluster.client_authentication.tls)
            .is_some_and(|tls| tls.enabled.unwrap_or(!tls.certificate_authority_arn_list().is_empty())),
    };
    let client_broker: ClientBroker = named(get!(cluster.encryption_info.encryption_in_transit.client_broker));
    let multi_vpc = get!(brokers.connectivity_info.vpc_connectivity.client_authentication);
    Some(Settings {
        kafka_version: KafkaVersion(software.kafka_version()?.to_owned()),
        configuration: software
            .configuration_arn()
            .zip(software.configuration_revision())
            .map(|(arn, number)| Revision::at(arn, number)),
        brokers: number(cluster.number_of_broker_nodes())?,
        volume: number(get!(brokers.storage_info.ebs_storage_info.volume_size)),
        throughput: number(throughput.and_then(|throughput| throughput.volume_throughput)),
        storage_mode: named(cluster.storage_mode()),
        authentication,
        authorities: set_of(
            get!(cluster.client_authentication.tls)
                .filter(|_| authentication.tls)
                .map(sdk::Tls::certificate_authority_arn_list),
        ),
        // Older clusters lack this field. They are open if they accept plaintext or have no way to authenticate.
        unauthenticated: get!(cluster.client_authentication.unauthenticated.enabled)
            .unwrap_or(!authentication.any() || client_broker != ClientBroker::Tls),
        client_broker,
        public_access: named(get!(brokers.connectivity_info.public_access.r#type)),
        multi_vpc: multi_vpc.map_or_else(Methods::default, |on| Methods {
            iam: is_on(get!(on.sasl.iam.enabled)),
            scram: is_on(get!(on.sasl.scram.enabled)),
            tls: is_on(get!(on.tls.enabled)),
        }),
        network_type: named(get!(brokers.connectivity_info.network_type)),
        is_zookeeper_closed: false,
        monitoring: monitoring(cluster),
        rebalancing: get!(cluster.rebalancing.status)
            .filter(|_| instance_type.is_express())
            .map(|status| Rebalancing::from(status.as_str().to_owned())),
        instance_type,
        fixed: Fixed {
            placement: Placement {
                subnets: set_of(Some(brokers.client_subnets())),
                groups: set_of(Some(brokers.security_groups())),
            },
            az_distribution: named(brokers.broker_az_distribution()),
            kms_key: get!(cluster.encryption_info.encryption_at_rest.data_volume_kms_key_id).map(str::to_owned),
            plaintext_in_cluster: get!(cluster.encryption_info.encryption_in_transit.in_cluster) == Some(false),
        },
    })
}

fn monitoring(cluster: &sdk::Provisioned) -> Monitoring {
    Monitoring {
        level: named(cluster.enhanced_monitoring()),
        jmx_exporter: is_on(get!(cluster.open_monitoring.prometheus.jmx_exporter.enabled_in_broker)),
        node_exporter: is_on(get!(cluster.open_monitoring.prometheus.node_exporter.enabled_in_broker)),
        broker_logs: get!(cluster.logging_info.broker_logs)
            .map(|to| logs(to.cloud_watch_logs(), to.firehose(), to.s3()))
            .unwrap_or_default(),
        authorizer_logs: get!(cluster.logging_info.authorizer_logs)
            .map(|to| logs(to.cloud_watch_logs(), to.firehose(), to.s3()))
            .unwrap_or_default(),
    }
}

pub fn logs(cloud_watch: Option<&sdk::CloudWatchLogs>, firehose: Option<&sdk::Firehose>, s3: Option<&sdk::S3>) -> Logs {
    let s3 = s3.filter(|s3| is_on(s3.enabled));
    Logs {
        log_group: cloud_watch.filter(|logs| is_on(logs.enabled)).and_then(|logs| logs.log_group.clone()),
        delivery_stream: firehose.filter(|logs| is_on(logs.enabled)).and_then(|logs| logs.delivery_stream.clone()),
        bucket: s3.and_then(|s3| s3.bucket.clone()),
        prefix: s3.and_then(|s3| s3.prefix.clone()).filter(|prefix| !prefix.is_empty()),
    }
}

/// Classifies an operation. States are free text in the API, so an unknown one is running until it has an end time.
pub fn progress(operation: &sdk::ClusterOperationInfo) -> Progress {
    let state = operation.operation_state().unwrap_or_default();
    if state.contains("FAILED") {
        let error = [get!(operation.error_info.error_string), get!(operation.error_info.error_code)];
        return Progress::Failed(match error {
            [Some(message), Some(code)] => format!("{message} ({code})"),
            [message, code] => message.or(code).unwrap_or(state).to_owned(),
        });
    }
    let has_ended = operation.end_time.is_some() && state != "PENDING" && !state.contains("IN_PROGRESS");
    if state.contains("COMPLETE") || has_ended { Progress::Done } else { Progress::Running }
}

/// Returns what the operation changed or was to change. It compares values, since the type names are not documented.
pub fn changes(operation: &sdk::ClusterOperationInfo) -> Vec<Operation> {
    let (Some(from), Some(to)) = (operation.source_cluster_info(), operation.target_cluster_info()) else {
        return Vec::new();
    };
    // A step of a migration to Express brokers is none of the usual operations, whatever else its record shows.
    if [from, to].iter().filter_map(|info| info.instance_type.clone()).any(|name| InstanceType(name).is_mixed()) {
        return Vec::new();
    }
    macro_rules! changed {
        ($($field:ident),+) => { $((to.$field.is_some() && to.$field != from.$field))||+ };
    }
    let has_grown = to.number_of_broker_nodes > from.number_of_broker_nodes;
    let changes = [
        (Operation::Volumes, changed!(broker_ebs_volume_info)),
        (Operation::KafkaVersion, changed!(kafka_version)),
        (Operation::Configuration, changed!(configuration_info)),
        (Operation::InstanceType, changed!(instance_type)),
        (if has_grown { Operation::AddBrokers } else { Operation::RemoveBrokers }, changed!(number_of_broker_nodes)),
        (Operation::Tiering, changed!(storage_mode)),
        (Operation::Security, changed!(client_authentication, encryption_info)),
        (Operation::Connectivity, changed!(connectivity_info)),
        (Operation::ZookeeperAccess, changed!(zookeeper_access)),
        (Operation::Monitoring, changed!(enhanced_monitoring, open_monitoring, logging_info)),
        (Operation::Rebalancing, changed!(rebalancing)),
    ];
    changes.into_iter().filter_map(|(operation, has_changed)| has_changed.then_some(operation)).collect()
}

/// Returns whether the operation left ZooKeeper access on, if it has completed and records that.
pub fn zookeeper_access(operation: &sdk::ClusterOperationInfo) -> Option<bool> {
    get!(operation.target_cluster_info.zookeeper_access.enabled).filter(|_| progress(operation) == Progress::Done)
}

/// Returns when the operation ended, if it made the volumes larger.
pub fn storage_growth(operation: &sdk::ClusterOperationInfo) -> Option<Timestamp> {
    let size = |info: Option<&sdk::MutableClusterInfo>| {
        info?.broker_ebs_volume_info().iter().filter_map(|volume| volume.volume_size_gb).max()
    };
    let grew = size(operation.target_cluster_info())? > size(operation.source_cluster_info())?;
    let ended =
        operation.end_time.or(operation.creation_time).filter(|_| grew && progress(operation) == Progress::Done)?;
    // The time is rounded up, so that the next growth is never requested before the cooldown ends.
    Timestamp::from_second(ended.secs() + 1).ok()
}

/// Returns the bootstrap strings, under the names that ACK gives them.
pub fn endpoints(reply: GetBootstrapBrokersOutput) -> BTreeMap<String, String> {
    let strings = [
        ("", reply.bootstrap_broker_string),
        ("TLS", reply.bootstrap_broker_string_tls),
        ("SASLSCRAM", reply.bootstrap_broker_string_sasl_scram),
        ("SASLIAM", reply.bootstrap_broker_string_sasl_iam),
        ("PublicTLS", reply.bootstrap_broker_string_public_tls),
        ("PublicSASLSCRAM", reply.bootstrap_broker_string_public_sasl_scram),
        ("PublicSASLIAM", reply.bootstrap_broker_string_public_sasl_iam),
        ("VPCConnectivityTLS", reply.bootstrap_broker_string_vpc_connectivity_tls),
        ("VPCConnectivitySASLSCRAM", reply.bootstrap_broker_string_vpc_connectivity_sasl_scram),
        ("VPCConnectivitySASLIAM", reply.bootstrap_broker_string_vpc_connectivity_sasl_iam),
        ("IPv6", reply.bootstrap_broker_string_ipv6),
        ("TLSIPv6", reply.bootstrap_broker_string_tls_ipv6),
        ("SASLSCRAMIPv6", reply.bootstrap_broker_string_sasl_scram_ipv6),
        ("SASLIAMIPv6", reply.bootstrap_broker_string_sasl_iam_ipv6),
    ];
    strings
        .into_iter()
        .filter_map(|(suffix, hosts)| Some((format!("bootstrapBrokerString{suffix}"), sorted(&hosts?))))
        .collect()
}

/// Sorts a list of hosts, since AWS returns them in no fixed order.
fn sorted(hosts: &str) -> String {
    hosts.split(',').collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(",")
}
