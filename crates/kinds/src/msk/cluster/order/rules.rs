//! What AWS allows, as tables to be read beside its documents. `docs/msk.md` gives the sources.
//!
//! A step may be taken when its own `needs` hold, and it breaks none of the [`INVARIANTS`].
//! An instance type or version that a table does not know passes, and AWS judges it.

use super::invariant::Invariant;
use super::migration;
use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::knowledge::Knowledge;
use crate::msk::cluster::model::settings::{Part, Settings};
use crate::msk::cluster::model::values::{ClientBroker, NetworkType, StorageMode};

const AUTHENTICATION: &str = "clientAuthentication";
const MULTI_VPC: &str = "brokerNodeGroupInfo.connectivityInfo.vpcConnectivity";

/// These invariants read only fields that every new cluster declares, so `validate` can check them offline.
#[rustfmt::skip]
pub const BROKER_INVARIANTS: &[Invariant] = &[
    Invariant { field: fields::SUBNETS, text: "A cluster has two or three subnets, and three with Express brokers",
        holds: |c, _| c.zones() == 3 || (c.zones() == 2 && !c.instance_type.is_express()) },
    Invariant { field: fields::BROKERS, text: "The number of brokers must be a multiple of the number of subnets",
        holds: |c, _| c.zones() == 0 || c.brokers.is_multiple_of(c.zones()) },
    Invariant { field: fields::INSTANCE_TYPE, text: "M7g brokers need Kafka 2.8.2.tiered, or 3.3.2 and up",
        holds: |c, _| c.instance_type.family() != "m7g" || c.kafka_version.is_tiered_build() || c.kafka_version.is_at_least([3, 3, 2]) },
    Invariant { field: fields::INSTANCE_TYPE, text: "Express brokers need Kafka 3.6 and up",
        holds: |c, _| !c.instance_type.is_express() || c.kafka_version.is_at_least([3, 6, 0]) },
    Invariant { field: "brokerNodeGroupInfo.storageInfo", text: "Express brokers have no volume size, throughput or storageMode to set",
        holds: |c, _| !c.instance_type.is_express() || (c.volume.is_none() && c.throughput.is_none() && c.storage_mode == StorageMode::Local) },
    Invariant { field: fields::REBALANCING, text: "Only Express brokers have intelligent rebalancing",
        holds: |c, _| c.rebalancing.is_none() || c.instance_type.is_express() },
    Invariant { field: fields::THROUGHPUT,
        text: "Provisioned throughput starts at 250 MiB/s and needs brokers that can carry it: 593 on m5.4xlarge, 850 on m5.8xlarge, 312 on m7g.2xlarge, 625 on m7g.4xlarge, 1000 on larger ones",
        holds: |c, _| c.throughput.is_none_or(|rate| rate >= 250 && c.instance_type.most_throughput().is_none_or(|most| rate <= most)) },
    Invariant { field: fields::THROUGHPUT, text: "Provisioned throughput needs a volume of 10 GiB or more",
        holds: |c, _| c.throughput.is_none() || c.volume.is_none_or(|size| size >= 10) },
];

#[rustfmt::skip]
const FEATURE_INVARIANTS: &[Invariant] = &[
    Invariant { field: fields::STORAGE_MODE, text: "Tiered storage needs Kafka 2.8.2.tiered, or 3.6.0 and up",
        holds: |c, _| c.storage_mode != StorageMode::Tiered || c.kafka_version.is_tiered_build() || c.kafka_version.is_at_least([3, 6, 0]) },
    Invariant { field: fields::STORAGE_MODE, text: "Tiered storage needs brokers larger than t3.small",
        holds: |c, _| c.storage_mode != StorageMode::Tiered || !c.instance_type.is_t3() },
    Invariant { field: fields::STORAGE_MODE, text: "Tiered storage needs log.cleanup.policy=delete in the running configuration",
        holds: |c, k| c.storage_mode != StorageMode::Tiered || k.property(c, "log.cleanup.policy").is_none_or(|policy| policy == "delete") },

    Invariant { field: fields::BROKERS, text: "The cluster needs as many brokers as min.insync.replicas in the running configuration",
        holds: |c, k| k.number(c, "min.insync.replicas").is_none_or(|least| least <= c.brokers) },

    Invariant { field: AUTHENTICATION, text: "Clients need at least one way in: unauthenticated, IAM, SCRAM or mutual TLS",
        holds: |c, _| c.unauthenticated || c.authentication.any() },
    Invariant { field: AUTHENTICATION, text: "Authentication needs clientBroker to be TLS or TLS_PLAINTEXT",
        holds: |c, _| !c.authentication.any() || c.client_broker != ClientBroker::Plaintext },
    Invariant { field: AUTHENTICATION, text: "Authentication needs inCluster encryption",
        holds: |c, _| !c.authentication.any() || !c.fixed.plaintext_in_cluster },
    Invariant { field: fields::CLIENT_BROKER, text: "Plaintext traffic needs clientAuthentication.unauthenticated to be enabled",
        holds: |c, _| c.client_broker == ClientBroker::Tls || c.unauthenticated },

    Invariant { field: fields::PUBLIC_ACCESS, text: "Public access needs Kafka 2.6.0 and up",
        holds: |c, _| !c.is_public() || c.kafka_version.is_at_least([2, 6, 0]) },
    Invariant { field: fields::PUBLIC_ACCESS, text: "Public access needs unauthenticated access off, and TLS only",
        holds: |c, _| !c.is_public() || (!c.unauthenticated && c.client_broker == ClientBroker::Tls) },
    Invariant { field: fields::PUBLIC_ACCESS, text: "Public access with SCRAM or mutual TLS needs allow.everyone.if.no.acl.found=false in the running configuration",
        holds: |c, k| !c.is_public() || !c.authentication.uses_acls() || k.denies_without_acl(c) },
    Invariant { field: fields::PUBLIC_ACCESS, text: "Public access needs a route to an internet gateway in every subnet",
        holds: |c, k| !c.is_public() || !k.has_private_subnet },

    Invariant { field: MULTI_VPC, text: "Multi-VPC connectivity needs Kafka 2.7.1 and up",
        holds: |c, _| !c.multi_vpc.any() || c.kafka_version.is_at_least([2, 7, 1]) },
    Invariant { field: MULTI_VPC, text: "Multi-VPC connectivity needs brokers larger than t3.small",
        holds: |c, _| !c.multi_vpc.any() || !c.instance_type.is_t3() },
    Invariant { field: MULTI_VPC, text: "Multi-VPC connectivity needs its method on for the cluster, and unauthenticated access off",
        holds: |c, _| !c.multi_vpc.any() || (c.multi_vpc.is_within(c.authentication) && !c.unauthenticated) },
    Invariant { field: MULTI_VPC, text: "Multi-VPC connectivity with SCRAM or mutual TLS needs allow.everyone.if.no.acl.found=false in the running configuration",
        holds: |c, k| !c.multi_vpc.uses_acls() || k.denies_without_acl(c) },

    Invariant { field: fields::NETWORK_TYPE, text: "Dual-stack networking needs Kafka 3.6.0 and up",
        holds: |c, _| c.network_type != NetworkType::Dual || c.kafka_version.is_at_least([3, 6, 0]) },
    Invariant { field: fields::NETWORK_TYPE, text: "Dual-stack networking needs brokers larger than t3.small",
        holds: |c, _| c.network_type != NetworkType::Dual || !c.instance_type.is_t3() },
];

pub const INVARIANTS: [&[Invariant]; 2] = [BROKER_INVARIANTS, FEATURE_INVARIANTS];

/// Returns the invariants that `after` breaks. One that `before` already breaks is left out, as AWS tolerates it.
pub fn broken<'a>(
    before: Option<&'a Settings>,
    after: &'a Settings,
    knowledge: &'a Knowledge,
) -> impl Iterator<Item = &'static Invariant> + 'a {
    INVARIANTS.into_iter().flatten().filter(move |rule| {
        !(rule.holds)(after, knowledge) && before.is_none_or(|before| (rule.holds)(before, knowledge))
    })
}

/// One step from `before` to `after`, on the way to `target`.
#[derive(Clone, Copy)]
pub struct Transition<'a> {
    pub before: &'a Settings,
    pub after: &'a Settings,
    pub target: &'a Settings,
    pub knowledge: &'a Knowledge,
}

impl Transition<'_> {
    pub fn changes(self, part: Part) -> bool {
        part.differs(self.before, self.after)
    }

    pub fn migrates(self) -> bool {
        migration::is_between(&self.before.kafka_version, &self.after.kafka_version)
    }

    pub fn starts_to_require_acls(self) -> bool {
        self.knowledge.denies_without_acl(self.after) && !self.knowledge.denies_without_acl(self.before)
    }

    pub fn closes_a_way_in(self) -> bool {
        let Self { before, after, .. } = self;
        !before.authentication.is_within(after.authentication)
            || (before.unauthenticated && !after.unauthenticated)
            || (before.has_listener("CLIENT") && !after.has_listener("CLIENT"))
    }

    /// Returns whether Standard brokers grow, which raises the partition limit past which AWS refuses most updates.
    pub fn lifts_partition_limit(self) -> bool {
        let (from, to) = (&self.before.instance_type, &self.after.instance_type);
        from.is_smaller_than(to) && !to.is_express()
    }

    pub fn shrinks(self) -> bool {
        self.after.instance_type.is_smaller_than(&self.before.instance_type)
    }

    pub fn is_irreversible(self) -> bool {
        Part::ONE_WAY.iter().any(|part| self.changes(*part))
    }
}

pub struct Need {
    pub field: &'static str,
    pub text: &'static str,
    pub holds: fn(Transition) -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Volumes,
    KafkaVersion,
    Configuration,
    InstanceType,
    AddBrokers,
    RemoveBrokers,
    Tiering,
    Security,
    Connectivity,
    ZookeeperAccess,
    Monitoring,
    Rebalancing,
}

pub struct Rule {
    pub operation: Operation,
    title: &'static str,
    /// One operation can change any of these together.
    pub changes: &'static [Part],
    pub needs: &'static [Need],
}

impl Rule {
    pub fn title_of(&self, step: Transition) -> &'static str {
        if step.migrates() { "Move from ZooKeeper to KRaft" } else { self.title }
    }

    /// Returns the field and text of each need and invariant that forbids the step.
    pub fn obstacles<'a>(
        &'static self,
        step: Transition<'a>,
    ) -> impl Iterator<Item = (&'static str, &'static str)> + 'a {
        let needs = self.needs.iter().filter(move |need| !(need.holds)(step)).map(|need| (need.field, need.text));
        let prerequisites = migration::PREREQUISITES.iter();
        let unmet = prerequisites.filter(move |rule| step.migrates() && !(rule.holds)(step.before, step.knowledge));
        let broken = broken(Some(step.before), step.after, step.knowledge);
        needs.chain(unmet.chain(broken).map(|invariant| (invariant.field, invariant.text)))
    }
}

#[rustfmt::skip]
const LISTENERS_ARE_ON: Need = Need { field: "configurationInfo", text: "A listener is on before custom.advertised.listeners names it",
    holds: |t| !t.changes(Part::Configuration) || t.knowledge.has_named_listeners(t.after) };

/// Where the rules and `preference` leave a choice, steps come in this order.
#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    Rule { operation: Operation::Volumes, title: "Change the storage", changes: &[Part::Volume, Part::Throughput], needs: &[
        Need { field: fields::VOLUME, text: "A volume grows by 10 GiB or more",
            holds: |t| t.before.volume.zip(t.after.volume).is_none_or(|(before, after)| after == before || after >= before + 10) },
    ] },
    Rule { operation: Operation::KafkaVersion, title: "Upgrade Kafka", changes: &[Part::KafkaVersion, Part::Configuration], needs: &[
        Need { field: fields::KAFKA_VERSION, text: "An upgrade goes only to a version that AWS lists as compatible",
            holds: |t| t.knowledge.upgrades.get(&t.before.kafka_version).is_some_and(|targets| targets.contains(&t.after.kafka_version)) },
        Need { field: fields::KAFKA_VERSION, text: "The move to KRaft starts from Kafka 3.9, and changes nothing else",
            holds: |t| !t.migrates() || (migration::can_start_from(&t.before.kafka_version)
                && t.before.kafka_version.numbers() == t.after.kafka_version.numbers() && !t.changes(Part::Configuration)) },
        Need { field: fields::KAFKA_VERSION, text: "The move to KRaft needs ZooKeeper access off",
            holds: |t| !migration::closes_zookeeper(t.before, &t.after.kafka_version) || t.before.is_zookeeper_closed },
        Need { field: fields::KAFKA_VERSION, text: "A cluster goes to KRaft only if that is declared, and never back",
            holds: |t| t.before.kafka_version.is_kraft() <= t.after.kafka_version.is_kraft() && (!t.migrates() || t.target.kafka_version.is_kraft()) },
        Need { field: "configurationInfo", text: "A configuration that starts to require ACLs is a step of its own",
            holds: |t| !t.starts_to_require_acls() },
        LISTENERS_ARE_ON,
    ] },
    Rule { operation: Operation::ZookeeperAccess, title: "Turn off ZooKeeper access", changes: &[Part::ZookeeperAccess], needs: &[
        Need { field: fields::KAFKA_VERSION, text: "ZooKeeper access stays on until the cluster is ready to move",
            holds: |t| migration::can_start_from(&t.before.kafka_version)
                && migration::PREREQUISITES.iter().all(|rule| (rule.holds)(t.before, t.knowledge)) },
    ] },
    Rule { operation: Operation::Configuration, title: "Apply the configuration", changes: &[Part::Configuration], needs: &[LISTENERS_ARE_ON] },
    Rule { operation: Operation::InstanceType, title: "Change the instance type", changes: &[Part::InstanceType], needs: &[
        Need { field: fields::INSTANCE_TYPE, text: "Brokers cannot go down to t3.small",
            holds: |t| !t.after.instance_type.is_t3() },
        Need { field: fields::INSTANCE_TYPE, text: "No one operation goes between Standard and Express brokers",
            holds: |t| t.before.instance_type.is_express() == t.after.instance_type.is_express() },
        Need { field: fields::INSTANCE_TYPE, text: "Capacity is added before it is taken away",
            holds: |t| !t.shrinks() || t.before.brokers >= t.target.brokers },
    ] },
    Rule { operation: Operation::AddBrokers, title: "Add brokers", changes: &[Part::Brokers], needs: &[] },
    Rule { operation: Operation::RemoveBrokers, title: "Remove brokers", changes: &[Part::Brokers], needs: &[
        Need { field: fields::BROKERS, text: "One operation removes one broker in each zone",
            holds: |t| t.before.brokers == t.after.brokers + t.before.zones() },
        Need { field: fields::BROKERS, text: "Removing brokers needs Kafka 2.8.1 and up, and brokers larger than t3.small",
            holds: |t| t.before.kafka_version.is_at_least([2, 8, 1]) && !t.before.instance_type.is_t3() },
        Need { field: fields::BROKERS, text: "Capacity is added before it is taken away",
            holds: |t| !t.before.instance_type.is_smaller_than(&t.target.instance_type) },
        Need { field: fields::BROKERS, text: "Rebalancing empties the brokers, so it is on while they are removed",
            holds: |t| t.before.is_rebalancing() || !t.target.is_rebalancing() },
    ] },
    Rule { operation: Operation::Tiering, title: "Turn on tiered storage", changes: &[Part::StorageMode], needs: &[
        Need { field: fields::STORAGE_MODE, text: "Tiered storage cannot be turned off again",
            holds: |t| t.after.storage_mode == StorageMode::Tiered },
    ] },
    Rule { operation: Operation::Security, title: "Change authentication and encryption", changes: Part::SECURITY, needs: &[] },
    // One `UpdateConnectivity` call takes only one of these three changes.
    Rule { operation: Operation::Connectivity, title: "Change connectivity", changes: &[Part::PublicAccess], needs: &[] },
    Rule { operation: Operation::Connectivity, title: "Change connectivity", changes: &[Part::MultiVpcIam, Part::MultiVpcScram, Part::MultiVpcTls], needs: &[] },
    Rule { operation: Operation::Connectivity, title: "Change connectivity", changes: &[Part::NetworkType], needs: &[
        Need { field: fields::NETWORK_TYPE, text: "A dual-stack cluster cannot go back to IPv4",
            holds: |t| t.before.network_type != NetworkType::Dual || t.after.network_type == NetworkType::Dual },
    ] },
    Rule { operation: Operation::Monitoring, title: "Change monitoring and logs", changes: &[Part::Monitoring], needs: &[] },
    Rule { operation: Operation::Rebalancing, title: "Change rebalancing", changes: &[Part::Rebalancing], needs: &[
        Need { field: fields::REBALANCING, text: "Rebalancing empties the brokers, so it is on while they are removed",
            holds: |t| t.after.is_rebalancing() || t.before.brokers <= t.target.brokers },
    ] },
];

#[cfg(test)]
mod tests;
