//! Computes target settings by applying a manifest to what AWS has. A field that is left out keeps its value.

use brokerkeeper_core::plan::Change;

use super::findings::{Findings, or};
use super::spec::*;
use crate::msk::cluster::model::fields::{self, Role};
use crate::msk::cluster::model::settings::{Fixed, Logs, Methods, Monitoring, Settings};
use crate::msk::cluster::model::values::KafkaVersion;
use crate::msk::cluster::order::migration;
use crate::msk::configuration::Revision;
use crate::msk::names::set_of;
use crate::msk::network::Placement;

/// Returns the target settings. The patterns have no `..`, so a new field does not build until it has a rule.
pub fn of(spec: &ProvisionedSpec, followed: Option<&Revision>, now: &Settings, findings: &mut Findings) -> Settings {
    let ProvisionedSpec {
        kafka_version,
        number_of_broker_nodes,
        broker_node_group_info,
        client_authentication:
            ClientAuthentication { sasl, tls: MutualTls { enabled: tls, authorities }, unauthenticated },
        configuration_info: ConfigurationInfo { arn, revision },
        encryption_info:
            Encryption {
                encryption_at_rest: EncryptionAtRest { kms_key },
                encryption_in_transit: EncryptionInTransit { client_broker, in_cluster },
            },
        enhanced_monitoring,
        logging_info: Logging { broker_logs },
        open_monitoring:
            OpenMonitoring { prometheus: Prometheus { jmx_exporter: Exporter { enabled_in_broker: jmx }, node_exporter } },
        rebalancing: RebalancingSpec { status: rebalancing },
        storage_mode,
    } = spec;
    let BrokerNodeGroup {
        instance_type,
        client_subnets,
        // A manifest with references is refused before it gets here.
        client_subnet_refs: _,
        security_groups,
        security_group_refs: _,
        az_distribution,
        connectivity_info:
            Connectivity { network_type, public_access: PublicAccessSpec { kind: public_access }, vpc_connectivity },
        storage_info:
            Storage {
                ebs_storage_info:
                    EbsStorage { volume_size, provisioned_throughput: Throughput { enabled, volume_throughput } },
            },
    } = broker_node_group_info;
    let VpcConnectivity {
        client_authentication: VpcAuthentication { sasl: vpc_sasl, tls: Switch { enabled: vpc_tls } },
    } = vpc_connectivity;

    let authentication = methods(sasl, *tls, now.authentication);
    let trusted =
        authorities.as_deref().filter(|list| !list.is_empty() || authentication.tls).map(|list| set_of(Some(list)));
    let pinned = arn.as_deref().zip(*revision).map(|(arn, number)| Revision::at(arn, number.into()));
    let listed = |declared: &Option<Vec<String>>, current| {
        declared
            .as_deref()
            .filter(|list| !list.is_empty())
            .map_or_else(|| Clone::clone(current), |list| set_of(Some(list)))
    };
    let kafka_version = version(kafka_version.as_ref(), &now.kafka_version, findings);
    let instance_type = or(instance_type, &now.instance_type);
    let (disks, is_new) = (Some(now).filter(|_| !instance_type.is_express()), now.zones() == 0);
    Settings {
        is_zookeeper_closed: now.is_zookeeper_closed || migration::closes_zookeeper(now, &kafka_version),
        kafka_version,
        configuration: pinned.or_else(|| followed.or(now.configuration.as_ref()).cloned()),
        instance_type,
        brokers: or(number_of_broker_nodes, &now.brokers),
        volume: volume(*volume_size, disks.and_then(|now| now.volume), findings),
        throughput: findings.switched(
            fields::THROUGHPUT,
            *enabled,
            volume_throughput.as_ref(),
            disks.and_then(|now| now.throughput.as_ref()),
        ),
        storage_mode: or(storage_mode, &now.storage_mode),
        authentication,
        authorities: findings
            .switched(fields::AUTHORITIES, *tls, trusted.as_ref(), authentication.tls.then_some(&now.authorities))
            .unwrap_or_default(),
        unauthenticated: or(&unauthenticated.enabled, &now.unauthenticated),
        client_broker: or(client_broker, &now.client_broker),
        public_access: or(public_access, &now.public_access),
        multi_vpc: methods(vpc_sasl, *vpc_tls, now.multi_vpc),
        network_type: or(network_type, &now.network_type),
        monitoring: Monitoring {
            level: or(enhanced_monitoring, &now.monitoring.level),
            jmx_exporter: or(jmx, &now.monitoring.jmx_exporter),
            node_exporter: or(&node_exporter.enabled_in_broker, &now.monitoring.node_exporter),
            broker_logs: logs(broker_logs, &now.monitoring.broker_logs, findings),
            authorizer_logs: now.monitoring.authorizer_logs.clone(),
        },
        rebalancing: rebalancing.clone().or_else(|| now.rebalancing.clone()),
        fixed: Fixed {
            placement: Placement {
                subnets: listed(client_subnets, &now.fixed.placement.subnets),
                // These are the groups of the create. Later ones are set on the brokers' interfaces.
                groups: listed(if is_new { security_groups } else { &None }, &now.fixed.placement.groups),
            },
            az_distribution: or(az_distribution, &now.fixed.az_distribution),
            kms_key: key(non_empty(kms_key), now.fixed.kms_key.as_ref(), findings).cloned(),
            plaintext_in_cluster: in_cluster.map_or(now.fixed.plaintext_in_cluster, |encrypted| !encrypted),
        },
    }
}

/// Returns the settings of a new cluster. As in AWS, it is unauthenticated unless the manifest names a method.
pub fn of_new_cluster(spec: &ProvisionedSpec, followed: Option<&Revision>, findings: &mut Findings) -> Settings {
    let mut target = of(spec, followed, &Settings::default(), findings);
    target.unauthenticated = spec.client_authentication.unauthenticated.enabled.unwrap_or(!target.authentication.any());
    target
}

/// Notes each feature that is on in AWS and left out of the manifest, since deleting a line turns nothing off.
pub fn note_what_is_left_on(spec: &ProvisionedSpec, follows: bool, settings: &Settings, findings: &mut Findings) {
    let declared = serde_json::to_value(spec).unwrap_or_default();
    for field in fields::in_use(settings)
        .filter(|field| field.role == Role::Switch && !(follows && field.path == fields::CONFIGURATION))
    {
        if field.path.split('.').fold(&declared, |value, name| &value[name]).is_null() {
            findings.notice(
                field.path,
                format!("The manifest leaves it out, so it stays {} in AWS.", Change::show(&field.value)),
            );
        }
    }
}

fn non_empty(text: &Option<String>) -> Option<&String> {
    text.as_ref().filter(|text| !text.is_empty())
}

pub fn methods(sasl: &Sasl, tls: Option<bool>, now: Methods) -> Methods {
    let Sasl { iam: Switch { enabled: iam }, scram: Switch { enabled: scram } } = sasl;
    Methods { iam: iam.unwrap_or(now.iam), scram: scram.unwrap_or(now.scram), tls: tls.unwrap_or(now.tls) }
}

fn version(declared: Option<&KafkaVersion>, current: &KafkaVersion, findings: &mut Findings) -> KafkaVersion {
    match declared {
        Some(declared) if current.is_newer_than(declared) => {
            findings.notice(
                fields::KAFKA_VERSION,
                format!("AWS has {current}, newer than {declared}, and there is no way back. Write {current}."),
            );
            current.clone()
        }
        _ => declared.unwrap_or(current).clone(),
    }
}

fn volume(declared: Option<u32>, current: Option<u32>, findings: &mut Findings) -> Option<u32> {
    if let Some((declared, current)) = declared.zip(current).filter(|(declared, current)| declared < current) {
        findings.notice(
            fields::VOLUME,
            format!("AWS has {current} GiB, more than {declared}, and a volume cannot shrink. Write {current}."),
        );
    }
    declared.max(current)
}

/// Resolves the KMS key. AWS reports its ARN, even where the manifest names it by id or alias.
fn key<'a>(declared: Option<&'a String>, current: Option<&'a String>, findings: &mut Findings) -> Option<&'a String> {
    match declared.zip(current) {
        Some((declared, arn)) if declared != arn && declared.contains("alias/") => {
            findings.notice(
                fields::KMS_KEY,
                format!("An alias cannot be compared with the key in use, which cannot change. Write {arn}."),
            );
            current
        }
        Some((declared, arn)) if arn.rsplit('/').next() == Some(declared) => current,
        _ => declared.or(current),
    }
}

fn logs(declared: &BrokerLogs, now: &Logs, findings: &mut Findings) -> Logs {
    let BrokerLogs {
        cloud_watch_logs: CloudWatchLogs { enabled: to_cloud_watch, log_group },
        firehose: Firehose { enabled: to_firehose, delivery_stream },
        s3: S3Logs { enabled: to_s3, bucket, prefix },
    } = declared;
    let bucket = findings.switched(fields::BUCKET, *to_s3, non_empty(bucket), now.bucket.as_ref());
    let kept_prefix = bucket.as_ref().map(|_| now.prefix.clone().unwrap_or_default());
    let prefix = prefix.as_ref().filter(|prefix| bucket.is_some() || !prefix.is_empty());
    Logs {
        log_group: findings.switched(fields::LOG_GROUP, *to_cloud_watch, non_empty(log_group), now.log_group.as_ref()),
        delivery_stream: findings.switched(
            fields::DELIVERY_STREAM,
            *to_firehose,
            non_empty(delivery_stream),
            now.delivery_stream.as_ref(),
        ),
        prefix: findings
            .switched(fields::PREFIX, to_s3.filter(|enabled| !enabled), prefix, kept_prefix.as_ref())
            .filter(|prefix| !prefix.is_empty()),
        bucket,
    }
}
