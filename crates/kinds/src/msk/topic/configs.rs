//! What a topic's configs mean, and which changes of them lose data. From Kafka's documentation of topic configs.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::manifest::{Document, near_miss};
use brokerkeeper_core::text::joined;

use crate::msk::configuration::MAY_BE_REJECTED;
use crate::msk::partitions::throttle::LISTS;

pub type Configs = BTreeMap<String, String>;

pub const MIN_IN_SYNC: &str = "min.insync.replicas";
const POLICY: &str = "cleanup.policy";
const MOST_CONFIGS: usize = 100;
const FOR_EVER: &str = "9223372036854775807";

enum Type {
    /// With its least value.
    Whole(i64),
    Ratio,
    OneOf(&'static [&'static str]),
    SomeOf(&'static [&'static str]),
}
use Type::*;

const SWITCH: Type = OneOf(&["true", "false"]);

/// The name, the type, Kafka's default, and whether Express brokers let it be set.
#[rustfmt::skip]
const KNOWN: &[(&str, Type, &str, bool)] = &[
    (POLICY, SomeOf(&["compact", "delete"]), "delete", true),
    ("compression.type", OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]), "producer", true),
    ("delete.retention.ms", Whole(0), "86400000", true),
    ("file.delete.delay.ms", Whole(0), "60000", false),
    ("flush.messages", Whole(1), FOR_EVER, false),
    ("flush.ms", Whole(0), FOR_EVER, false),
    ("index.interval.bytes", Whole(0), "4096", false),
    ("local.retention.bytes", Whole(-2), "-2", false),
    ("local.retention.ms", Whole(-2), "-2", false),
    ("max.compaction.lag.ms", Whole(1), FOR_EVER, true),
    ("max.message.bytes", Whole(0), "1048588", true),
    ("message.timestamp.after.max.ms", Whole(0), FOR_EVER, true),
    ("message.timestamp.before.max.ms", Whole(0), FOR_EVER, true),
    ("message.timestamp.difference.max.ms", Whole(0), FOR_EVER, false),
    ("message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]), "CreateTime", true),
    ("min.cleanable.dirty.ratio", Ratio, "0.5", false),
    ("min.compaction.lag.ms", Whole(0), "0", true),
    (MIN_IN_SYNC, Whole(1), "1", false),
    ("preallocate", SWITCH, "false", false),
    ("remote.log.copy.disable", SWITCH, "false", false),
    ("remote.log.delete.on.disable", SWITCH, "false", false),
    ("remote.storage.enable", SWITCH, "false", false),
    ("retention.bytes", Whole(-1), "-1", true),
    ("retention.ms", Whole(-1), "604800000", true),
    ("segment.bytes", Whole(14), "1073741824", false),
    ("segment.index.bytes", Whole(4), "10485760", false),
    ("segment.jitter.ms", Whole(0), "0", false),
    ("segment.ms", Whole(1), "604800000", false),
    ("unclean.leader.election.enable", SWITCH, "false", false),
];

/// These say how long records stay.
const RETENTIONS: [&str; 4] = ["retention.ms", "retention.bytes", "delete.retention.ms", "min.compaction.lag.ms"];

/// One spelling for each meaning. The error says what Kafka takes.
fn meaning(name: &str, value: &str) -> Result<String, String> {
    let value = value.trim();
    match KNOWN.iter().find(|known| known.0 == name).map(|known| &known.1) {
        None => Ok(value.to_owned()),
        Some(Whole(least)) => {
            let number = value.parse::<i64>().ok().filter(|number| number >= least);
            number
                .map(|number| number.to_string())
                .ok_or_else(|| format!("a whole number from {least} up, with no unit"))
        }
        Some(Ratio) => {
            let number = value.parse::<f64>().ok().filter(|number| (0.0..=1.0).contains(number));
            number.map(|number| number.to_string()).ok_or_else(|| "a number from 0 to 1".to_owned())
        }
        Some(OneOf(choices)) => {
            let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(value));
            choice.map(ToString::to_string).ok_or_else(|| format!("one of {}", joined(*choices)))
        }
        Some(SomeOf(choices)) => {
            let chosen: BTreeSet<&str> = value.split(',').map(str::trim).collect();
            let is_valid = chosen.iter().all(|one| choices.contains(one));
            is_valid
                .then(|| Vec::from_iter(chosen).join(","))
                .ok_or_else(|| format!("any of {}, with commas between", joined(*choices)))
        }
    }
}

pub(super) fn is_known(name: &str) -> bool {
    KNOWN.iter().any(|known| known.0 == name)
}

pub fn plain(name: &str, value: &str) -> String {
    meaning(name, value).unwrap_or_else(|_| value.to_owned())
}

/// Gives notices of what Kafka may not know.
pub(super) fn check(configs: &Configs, factor: Option<u32>, document: &mut Document) -> Vec<String> {
    if configs.len() > MOST_CONFIGS {
        document.problem("spec.configs", format!("has more than the limit of {MOST_CONFIGS} configs"), "Remove some.");
        return Vec::new();
    }
    let (names, mut notices): (Vec<_>, _) = (KNOWN.iter().map(|known| known.0).collect(), Vec::new());
    for (name, value) in configs {
        let field = format!("spec.configs.{name}");
        if LISTS.contains(&name.as_str()) {
            document.problem(&field, "is set and removed with each move of a partition", "Remove it.");
        } else if name.len() > 255 || value.len() > 1024 {
            document.problem(&field, "is too long", "A name has up to 255 bytes, and a value up to 1,024.");
        } else if let Err(expected) = meaning(name, value) {
            document.problem(
                &field,
                format!("{value:?} is not a value that Kafka takes"),
                format!("Write {expected}."),
            );
        } else if !is_known(name) {
            let nearest =
                near_miss(name.trim_start_matches("log."), &names).map(|near| format!(" Did you mean {near}?"));
            notices.push(format!(
                "{field}: {MAY_BE_REJECTED} It is not known as a topic's config.{}",
                nearest.unwrap_or_default()
            ));
        }
    }
    if let Some((least, factor)) =
        number(configs, MIN_IN_SYNC).zip(factor).filter(|(least, factor)| *least > i64::from(*factor))
    {
        let message = format!("is {least}, so with {factor} replicas no acks=all write would succeed");
        document.problem(&format!("spec.configs.{MIN_IN_SYNC}"), message, "Lower it, or raise replicationFactor.");
    }
    notices
}

pub(super) fn number(configs: &Configs, name: &str) -> Option<i64> {
    configs.get(name)?.trim().parse().ok()
}

/// Both values are [`plain`]. A present value that is not known counts as the longest.
pub(super) fn loses_data(name: &str, from: Option<&str>, to: &str) -> bool {
    let length = |value: Option<&str>| value.and_then(|value| value.parse::<u64>().ok()).unwrap_or(u64::MAX);
    match name {
        POLICY => true,
        "remote.storage.enable" => to == "false",
        "remote.log.delete.on.disable" => to == "true",
        _ => RETENTIONS.contains(&name) && length(Some(to)) < length(from),
    }
}

/// Those that differ from Kafka's defaults. AWS does not say whether the topic or the cluster has set them.
pub fn unusual(current: &Configs, is_express: bool) -> Configs {
    let settable = KNOWN.iter().filter(|(.., is_on_express)| *is_on_express || !is_express);
    let value = |name: &str, default: &str| Some(plain(name, current.get(name)?)).filter(|value| value != default);
    settable.filter_map(|(name, _, default, _)| Some(((*name).to_owned(), value(name, default)?))).collect()
}

/// What an update repeats, in case AWS resets what it leaves out. Retention never falls back to the cluster's.
pub(super) fn to_repeat(current: &Configs, is_express: bool) -> Configs {
    let retention = [POLICY, RETENTIONS[0], RETENTIONS[1]].into_iter().filter_map(|name| current.get_key_value(name));
    unusual(current, is_express)
        .into_iter()
        .chain(retention.map(|(name, value)| (name.clone(), value.clone())))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shorter_retention_or_another_policy_loses_data() {
        let lossy =
            [("retention.ms", Some("-1"), "9"), ("retention.bytes", None, "9"), (POLICY, Some("compact"), "delete")];
        let harmless =
            [("retention.ms", Some("9"), "-1"), ("retention.ms", Some("9"), "10"), ("segment.ms", Some("9"), "1")];
        assert!(lossy.into_iter().all(|(name, from, to)| loses_data(name, from, to)));
        assert!(!harmless.into_iter().any(|(name, from, to)| loses_data(name, from, to)));
    }
}
