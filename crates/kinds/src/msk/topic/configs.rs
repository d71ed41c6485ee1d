//! What a topic's configs mean, and which changes of them lose data. From Kafka's documentation of topic configs.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::manifest::{Document, near_miss};
use brokerkeeper_core::text::joined;

use crate::msk::configuration::MAY_BE_REJECTED;
use crate::msk::partitions::throttle::LISTS;

pub type Configs = BTreeMap<String, String>;

pub const MIN_IN_SYNC: &str = "min.insync.replicas";
pub const POLICY: &str = "cleanup.policy";
pub const TIERED: &str = "remote.storage.enable";
/// MSK turns tiering off only in a call that sets this to `Delete`.
pub const DISABLE_POLICY: &str = "remote.log.msk.disable.policy";
const MOST_CONFIGS: usize = 100;
const FOR_EVER: &str = "9223372036854775807";

enum Type {
    /// The value is a whole number, with this minimum.
    Whole(i64),
    Between(i64, i64),
    Ratio,
    Text,
    OneOf(&'static [&'static str]),
    SomeOf(&'static [&'static str]),
}
use Type::*;

const INT: i64 = i32::MAX as i64;
const SWITCH: Type = OneOf(&["true", "false"]);

/// Each row has a config's name, its type and Kafka's default.
#[rustfmt::skip]
const KNOWN: &[(&str, Type, &str)] = &[
    (POLICY, SomeOf(&["compact", "delete"]), "delete"),
    ("compression.gzip.level", Between(-1, 9), "-1"),
    ("compression.lz4.level", Between(1, 17), "9"),
    ("compression.type", OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]), "producer"),
    ("compression.zstd.level", Between(-131_072, 22), "3"),
    ("delete.retention.ms", Whole(0), "86400000"),
    ("file.delete.delay.ms", Whole(0), "60000"),
    ("flush.messages", Whole(1), FOR_EVER),
    ("flush.ms", Whole(0), FOR_EVER),
    ("index.interval.bytes", Between(0, INT), "4096"),
    ("local.retention.bytes", Whole(-2), "-2"),
    ("local.retention.ms", Whole(-2), "-2"),
    ("max.compaction.lag.ms", Whole(1), FOR_EVER),
    ("max.message.bytes", Between(0, INT), "1048588"),
    ("message.downconversion.enable", SWITCH, "true"),
    ("message.format.version", Text, "3.0-IV1"),
    ("message.timestamp.after.max.ms", Whole(0), FOR_EVER),
    ("message.timestamp.before.max.ms", Whole(0), FOR_EVER),
    ("message.timestamp.difference.max.ms", Whole(0), FOR_EVER),
    ("message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]), "CreateTime"),
    ("min.cleanable.dirty.ratio", Ratio, "0.5"),
    ("min.compaction.lag.ms", Whole(0), "0"),
    (MIN_IN_SYNC, Between(1, INT), "1"),
    ("preallocate", SWITCH, "false"),
    ("remote.log.copy.disable", SWITCH, "false"),
    ("remote.log.delete.on.disable", SWITCH, "false"),
    (DISABLE_POLICY, Text, "None"),
    (TIERED, SWITCH, "false"),
    ("retention.bytes", Whole(-1), "-1"),
    ("retention.ms", Whole(-1), "604800000"),
    ("segment.bytes", Between(14, INT), "1073741824"),
    ("segment.index.bytes", Between(4, INT), "10485760"),
    ("segment.jitter.ms", Whole(0), "0"),
    ("segment.ms", Whole(1), "604800000"),
    ("unclean.leader.election.enable", SWITCH, "false"),
];

/// Each of these configs limits how long records stay, under the cleanup policy beside it.
const RETENTIONS: [(&str, &str); 4] = [
    ("retention.ms", "delete"),
    ("retention.bytes", "delete"),
    ("delete.retention.ms", "compact"),
    ("min.compaction.lag.ms", "compact"),
];
pub const LOCAL_RETENTIONS: [(&str, &str); 2] =
    [("local.retention.ms", "retention.ms"), ("local.retention.bytes", "retention.bytes")];

/// Normalises a value, so that equal meanings compare equal. The error says what Kafka takes.
fn meaning(name: &str, value: &str) -> Result<String, String> {
    let value = value.trim();
    let whole_number = |least: i64, most: i64| {
        value.parse::<i64>().ok().filter(|number| (least..=most).contains(number)).map(|number| number.to_string())
    };
    match KNOWN.iter().find(|known| known.0 == name).map(|known| &known.1) {
        None | Some(Text) => Ok(value.to_owned()),
        Some(Whole(least)) => {
            whole_number(*least, i64::MAX).ok_or_else(|| format!("a whole number from {least} up, with no unit"))
        }
        Some(Between(least, most)) => {
            whole_number(*least, *most).ok_or_else(|| format!("a whole number from {least} to {most}, with no unit"))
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

pub fn is_number(name: &str) -> bool {
    KNOWN.iter().any(|known| known.0 == name && matches!(known.1, Whole(_) | Between(..)))
}

pub fn nearest(name: &str) -> Option<&'static str> {
    near_miss(name.trim_start_matches("log."), &Vec::from_iter(KNOWN.iter().map(|known| known.0)))
}

pub(super) fn kafka_defaults() -> Configs {
    KNOWN.iter().map(|(name, _, default)| ((*name).to_owned(), (*default).to_owned())).collect()
}

pub fn plain(name: &str, value: &str) -> String {
    meaning(name, value).unwrap_or_else(|_| value.to_owned())
}

/// Reports invalid configs as problems, and returns notices for names that Kafka may not know.
pub(super) fn check(configs: &Configs, factor: Option<u32>, document: &mut Document) -> Vec<String> {
    if configs.len() > MOST_CONFIGS {
        document.problem("spec.configs", format!("has more than the limit of {MOST_CONFIGS} configs"), "Remove some.");
        return Vec::new();
    }
    let mut notices = Vec::new();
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
            let nearest = nearest(name).map(|near| format!(" Did you mean {near}?"));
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

pub(crate) fn number(configs: &Configs, name: &str) -> Option<i64> {
    configs.get(name)?.trim().parse().ok()
}

pub fn all_plain(configs: &Configs) -> Configs {
    configs.iter().map(|(name, value)| (name.clone(), plain(name, value))).collect()
}

/// Merges two sets of configs. The values in `own` override the inherited ones.
pub fn laid_over(inherited: &Configs, own: &Configs) -> Configs {
    inherited.clone().into_iter().chain(own.clone()).collect()
}

pub fn is_tiered(configs: &Configs) -> bool {
    configs.get(TIERED).is_some_and(|value| value == "true")
}

/// Returns whether a config that limits retention has any effect under this cleanup policy.
pub fn applies_under(name: &str, policy: &str) -> bool {
    RETENTIONS.iter().all(|(retention, needed)| *retention != name || policy.contains(needed))
}

/// Returns the configs whose change keeps fewer records. Both sets must be [`plain`], with inherited values.
pub fn losses(before: &Configs, after: &Configs) -> Vec<&'static str> {
    // A negative number is no limit.
    let length =
        |configs: &Configs, name: &str| configs.get(name).and_then(|value| value.parse().ok()).unwrap_or(u64::MAX);
    let is_shorter = |name: &&str| length(after, name) < length(before, name);
    let policies = |configs: &Configs| -> BTreeSet<String> {
        configs.get(POLICY).into_iter().flat_map(|policy| policy.split(',')).map(str::to_owned).collect()
    };
    // A segment leaves the disk only once it is uploaded, so a local limit loses nothing while tiering is on.
    let local = LOCAL_RETENTIONS.iter().map(|(local, _)| *local).filter(|_| !is_tiered(after));
    let others =
        [(POLICY, !policies(after).is_subset(&policies(before))), (TIERED, is_tiered(before) && !is_tiered(after))];
    let shorter = RETENTIONS.iter().map(|(name, _)| *name).chain(local).filter(is_shorter);
    shorter.chain(others.into_iter().filter_map(|(name, is_lossy)| is_lossy.then_some(name))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(before: &[(&str, &str)], after: &[(&str, &str)]) -> Vec<&'static str> {
        let with = |own: &[(&str, &str)]| {
            laid_over(
                &kafka_defaults(),
                &own.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            )
        };
        losses(&with(before), &with(after))
    }

    #[test]
    fn only_a_shorter_retention_a_further_policy_or_an_end_to_tiering_loses_data() {
        assert_eq!(lost(&[("retention.ms", "-1")], &[]), ["retention.ms"]);
        assert_eq!(lost(&[], &[("retention.bytes", "9")]), ["retention.bytes"]);
        assert_eq!(lost(&[(POLICY, "compact")], &[]), [POLICY]);
        assert_eq!(lost(&[(TIERED, "true")], &[]), [TIERED]);
        assert_eq!(lost(&[("retention.ms", "9")], &[("retention.ms", "-1"), ("segment.ms", "1")]), [""; 0]);
        assert_eq!(lost(&[(POLICY, "compact,delete")], &[(POLICY, "compact")]), [""; 0]);
    }

    #[test]
    fn a_local_retention_loses_data_only_once_tiering_is_off() {
        assert_eq!(lost(&[(TIERED, "true")], &[(TIERED, "true"), ("local.retention.ms", "9")]), [""; 0]);
        assert_eq!(lost(&[("local.retention.ms", "99")], &[("local.retention.ms", "9")]), ["local.retention.ms"]);
    }
}
