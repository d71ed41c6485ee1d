//! What must be true of a provisioned cluster, after its create and after every update.

use std::collections::{BTreeMap, BTreeSet};

use super::Msk;
use super::catalog::{self, at_least};
use super::details::{Details, METHODS};
use crate::ec2::Network;
use crate::wire::{Refusal, require};

pub fn properties(cluster: Details, msk: &Msk) -> Result<BTreeMap<String, String>, Refusal> {
    match cluster.at("/currentBrokerSoftwareInfo/configurationArn").as_str() {
        Some(arn) => msk.properties(arn, cluster.at("/currentBrokerSoftwareInfo/configurationRevision")),
        None => Ok(BTreeMap::new()),
    }
}

/// Checked when a cluster is given a configuration, and not afterwards.
pub fn check_new_configuration(cluster: Details, msk: &Msk) -> Result<(), Refusal> {
    let properties = properties(cluster, msk)?;
    let mut addresses = properties.get("custom.advertised.listeners").into_iter().flat_map(|list| list.split(','));
    require(
        addresses.all(|address| address.split_once("://").is_some_and(|(name, _)| cluster.listens_as(name.trim()))),
        "configurationInfo",
        "A listener in custom.advertised.listeners is not bound on the cluster.",
    )
}

pub fn check_migration(cluster: Details, has_zookeeper_access: bool) -> Result<(), Refusal> {
    let field = "targetKafkaVersion";
    require(cluster.subnets().len() == 3, field, "A migration to KRaft needs three Availability Zones.")?;
    require(!cluster.is_t3(), field, "A migration to KRaft does not support t3.small brokers.")?;
    require(
        !cluster.is_public() || !cluster.has_open_monitoring(),
        field,
        "A migration to KRaft does not support public access together with open monitoring.",
    )?;
    require(cluster.is_express() || !has_zookeeper_access, field, "Turn off ZooKeeper access before migrating.")
}

pub fn check(cluster: Details, msk: &Msk, network: &mut Network) -> Result<(), Refusal> {
    let properties = properties(cluster, msk)?;
    let property = |name: &str| properties.get(name).map(String::as_str);
    let denies_without_acl =
        property("allow.everyone.if.no.acl.found").is_some_and(|value| value.eq_ignore_ascii_case("false"));
    check_brokers(cluster)?;
    require(
        property("min.insync.replicas").and_then(|least| least.parse().ok()).unwrap_or(1) <= cluster.brokers(),
        "configurationInfo",
        "min.insync.replicas is greater than the number of brokers.",
    )?;
    check_storage(cluster, property("log.cleanup.policy"))?;
    check_security(cluster)?;
    check_public_access(cluster, denies_without_acl, network)?;
    check_private_connectivity(cluster, denies_without_acl)?;
    check_monitoring(cluster)
}

fn check_brokers(cluster: Details) -> Result<(), Refusal> {
    let (kafka, zones) = (cluster.kafka(), cluster.subnets().len() as u64);
    require(catalog::is_offered(cluster.instance_type()), "instanceType", "The instance type is not supported.")?;
    require((2..=3).contains(&zones), "clientSubnets", "Specify either two or three client subnets.")?;
    require(
        cluster.brokers() > 0 && cluster.brokers().is_multiple_of(zones),
        "numberOfBrokerNodes",
        "The number of brokers must be a multiple of the number of Availability Zones.",
    )?;
    if cluster.instance_type().starts_with("kafka.m7g.") {
        require(
            kafka == "2.8.2.tiered" || at_least(kafka, "3.3.2"),
            "instanceType",
            "M7g brokers need Kafka 2.8.2.tiered, or 3.3.2 or later.",
        )?;
    }
    require(
        cluster.is_one_of("/rebalancing/status", &["ACTIVE", "PAUSED"]),
        "rebalancing",
        "Unknown rebalancing status.",
    )?;
    if cluster.is_express() {
        require(at_least(kafka, "3.6.0"), "kafkaVersion", "Express brokers need Kafka 3.6 or later.")?;
        require(zones == 3, "clientSubnets", "Express brokers need three Availability Zones.")
    } else {
        require(
            cluster.at("/rebalancing").is_null(),
            "rebalancing",
            "Intelligent rebalancing is for Express brokers only.",
        )
    }
}

fn check_storage(cluster: Details, cleanup_policy: Option<&str>) -> Result<(), Refusal> {
    require(cluster.is_one_of("/storageMode", &["LOCAL", "TIERED"]), "storageMode", "Unknown storage mode.")?;
    let tiered = cluster.text("/storageMode") == "TIERED";
    if cluster.is_express() {
        return require(
            cluster.at("/brokerNodeGroupInfo/storageInfo").is_null() && !tiered,
            "storageInfo",
            "Express brokers have no storage settings.",
        );
    }
    let size = super::cluster::volume_size(cluster.0);
    require((1..=16_384).contains(&size), "volumeSize", "The volume size must be from 1 to 16384 GiB.")?;
    let throughput = cluster.at("/brokerNodeGroupInfo/storageInfo/ebsStorageInfo/provisionedThroughput");
    if throughput["enabled"] == true {
        let allowed = 250..=catalog::max_throughput(cluster.instance_type().split('-').next().unwrap_or_default());
        require(
            allowed.contains(&throughput["volumeThroughput"].as_u64().unwrap_or(0)),
            "provisionedThroughput",
            "The instance type does not support this provisioned throughput.",
        )?;
        require(size >= 10, "provisionedThroughput", "Provisioned throughput needs a volume of 10 GiB or more.")?;
    }
    if tiered {
        require(
            catalog::has_tiered_storage(cluster.kafka()),
            "storageMode",
            "Tiered storage needs Kafka 2.8.2.tiered, or 3.6.0 or later.",
        )?;
        require(!cluster.is_t3(), "storageMode", "Tiered storage does not support t3.small brokers.")?;
        require(
            cleanup_policy.is_none_or(|policy| policy.eq_ignore_ascii_case("delete")),
            "storageMode",
            "Tiered storage needs log.cleanup.policy=delete.",
        )?;
    }
    Ok(())
}

fn check_security(cluster: Details) -> Result<(), Refusal> {
    let encryption = cluster.client_broker();
    require(
        ["TLS", "TLS_PLAINTEXT", "PLAINTEXT"].contains(&encryption),
        "clientBroker",
        "Unknown client-broker encryption.",
    )?;
    require(
        cluster.is_open() || cluster.authenticates(),
        "clientAuthentication",
        "Turn on at least one access control method.",
    )?;
    require(
        encryption == "TLS" || cluster.is_open(),
        "clientAuthentication",
        "Plaintext traffic needs unauthenticated access.",
    )?;
    if cluster.authenticates() {
        require(
            encryption != "PLAINTEXT",
            "clientAuthentication",
            "Client authentication needs TLS between clients and brokers.",
        )?;
        require(
            cluster.at("/encryptionInfo/encryptionInTransit/inCluster") == true,
            "clientAuthentication",
            "Client authentication needs in-cluster encryption.",
        )?;
    }
    Ok(())
}

fn check_public_access(cluster: Details, denies_without_acl: bool, network: &mut Network) -> Result<(), Refusal> {
    let field = "publicAccess";
    require(
        cluster.is_one_of(
            "/brokerNodeGroupInfo/connectivityInfo/publicAccess/type",
            &["DISABLED", "SERVICE_PROVIDED_EIPS"],
        ),
        field,
        "Unknown public access type.",
    )?;
    if !cluster.is_public() {
        return Ok(());
    }
    require(at_least(cluster.kafka(), "2.6.0"), field, "Public access needs Kafka 2.6.0 or later.")?;
    require(!cluster.is_open(), field, "Public access needs unauthenticated access to be off.")?;
    require(
        network.look_up_subnets(&cluster.subnets()).iter().flatten().all(|subnet| subnet.public),
        field,
        "Public access needs public subnets.",
    )?;
    let uses_acls = cluster.accepts("sasl/scram") || cluster.accepts("tls");
    require(
        !uses_acls || denies_without_acl,
        field,
        "Public access with SCRAM or mTLS needs allow.everyone.if.no.acl.found=false.",
    )
}

fn check_private_connectivity(cluster: Details, denies_without_acl: bool) -> Result<(), Refusal> {
    require(
        cluster.is_one_of("/brokerNodeGroupInfo/connectivityInfo/networkType", &["IPV4", "DUAL"]),
        "networkType",
        "Unknown network type.",
    )?;
    if cluster.is_dual_stack() {
        require(
            at_least(cluster.kafka(), "3.6.0") && !cluster.is_t3(),
            "networkType",
            "Dual-stack needs Kafka 3.6.0 or later, and brokers other than t3.small.",
        )?;
    }
    if !cluster.is_multi_vpc() {
        return Ok(());
    }
    let field = "vpcConnectivity";
    require(
        at_least(cluster.kafka(), "2.7.1") && !cluster.is_t3(),
        field,
        "Multi-VPC connectivity needs Kafka 2.7.1 or later, and brokers other than t3.small.",
    )?;
    require(!cluster.is_open(), field, "Multi-VPC connectivity needs unauthenticated access to be off.")?;
    require(
        METHODS.iter().all(|method| !cluster.shares(method) || cluster.accepts(method)),
        field,
        "A multi-VPC auth scheme must be on for the cluster.",
    )?;
    let uses_acls = cluster.shares("sasl/scram") || cluster.shares("tls");
    require(
        !uses_acls || denies_without_acl,
        field,
        "Multi-VPC connectivity with SCRAM or mTLS needs allow.everyone.if.no.acl.found=false.",
    )
}

fn check_monitoring(cluster: Details) -> Result<(), Refusal> {
    let levels = ["DEFAULT", "PER_BROKER", "PER_TOPIC_PER_BROKER", "PER_TOPIC_PER_PARTITION"];
    require(cluster.is_one_of("/enhancedMonitoring", &levels), "enhancedMonitoring", "Unknown monitoring level.")?;
    for (destination, name) in [("cloudWatchLogs", "logGroup"), ("firehose", "deliveryStream"), ("s3", "bucket")] {
        let logs = &cluster.at("/loggingInfo/brokerLogs")[destination];
        require(
            logs["enabled"] != true || logs[name].as_str().is_some_and(|name| !name.is_empty()),
            name,
            "An enabled log destination needs a name.",
        )?;
    }
    Ok(())
}

/// The subnets and groups exist, in one VPC, with one subnet in a zone.
pub fn check_placement(subnet_ids: &[&str], group_ids: &[&str], network: &mut Network) -> Result<(), Refusal> {
    let subnets: Vec<_> = network.look_up_subnets(subnet_ids).into_iter().flatten().collect();
    require(subnets.len() == subnet_ids.len(), "clientSubnets", "A subnet does not exist.")?;
    let zones: BTreeSet<&str> = subnets.iter().map(|subnet| subnet.zone.as_str()).collect();
    require(zones.len() == subnets.len(), "clientSubnets", "The subnets must be in distinct Availability Zones.")?;
    let vpc = subnets.first().map(|subnet| subnet.vpc.as_str());
    require(
        subnets.iter().all(|subnet| Some(subnet.vpc.as_str()) == vpc),
        "clientSubnets",
        "The subnets must be in one VPC.",
    )?;
    require(
        group_ids.iter().all(|group| network.vpc_of_group(group) == vpc),
        "securityGroups",
        "A security group is not in the subnets' VPC.",
    )
}
