//! The move from ZooKeeper to KRaft: what AWS asks of the cluster, and what we ask of its owner.

use brokerkeeper_core::annotations;
use brokerkeeper_core::manifest::Document;

use super::invariant::Invariant;
use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::model::values::KafkaVersion;

annotations! {
    /// Lets an edit move the cluster from ZooKeeper to KRaft, or from Standard to Express brokers. Neither can be undone.
    pub ALLOW_MIGRATION = "brokerkeeper.dev/allow-migration" ["kraft", "express", "kraft,express", "express,kraft"];
}

/// The migrations that a manifest allows.
#[derive(Clone, Copy, Default)]
pub struct Migrations {
    pub kraft: bool,
    pub express: bool,
}

impl Migrations {
    pub fn read(document: &mut Document) -> Self {
        let allows = |name: &str| document.annotation(&ALLOW_MIGRATION).is_some_and(|value| value.contains(name));
        let [kraft, express] = ["kraft", "express"].map(allows);
        Self { kraft, express }
    }
}

/// AWS requires these conditions at the moment of the migration.
#[rustfmt::skip]
pub const PREREQUISITES: &[Invariant] = &[
    Invariant { field: fields::SUBNETS, text: "The move to KRaft needs three zones",
        holds: |c, _| c.zones() == 3 },
    Invariant { field: fields::INSTANCE_TYPE, text: "The move to KRaft needs brokers larger than t3.small",
        holds: |c, _| !c.instance_type.is_t3() },
    Invariant { field: fields::PUBLIC_ACCESS, text: "The move to KRaft needs public access or open monitoring to be off",
        holds: |c, _| !c.is_public() || !(c.monitoring.jmx_exporter || c.monitoring.node_exporter) },
];

/// Returns whether the upgrade migrates to KRaft. A cluster that is yet to be created has an empty version.
pub fn is_between(from: &KafkaVersion, to: &KafkaVersion) -> bool {
    !from.0.is_empty() && !from.is_kraft() && to.is_kraft()
}

pub fn can_start_from(version: &KafkaVersion) -> bool {
    !version.is_kraft() && version.is_at_least([3, 9, 0])
}

/// Returns whether ZooKeeper access must be turned off first. Express brokers never have it on.
pub fn closes_zookeeper(cluster: &Settings, to: &KafkaVersion) -> bool {
    is_between(&cluster.kafka_version, to) && !cluster.instance_type.is_express()
}

pub fn refuse_unless_allowed(start: &Settings, target: &Settings, is_allowed: bool, findings: &mut Findings) {
    let (from, to) = (&start.kafka_version, &target.kafka_version);
    let value =
        if target.instance_type.is_express() && !start.instance_type.is_express() { "kraft,express" } else { "kraft" };
    if is_between(from, to) && !is_allowed {
        findings.refuse(
            fields::KAFKA_VERSION,
            format!(
                "From {from} to {to}, the cluster moves from ZooKeeper to KRaft. That takes hours, cannot be undone, \
                 and cuts off every tool that connects to ZooKeeper."
            ),
            format!("If that is meant, annotate it with {}={value}.", ALLOW_MIGRATION.key),
        );
    }
}
