//! Each rule at its edge: a cluster that just keeps it, and one that just breaks it.

use super::*;
use crate::msk::cluster::model::values::{InstanceType, KafkaVersion, PublicAccess, Rebalancing};
use crate::msk::configuration::{Properties, Revision};

/// A cluster with IAM in three zones, changed by words such as `type=kafka.t3.small` or `scram`.
fn cluster(words: &str) -> (Settings, Knowledge) {
    let (mut c, mut knowledge) = (Settings::default(), Knowledge::default());
    for word in format!("type=kafka.m5.large kafka=3.9.x brokers=6 zones=3 iam {words}").split_whitespace() {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        let is_on = value != "off";
        match name {
            "type" => c.instance_type = InstanceType(value.into()),
            "kafka" => c.kafka_version = KafkaVersion(value.into()),
            "brokers" => c.brokers = value.parse().unwrap(),
            "zones" => c.fixed.placement.subnets = (0..value.parse().unwrap()).map(|n: u8| n.to_string()).collect(),
            "volume" => c.volume = value.parse().ok(),
            "throughput" => c.throughput = value.parse().ok(),
            "tiered" => c.storage_mode = StorageMode::Tiered,
            "rebalancing" => c.rebalancing = Some(Rebalancing::Active),
            "iam" => c.authentication.iam = is_on,
            "scram" => c.authentication.scram = is_on,
            "open" => c.unauthenticated = is_on,
            "transit" => c.client_broker = value.to_owned().into(),
            "plain-inside" => c.fixed.plaintext_in_cluster = true,
            "public" => c.public_access = PublicAccess::ServiceProvided,
            "private-subnet" => knowledge.has_private_subnet = true,
            "shared-iam" => c.multi_vpc.iam = true,
            "shared-scram" => c.multi_vpc.scram = true,
            "dual" => c.network_type = NetworkType::Dual,
            _ => {
                let revision = c.configuration.insert(Revision::at("arn", 1));
                knowledge.properties.insert(revision.clone(), Properties::parse(word));
            }
        }
    }
    (c, knowledge)
}

/// What keeps a rule, what must be added to break it, and some of the rule's words.
const EDGES: &[(&str, &str, &str)] = &[
    ("zones=2", "zones=1", "two or three subnets"),
    ("type=express.m7g.large", "zones=2", "three with Express"),
    ("brokers=3", "brokers=4", "multiple of"),
    ("type=kafka.m7g.large kafka=3.3.2", "kafka=3.3.1", "M7g"),
    ("type=kafka.m7g.large kafka=2.8.2.tiered", "kafka=2.8.1", "M7g"),
    ("type=express.m7g.large kafka=3.6.0", "kafka=3.5.1", "Express brokers need"),
    ("type=express.m7g.large", "volume=100", "have no volume"),
    ("type=express.m7g.8xlarge", "throughput=250", "have no volume"),
    ("type=express.m7g.large", "tiered", "have no volume"),
    ("type=express.m7g.large rebalancing", "type=kafka.m7g.large", "rebalancing"),
    ("type=kafka.m5.4xlarge throughput=250", "throughput=249", "starts at 250"),
    ("type=kafka.m5.4xlarge throughput=593", "throughput=594", "starts at 250"),
    ("type=kafka.m5.8xlarge throughput=850", "throughput=851", "starts at 250"),
    ("type=kafka.m5.12xlarge throughput=1000", "throughput=1001", "starts at 250"),
    ("type=kafka.m7g.2xlarge throughput=312", "throughput=313", "starts at 250"),
    ("type=kafka.m7g.4xlarge throughput=625", "throughput=626", "starts at 250"),
    ("type=kafka.m9.large throughput=250", "type=kafka.m7g.xlarge", "starts at 250"),
    ("type=kafka.m5.4xlarge throughput=250 volume=10", "volume=9", "10 GiB"),
    ("tiered kafka=3.6.0", "kafka=3.5.1", "Tiered storage needs Kafka"),
    ("tiered kafka=2.8.2.tiered", "type=kafka.t3.small", "Tiered storage needs brokers"),
    ("tiered log.cleanup.policy=delete", "log.cleanup.policy=compact", "cleanup"),
    ("min.insync.replicas=6", "brokers=3", "as many brokers"),
    ("iam=off open", "open=off", "one way in"),
    ("open transit=TLS_PLAINTEXT", "transit=PLAINTEXT", "needs clientBroker"),
    ("iam=off open plain-inside", "iam", "inCluster"),
    ("open transit=TLS_PLAINTEXT", "open=off", "Plaintext traffic"),
    ("public kafka=2.6.0", "kafka=2.5.1", "Public access needs Kafka"),
    ("public", "open", "unauthenticated access off, and TLS"),
    ("public scram allow.everyone.if.no.acl.found=false", "allow.everyone.if.no.acl.found=true", "Public access with"),
    ("private-subnet", "public", "internet gateway"),
    ("shared-iam kafka=2.7.1", "kafka=2.7.0", "Multi-VPC connectivity needs Kafka"),
    ("shared-iam", "type=kafka.t3.small", "Multi-VPC connectivity needs brokers"),
    ("shared-iam scram", "iam=off", "its method on"),
    ("shared-iam", "open", "its method on"),
    ("shared-scram scram allow.everyone.if.no.acl.found=false", "num.partitions=1", "Multi-VPC connectivity with"),
    ("dual kafka=3.6.0", "kafka=3.5.1", "Dual-stack networking needs Kafka"),
    ("dual", "type=kafka.t3.small", "Dual-stack networking needs brokers"),
];

#[test]
fn each_invariant_is_kept_and_broken_at_its_edge() {
    let broken_by = |words: &str| {
        let (settings, knowledge) = cluster(words);
        assert_eq!(broken(Some(&settings), &settings, &knowledge).count(), 0, "what AWS allows already is allowed");
        broken(None, &settings, &knowledge).map(|invariant| invariant.text).collect::<Vec<_>>()
    };
    for (kept, added, words) in EDGES {
        assert_eq!(broken_by(kept), [""; 0], "{kept}");
        let found = broken_by(&format!("{kept} {added}"));
        assert!(matches!(found[..], [text] if text.contains(words)), "{kept} {added}: {found:?}");
    }
    for Invariant { text, .. } in INVARIANTS.into_iter().flatten() {
        assert!(EDGES.iter().any(|(_, _, words)| text.contains(words)), "no edge for: {text}");
    }
}

#[test]
fn each_operation_is_allowed_and_refused_at_its_edge() {
    use Operation::{Connectivity, InstanceType, RemoveBrokers, Tiering, Volumes};
    let small = "type=kafka.t3.small";
    let large = "type=kafka.m5.xlarge";
    // The cluster before, after, and in the end.
    for (operation, states, is_allowed) in [
        (Volumes, ["volume=100", "volume=110", ""], true),
        (Volumes, ["volume=100", "volume=109", ""], false),
        (Volumes, ["volume=100", "volume=100", ""], true),
        (InstanceType, [small, "", "brokers=9"], true),
        (InstanceType, ["", small, ""], false),
        (InstanceType, ["", "type=express.m7g.large", ""], false),
        (InstanceType, [large, "", ""], true),
        (InstanceType, [large, "", "brokers=9"], false),
        (RemoveBrokers, ["kafka=2.8.1", "brokers=3", ""], true),
        (RemoveBrokers, ["kafka=2.8.0", "brokers=3", ""], false),
        (RemoveBrokers, ["brokers=9", "brokers=3", ""], false),
        (RemoveBrokers, [small, "brokers=3", small], false),
        (RemoveBrokers, ["", "brokers=3", large], false),
        (Tiering, ["", "tiered", ""], true),
        (Tiering, ["tiered", "", ""], false),
        (Connectivity, ["dual", "dual public", ""], true),
        (Connectivity, ["", "public", ""], true),
        (Connectivity, ["dual", "", ""], false),
    ] {
        let [(before, _), (after, _), (target, knowledge)] = &states.map(cluster);
        let rule = RULES.iter().rfind(|rule| rule.operation == operation).unwrap();
        let obstacles: Vec<_> = rule.obstacles(Transition { before, after, target, knowledge }).collect();
        assert_eq!(obstacles.is_empty(), is_allowed, "{operation:?} {states:?}: {obstacles:?}");
    }
}
