//! What Kafka or MSK would refuse of a topic, and what would leave one unusable.
//!
//! Kafka's rules are those of its `LogConfig` and `ReplicationControlManager`. MSK's are from its Developer Guide.

use brokerkeeper_core::resource::Conflict;
use bytesize::MIB;

use super::configs::{self, Configs, LOCAL_RETENTIONS, MIN_IN_SYNC, POLICY, TIERED, number};
use super::profile::{Brokers, KAFKA_4, Profile};

/// Express brokers and serverless clusters allow only this replication factor.
const USUAL_FACTOR: u32 = 3;
/// KRaft's controller creates at most this many partitions in one request.
const MOST_NEW_PARTITIONS: u32 = 10_000;
/// A batch header and one empty record take this many bytes.
const SMALLEST_BATCH: i64 = 68;
const DAY: i64 = 86_400_000;
const FACTOR: &str = "spec.replicationFactor";

const DROPPED_BY_KAFKA_4: [(&str, &str); 3] = [
    ("message.downconversion.enable", "Remove it."),
    ("message.format.version", "Remove it."),
    (
        "message.timestamp.difference.max.ms",
        "Write message.timestamp.before.max.ms and message.timestamp.after.max.ms in its place.",
    ),
];
const ADDED: [(&str, [u32; 3]); 7] = [
    ("compression.gzip.level", [3, 8, 0]),
    ("compression.lz4.level", [3, 8, 0]),
    ("compression.zstd.level", [3, 8, 0]),
    ("message.timestamp.after.max.ms", [3, 6, 0]),
    ("message.timestamp.before.max.ms", [3, 6, 0]),
    ("remote.log.copy.disable", [3, 9, 0]),
    ("remote.log.delete.on.disable", [3, 9, 0]),
];

/// Returns the configs that Kafka 4 has dropped, each with what to write instead.
pub fn dropped_by_kafka_4(configs: &Configs) -> impl Iterator<Item = (&'static str, &'static str)> {
    DROPPED_BY_KAFKA_4.into_iter().filter(|(name, _)| configs.contains_key(*name))
}

/// A topic as an edit would leave it. Only what the edit changes is judged, so what works today goes on working.
pub struct Outcome<'a> {
    pub profile: &'a Profile,
    /// Holds every value that the topic would set itself.
    pub own: &'a Configs,
    /// The edit would set or remove the configs with these names.
    pub changed: Vec<&'a str>,
    pub is_new: bool,
    pub factor: u32,
    pub has_new_factor: bool,
    pub new_partitions: u32,
}

pub fn default_factor(profile: &Profile) -> u32 {
    profile.count.map_or(USUAL_FACTOR, |brokers| brokers.min(USUAL_FACTOR))
}

struct Findings<'a> {
    outcome: &'a Outcome<'a>,
    conflicts: Vec<Conflict>,
}

impl Findings<'_> {
    fn add(&mut self, field: String, reason: impl Into<String>, help: impl Into<String>) {
        if self.conflicts.iter().all(|earlier| earlier.field != field) {
            self.conflicts.push(Conflict { field, reason: reason.into(), help: help.into() });
        }
    }

    /// Reports a conflict on the first of `names` that the edit changes. If it changes none, nothing is reported.
    fn refuse(&mut self, names: &[&str], reason: impl Into<String>, help: impl Into<String>) {
        if let Some(name) = names.iter().find(|name| self.outcome.changed.contains(name)) {
            self.add(format!("spec.configs.{name}"), reason, help);
        }
    }
}

impl<'a> Outcome<'a> {
    pub fn of_create(profile: &'a Profile, own: &'a Configs, factor: u32, new_partitions: u32) -> Self {
        let changed = own.keys().map(String::as_str).collect();
        Self { profile, own, changed, is_new: true, factor, has_new_factor: true, new_partitions }
    }

    pub fn conflicts(&self) -> Vec<Conflict> {
        let (mut findings, all) =
            (Findings { outcome: self, conflicts: Vec::new() }, configs::laid_over(&self.profile.inherited, self.own));
        self.check_names(&mut findings);
        self.check_values(&all, &mut findings);
        if configs::is_tiered(&all) && self.profile.brokers == Brokers::Standard {
            self.check_tiering(&all, &mut findings);
        }
        self.check_replicas(&all, &mut findings);
        findings.conflicts
    }

    fn check_names(&self, findings: &mut Findings) {
        let version = self.profile.version.as_ref();
        for name in self.changed.iter().copied().filter(|name| self.own.contains_key(*name)) {
            let dropped = DROPPED_BY_KAFKA_4.iter().find(|(dropped, _)| *dropped == name);
            let added = ADDED
                .iter()
                .find(|(added, since)| *added == name && version.is_some_and(|now| !now.is_at_least(*since)));
            if let Some((_, help)) = dropped.filter(|_| version.is_some_and(|version| version.is_at_least(KAFKA_4))) {
                findings.refuse(&[name], "Kafka 4 no longer has this config.", *help);
            } else if let Some((_, [major, minor, _])) = added {
                findings.refuse(
                    &[name],
                    format!("It needs Kafka {major}.{minor} or later."),
                    "Remove it, or raise the cluster's kafkaVersion.",
                );
            } else if let Some(near) = configs::nearest(name)
                .filter(|_| !configs::is_known(name) && !self.profile.inherited.contains_key(name))
            {
                findings.refuse(&[name], "Kafka has no topic config of this name.", format!("Did you mean {near}?"));
            }
        }
        // A topic has to shed these configs before its cluster can move to Express brokers.
        let is_shed = |name: &str| self.profile.brokers == Brokers::Express && !self.own.contains_key(name);
        for name in self.changed.iter().filter(|name| !self.profile.lets_set(name, self.is_new) && !is_shed(name)) {
            let reason = match self.profile.brokers {
                Brokers::Express => "Express brokers do not let a topic set it.",
                _ if *name == POLICY => "A serverless cluster takes it only as the topic is created.",
                _ => "A serverless cluster does not let a topic set it.",
            };
            findings.refuse(
                &[name],
                reason,
                if *name == POLICY { "Write the value that it has." } else { "Remove it." },
            );
        }
    }

    fn check_values(&self, all: &Configs, findings: &mut Findings) {
        let Profile { brokers, version, .. } = self.profile;
        let has_big_segments = version.as_ref().is_some_and(|version| version.is_at_least(KAFKA_4));
        let minimums = [
            ("max.message.bytes", SMALLEST_BATCH, true, "No record would fit."),
            ("segment.bytes", MIB as i64, has_big_segments, "Kafka 4 takes no segment under 1 MiB."),
            ("segment.bytes", SMALLEST_BATCH, true, "No record would fit."),
            (
                "segment.index.bytes",
                12,
                true,
                "An index would have no room for one entry, and the log could not be opened.",
            ),
            ("max.compaction.lag.ms", DAY, *brokers == Brokers::Express, "Express brokers take no less than a day."),
        ];
        for (name, least, _, reason) in minimums.into_iter().filter(|(_, _, applies, _)| *applies) {
            if number(all, name).is_some_and(|value| value < least) {
                findings.refuse(&[name], reason, format!("Write {least} or more."));
            }
        }
        if *brokers == Brokers::Serverless && number(all, "max.message.bytes") > Some(8 * MIB as i64) {
            findings.refuse(
                &["max.message.bytes"],
                "A serverless cluster takes at most 8 MiB.",
                format!("Write {} or less.", 8 * MIB),
            );
        }
        if number(all, "compression.gzip.level") == Some(0) {
            findings.refuse(&["compression.gzip.level"], "Kafka takes no level 0.", "Write 1 to 9, or -1.");
        }
        let lags = ["min.compaction.lag.ms", "max.compaction.lag.ms"];
        if let [Some(least), Some(most)] = lags.map(|name| number(all, name))
            && least > most
        {
            findings.refuse(
                &lags,
                format!("{} ({least}) would exceed {} ({most}).", lags[0], lags[1]),
                "Lower the first, or raise the second.",
            );
        }
        let stamps = "message.timestamp.type";
        for name in ["message.timestamp.before.max.ms", "message.timestamp.difference.max.ms"] {
            if number(all, name) == Some(0) && all.get(stamps).is_some_and(|stamps| stamps == "CreateTime") {
                let reason =
                    format!("With a {name} of 0, every record that took a millisecond to arrive would be refused.");
                findings.refuse(&[name, stamps], reason, format!("Raise it, or write {stamps}: LogAppendTime."));
            }
        }
    }

    fn check_tiering(&self, all: &Configs, findings: &mut Findings) {
        if self.profile.is_tiered == Some(false) {
            findings.refuse(
                &[TIERED],
                "The cluster's storageMode is LOCAL.",
                "Write storageMode: TIERED in the cluster's manifest, or remove this config.",
            );
        }
        if all.get(POLICY).is_some_and(|policy| policy != "delete") {
            findings.refuse(
                &[POLICY, TIERED],
                "A tiered topic cannot be compacted.",
                format!("Write {POLICY}: delete, or leave {TIERED} out."),
            );
        }
        for (name, least) in [("retention.ms", 3 * DAY), ("segment.bytes", 48 * MIB as i64), ("segment.ms", 600_000)] {
            if let Some(value) = number(all, name).filter(|value| (0..least).contains(value)) {
                findings.refuse(
                    &[name, TIERED],
                    format!("A tiered topic needs a {name} of {least} or more, and would have {value}."),
                    format!("Write {name}: {least}."),
                );
            }
        }
        let is_read_only = all.get("remote.log.copy.disable").is_some_and(|value| value == "true");
        for (local_name, name) in LOCAL_RETENTIONS {
            let Some((local, whole)) = number(all, local_name).filter(|local| *local != -2).zip(number(all, name))
            else {
                continue;
            };
            let names = [local_name, name, "remote.log.copy.disable", TIERED];
            if is_read_only && local != whole {
                findings.refuse(
                    &names,
                    format!("While nothing is uploaded, {local_name} has to equal {name}."),
                    format!("Write {local_name}: -2."),
                );
            } else if !is_read_only && whole >= 0 && (local == -1 || local >= whole) {
                findings.refuse(
                    &names,
                    format!("{local_name} ({local}) has to be below {name} ({whole})."),
                    "Lower the first, or raise the second.",
                );
            }
        }
    }

    fn check_replicas(&self, all: &Configs, findings: &mut Findings) {
        let (Profile { brokers, count, version, .. }, factor) = (self.profile, self.factor);
        if self.has_new_factor && factor != USUAL_FACTOR && *brokers != Brokers::Standard {
            findings.add(
                FACTOR.into(),
                "Express brokers and serverless clusters keep three replicas.",
                "Write 3, or leave it out.",
            );
        } else if let Some(count) = count.filter(|count| self.has_new_factor && *count < factor) {
            findings.add(FACTOR.into(), format!("The cluster has only {count} brokers."), "Lower it, or add brokers.");
        }
        if let Some(least) = number(all, MIN_IN_SYNC).filter(|least| *least > factor.into())
            && (self.has_new_factor || self.changed.contains(&MIN_IN_SYNC))
        {
            let reason = format!(
                "{MIN_IN_SYNC} would be {least} with a replicationFactor of {factor}, so no acks=all write would succeed."
            );
            findings.add(FACTOR.into(), reason, format!("Raise it, or write {MIN_IN_SYNC}: {factor} in spec.configs."));
        }
        if self.new_partitions > MOST_NEW_PARTITIONS && version.as_ref().is_some_and(|version| version.is_kraft()) {
            let reason = format!("KRaft makes at most {MOST_NEW_PARTITIONS} partitions at a time.");
            findings.add("spec.partitions".into(), reason, "Add them in several edits.");
        }
    }
}

#[cfg(test)]
mod tests;
