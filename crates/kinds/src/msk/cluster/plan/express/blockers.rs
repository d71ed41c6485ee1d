//! What would block a migration to Express brokers, by the MSK Developer Guide and AWS's agent toolkit. Where the two
//! differ the stricter counts, since a blocker that shows only after the move to KRaft has cost hours.

use std::collections::BTreeMap;

use brokerkeeper_core::plan::Hold;
use brokerkeeper_core::resource::Resource;
use brokerkeeper_core::text::some_of;

use super::migration::{Migration, VERSION};
use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::model::values::{InstanceType, StorageMode};
use crate::msk::cluster::order::cut_over::CUT_OVER;
use crate::msk::cluster::order::doubts;
use crate::msk::configuration::{Brokers, Properties};
use crate::msk::contents::record::Subject;
use crate::msk::partitions::throttle;
use crate::msk::topic::configs::{self, Configs, MIN_IN_SYNC};
use crate::msk::topic::profile::{self, KAFKA_4, UNCLEAN};
use crate::msk::topic::{self, Topic};

const DAY: i64 = 86_400_000;
pub const FACTOR: u32 = 3;
const LAG: &str = "max.compaction.lag.ms";
const NOT_ON_A_TOPIC: [&str; 3] = [MIN_IN_SYNC, "segment.ms", "segment.bytes"];
const MOST_NAMED: usize = 20;

pub fn of_cluster(migration: &Migration, start: &Settings, target: &Settings, findings: &mut Findings) {
    let for_good = [
        (start.kafka_version.is_at_least(KAFKA_4), "A cluster on Kafka 4"),
        (start.zones() != 3, "A cluster in two zones"),
        (start.storage_mode == StorageMode::Tiered, "A cluster with tiered storage"),
    ];
    for (_, cluster) in for_good.iter().filter(|(applies, _)| *applies) {
        let help = format!("Write {} again. {CUT_OVER}", start.instance_type.0);
        findings.refuse(fields::INSTANCE_TYPE, format!("{cluster} cannot move to Express brokers in place."), help);
    }
    if !target.kafka_version.is_kraft() || !target.kafka_version.is_at_least([3, 9, 0]) {
        let help = format!("Write {VERSION} or later, in this same edit.");
        findings.refuse(fields::KAFKA_VERSION, "A cluster moves to Express brokers on Kafka 3.9 with KRaft.", help);
    }
    of_type(&target.instance_type, findings);
    if findings.plan.refusals.is_empty() && doubts::of_instance_type(migration.express).is_some() {
        let reason =
            format!("The new brokers start at the size of the present ones, and there is no {}.", migration.express.0);
        findings.refuse(
            fields::INSTANCE_TYPE,
            reason,
            "Give the Standard brokers the smaller size first, in an edit of its own.",
        );
    }
}

/// Elsewhere AWS judges an unknown type. Here it would do so only after a step that cannot be undone.
pub fn of_type(declared: &InstanceType, findings: &mut Findings) {
    if let Some(doubt) = doubts::of_instance_type(declared) {
        findings.refuse(fields::INSTANCE_TYPE, doubt, "Correct it.");
    }
}

pub fn of_configuration(migration: &Migration, findings: &mut Findings) {
    let Migration { seen, standard, .. } = *migration;
    let (revision, nothing) = (standard.configuration.as_ref(), Properties::parse(""));
    let Some(properties) = revision.map_or(Some(&nothing), |revision| seen.properties(revision)) else { return };
    let place = match (seen.followed.as_ref().and_then(|followed| followed.manifest.as_ref()), revision) {
        (Some(manifest), _) => format!("In {manifest}"),
        (None, Some(revision)) => format!("In a new revision of the configuration {}", revision.name),
        (None, None) => {
            "Give the cluster a Configuration, with the annotation brokerkeeper.dev/configuration. In it".to_owned()
        }
    };
    let mut refuse =
        |reason: &str, remedy: String| findings.refuse("configurationInfo", reason, format!("{place}, {remedy}."));
    if properties.get(UNCLEAN) != Some("false") {
        refuse(
            "A move to Express brokers needs unclean elections off, and MSK's default is on.",
            format!("write {UNCLEAN}=false"),
        );
    }
    if properties.get(MIN_IN_SYNC).is_some_and(|least| least != "2") {
        refuse(&format!("Express brokers have a {MIN_IN_SYNC} of 2."), format!("remove {MIN_IN_SYNC}"));
    }
    let retentions = ["log.retention.hours", "log.retention.minutes"];
    for name in retentions.into_iter().filter(|name| properties.get(name).is_some()) {
        let millis = profile::inherited(standard, Some(properties)).remove("retention.ms").unwrap_or_default();
        refuse(
            &format!("Express brokers do not take {name}."),
            format!("write log.retention.ms={millis} in its place"),
        );
    }
    let is_judged = |name: &&str| [UNCLEAN, MIN_IN_SYNC].contains(name) || retentions.contains(name);
    let others = Vec::from_iter(properties.not_for(Brokers::Express).filter(|name| !is_judged(name)));
    if !others.is_empty() {
        let notice =
            format!("Express brokers do not take {}. AWS's assessment says whether that blocks.", some_of(&others));
        findings.notice("configurationInfo", notice);
    }
}

fn declared<'a>(migration: &Migration<'a>) -> impl Iterator<Item = &'a Topic> + use<'a> {
    migration.context.peers.inside(&migration.cluster.name, &migration.cluster.header.place)
}

/// Names a topic by its manifest, if it has one.
pub fn name_of(migration: &Migration, name: &str) -> String {
    label(name, declared(migration).find(|topic| topic.name == name))
}

fn label(name: &str, manifest: Option<&Topic>) -> String {
    manifest.map_or(format!("the topic {name}"), |topic| topic.header().id.to_string())
}

/// One value of a topic that blocks. `config` is `None` for the replication factor.
struct Fault {
    config: Option<&'static str>,
    has: String,
    remedy: String,
}

fn faults(name: &str, factor: Option<u32>, own: &Configs) -> Vec<Fault> {
    let of_factor = factor.filter(|factor| *factor != FACTOR).map(|factor| Fault {
        config: None,
        has: format!("replicationFactor: {factor}"),
        remedy: format!("write replicationFactor: {FACTOR}"),
    });
    let is_short = configs::number(own, LAG).is_some_and(|lag| lag < DAY);
    let unwanted = NOT_ON_A_TOPIC.into_iter().chain(throttle::LISTS).filter(|_| !topic::is_internal(name));
    let of_configs = unwanted.chain(is_short.then_some(LAG)).filter_map(|config| {
        let remedy = if config == LAG { format!("write {LAG}: {DAY} or more") } else { format!("remove {config}") };
        Some(Fault { config: Some(config), has: format!("{config}: {:.40}", own.get(config)?), remedy })
    });
    of_factor.into_iter().chain(of_configs).collect()
}

/// Refuses each value that nobody is about to change, and returns the hold for those that a `Topic` manifest is changing.
pub fn of_topics(migration: &Migration, start: &Settings, findings: &mut Findings) -> Option<Hold> {
    let (read, mut refusals, mut awaited) = (&migration.seen.migration, Vec::new(), Vec::new());
    let reason =
        |who: &str, fault: &Fault| format!("A move to Express brokers is blocked by {who}, which has {}.", fault.has);
    let mut manifests = BTreeMap::new();
    for topic in declared(migration) {
        manifests.entry(&topic.name).or_insert(topic);
        let id = topic.header().id.to_string();
        let all = faults(&topic.name, topic.factor, &configs::all_plain(&topic.configs));
        refusals.extend(all.iter().map(|fault| (reason(&id, fault), format!("There, {}.", fault.remedy))));
    }
    let properties = start.configuration.as_ref().and_then(|revision| migration.seen.properties(revision));
    let inherited = profile::inherited(start, properties);
    let mut partitions =
        BTreeMap::from_iter(declared(migration).map(|topic| (&topic.name, topic.partitions.unwrap_or(1))));
    for (name, found) in
        read.topics.value().into_iter().flatten().filter(|(name, _)| !name.starts_with("__amazon_msk_"))
    {
        let (manifest, mut own) = (manifests.get(name).copied(), configs::all_plain(&found.configs));
        own.retain(|config, value| {
            !(value.is_empty() || (read.is_shown_by_aws && inherited.get(config) == Some(value)))
        });
        partitions
            .entry(name)
            .and_modify(|declared| *declared = found.partitions.max(*declared))
            .or_insert(found.partitions);
        let entry = migration.seen.record.as_ref().and_then(|record| record.get(&Subject::Topic(name.clone())));
        for fault in faults(name, Some(found.factor), &own) {
            let is_managed = |topic: &&Topic| match fault.config {
                None => topic.factor.is_some(),
                Some(config) => {
                    topic.configs.contains_key(config) || entry.is_some_and(|entry| entry.configs.contains(config))
                }
            };
            let is_our_throttle =
                fault.config.is_some_and(|config| throttle::LISTS.contains(&config)) && migration.is_moving();
            match manifest.filter(is_managed) {
                _ if is_our_throttle => awaited.push(format!("the topic {name}")),
                // Its change of factor would wait for the cluster's wave, and the cluster for that change.
                Some(topic)
                    if fault.config.is_none()
                        && topic.header().wave.unwrap_or(0) > migration.cluster.header.wave.unwrap_or(0) =>
                {
                    let help = "It is in a later wave than the cluster, so change it in an earlier edit of its own.";
                    refusals.push((reason(&label(name, manifest), &fault), help.to_owned()))
                }
                Some(topic) => awaited.push(topic.header().id.to_string()),
                None => refusals.push((reason(&label(name, manifest), &fault), help_for_unmanaged(&fault, manifest))),
            }
        }
    }
    let replicas = partitions.values().fold(0_u32, |sum, count| sum.saturating_add(count.saturating_mul(FACTOR)));
    refusals.extend(too_many_replicas(replicas.div_ceil(migration.standard.brokers.max(1)), migration.express));
    let more = refusals.len().saturating_sub(MOST_NAMED);
    for (reason, help) in refusals.into_iter().take(MOST_NAMED) {
        findings.refuse(fields::INSTANCE_TYPE, reason, help);
    }
    if more > 0 {
        findings.notice(fields::INSTANCE_TYPE, format!("{more} more values of topics block the move."));
    }
    if let Some(why) = read.topics.why_skipped() {
        findings.notice(fields::INSTANCE_TYPE, format!("The topics are not checked before AWS's assessment. {why}"));
    } else if read.is_shown_by_aws {
        let notice = "Without a route to the brokers, only AWS's assessment finds a topic that sets a config to the value it would inherit.";
        findings.notice(fields::INSTANCE_TYPE, notice);
    }
    awaited.dedup();
    let unread = read.topics.failure().and_then(|_| read.topics.hold("the topics to be read"));
    unread.or((!awaited.is_empty())
        .then(|| Hold::for_recovery(format!("{} to be fit for Express brokers", some_of(&awaited)))))
}

fn help_for_unmanaged(Fault { config, remedy, .. }: &Fault, manifest: Option<&Topic>) -> String {
    match (config, manifest) {
        (None, Some(_)) => format!("There, {remedy}."),
        (None, None) => format!("Give it a Topic manifest, and {remedy}."),
        (Some(_), _) => format!("No manifest has set it, so {remedy} with kafka-configs."),
    }
}

/// AWS only warns of this, and then fails the moves half way.
fn too_many_replicas(each: u32, express: &InstanceType) -> Option<(String, String)> {
    let most = express.most_express_replicas().filter(|most| each > *most)?;
    let reason = format!("Each broker would have {each} replicas, and {} takes {most}.", express.0);
    Some((reason, "Write a larger size or more brokers, or delete topics.".to_owned()))
}
