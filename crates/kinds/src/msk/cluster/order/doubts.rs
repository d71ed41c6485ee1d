//! Warns of likely mistakes in a cluster's settings. They are not refused, since AWS adds types and properties.

use brokerkeeper_core::manifest::near_miss;

use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::knowledge::Knowledge;
use crate::msk::cluster::model::settings::{Part, Settings};
use crate::msk::cluster::model::values::InstanceType;
use crate::msk::configuration::{Brokers, MAY_BE_REJECTED};

const REPLICATION_FACTORS: [&str; 3] =
    ["default.replication.factor", "offsets.topic.replication.factor", "transaction.state.log.replication.factor"];

/// Adds a notice for each likely mistake in a part that changes, and returns those parts.
pub fn note(start: &Settings, target: &Settings, knowledge: &Knowledge, findings: &mut Findings) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut note = |part: Part, field: &str, doubts: &dyn Fn() -> Vec<String>| {
        for doubt in part.differs(start, target).then(doubts).into_iter().flatten() {
            findings.notice(field, format!("{MAY_BE_REJECTED} {doubt}"));
            parts.push(part);
        }
    };
    note(Part::InstanceType, fields::INSTANCE_TYPE, &|| of_instance_type(&target.instance_type).into_iter().collect());
    note(Part::Configuration, "configurationInfo", &|| of_configuration(target, knowledge));
    parts.dedup();
    parts
}

pub fn of_instance_type(InstanceType(name): &InstanceType) -> Option<String> {
    let known = InstanceType::known();
    let known: Vec<&str> = known.iter().map(String::as_str).collect();
    (!known.contains(&name.as_str())).then(|| {
        let hint = near_miss(name, &known).map(|near| format!(" Did you mean {near}?")).unwrap_or_default();
        format!("{name} is not among the types that MSK is known to offer.{hint}")
    })
}

fn of_configuration(cluster: &Settings, knowledge: &Knowledge) -> Vec<String> {
    let Some(properties) = knowledge.properties_of(cluster) else { return Vec::new() };
    let brokers = if cluster.instance_type.is_express() { Brokers::Express } else { Brokers::Standard };
    let mut doubts = properties.doubts(Some(brokers));
    for name in REPLICATION_FACTORS {
        let too_many = properties.number(name).filter(|factor| *factor > cluster.brokers);
        doubts.extend(too_many.map(|factor| format!("{name} is {factor}, and there are {} brokers.", cluster.brokers)));
    }
    // MSK's default is one replica in each zone.
    let factor = properties.number(REPLICATION_FACTORS[0]).unwrap_or(cluster.zones());
    doubts.extend(properties.number("min.insync.replicas").filter(|least| *least > factor).map(|least| {
        format!("min.insync.replicas is {least}, so a topic with the default of {factor} replicas takes no write with acks=all.")
    }));
    doubts
}
