//! What one operation does to clients and data.

use brokerkeeper_core::plan::{Effect, Impact};

use crate::msk::cluster::model::knowledge::CUSTOM_LISTENERS;
use crate::msk::cluster::model::values::{ClientBroker, StorageMode};
use crate::msk::cluster::order::rules::{Operation, Transition};
use crate::msk::topic::profile::KAFKA_4;

const RESTART: Effect = Effect::new("rolling-restart", "rolling restart of the brokers");
const POSSIBLE_RESTART: Effect = Effect::new("possible-restart", "AWS may restart the brokers, one at a time");
const BROKERS_GO: Effect =
    Effect::new("removes-brokers", "AWS does it only if the brokers hold no partitions; their clients must move");
const BROKERS_DRAIN: Effect =
    Effect::new("removes-brokers", "AWS moves the partitions off the brokers; their clients must move");
const PARTITIONS_STAY: Effect =
    Effect::new("no-rebalance", "on Standard brokers, partitions do not move to the new ones by themselves");
const REBALANCING_IS_PAUSED: Effect =
    Effect::new("no-rebalance", "partitions do not move to the new brokers while rebalancing is paused");
const PARTITIONS_MOVE: Effect = Effect::new(
    "moves-partitions",
    "AWS starts to move partitions between the brokers, and refuses reassignments of your own",
);
pub const WE_MOVE: Effect =
    Effect::new("moves-partitions", "replicas are copied between brokers in throttled batches, and leaders change");
pub const TOPICS_GO_OFFLINE: Effect =
    Effect::new("topics-go-offline", "topics with one replica are offline while its broker restarts");
pub const TOPICS_REFUSE_WRITES: Effect = Effect::new(
    "topics-go-offline",
    "topics whose min.insync.replicas needs every replica take no acks=all write while a broker restarts",
);
const MIGRATES: Effect = Effect::new(
    "migrates-to-kraft",
    "the metadata moves from ZooKeeper to KRaft, which takes hours; ZooKeeper is gone afterwards",
);
const CLOSES_EXPRESS: Effect =
    Effect::new("closes-express", "on Kafka 4, the cluster can never move to Express brokers in place");
const CLOSES_ZOOKEEPER: Effect =
    Effect::new("cuts-off-clients", "clients and tools that connect to ZooKeeper no longer can");
const REQUIRES_ACLS: Effect =
    Effect::new("cuts-off-clients", "every client that does not use IAM is locked out, unless it has an ACL");
const MOVES_ADDRESSES: Effect = Effect::new(
    "cuts-off-clients",
    "the brokers advertise other addresses, which cuts off clients that cannot reach those",
);
const STARTS_COOLDOWN: Effect = Effect::new("storage-cooldown", "the volumes cannot grow again for at least six hours");
const OPENS_UP: Effect =
    Effect::new("widens-access", "clients can connect from the internet or without authentication");
pub const OPENS_TO_EVERYONE: Effect = Effect::new("widens-access", "the policy lets in every AWS account");
pub const IS_DOUBTFUL: Effect = Effect::new("may-be-rejected", "AWS may reject it, and a notice says why");

/// Returns the impact and the effect that the operation has, whatever values it sets.
pub fn of_operation(operation: Operation, step: Transition) -> (Impact, Option<Effect>) {
    let is_rebalancing = step.after.is_rebalancing();
    match operation {
        Operation::Volumes => (Impact::None, None),
        Operation::AddBrokers if is_rebalancing => (Impact::None, None),
        Operation::AddBrokers if step.after.instance_type.is_express() => (Impact::None, Some(REBALANCING_IS_PAUSED)),
        Operation::AddBrokers => (Impact::None, Some(PARTITIONS_STAY)),
        Operation::RemoveBrokers => (Impact::Restart, Some(if is_rebalancing { BROKERS_DRAIN } else { BROKERS_GO })),
        Operation::Rebalancing if is_rebalancing => (Impact::Restart, Some(PARTITIONS_MOVE)),
        Operation::Rebalancing => (Impact::None, None),
        Operation::Monitoring | Operation::ZookeeperAccess => (Impact::Restart, Some(POSSIBLE_RESTART)),
        Operation::KafkaVersion
        | Operation::Configuration
        | Operation::InstanceType
        | Operation::Tiering
        | Operation::Security
        | Operation::Connectivity => (Impact::Restart, Some(RESTART)),
    }
}

pub fn of_values(step: Transition) -> impl Iterator<Item = Effect> {
    let Transition { before, after, knowledge, .. } = step;
    let drops_listener =
        after.client_broker != before.client_broker && after.client_broker != ClientBroker::TlsPlaintext;
    let closes = !before.authentication.is_within(after.authentication)
        || !before.authorities.is_subset(&after.authorities)
        || !before.multi_vpc.is_within(after.multi_vpc)
        || (before.unauthenticated && !after.unauthenticated)
        || (before.is_public() && !after.is_public());
    let opens = (after.unauthenticated && !before.unauthenticated) || (after.is_public() && !before.is_public());
    let could_migrate =
        after.instance_type.is_standard() && after.zones() == 3 && after.storage_mode == StorageMode::Local;
    let closes_express =
        could_migrate && after.kafka_version.is_at_least(KAFKA_4) && !before.kafka_version.is_at_least(KAFKA_4);
    let effects = [
        (step.migrates(), MIGRATES),
        (closes_express, CLOSES_EXPRESS),
        (after.volume > before.volume, STARTS_COOLDOWN),
        (closes || drops_listener, Effect::CUTS_OFF_CLIENTS),
        (after.is_zookeeper_closed && !before.is_zookeeper_closed, CLOSES_ZOOKEEPER),
        (step.starts_to_require_acls() && after.has_clients_under_acls(), REQUIRES_ACLS),
        (knowledge.property(before, CUSTOM_LISTENERS) != knowledge.property(after, CUSTOM_LISTENERS), MOVES_ADDRESSES),
        (opens, OPENS_UP),
    ];
    effects.into_iter().filter_map(|(applies, effect)| applies.then_some(effect))
}
