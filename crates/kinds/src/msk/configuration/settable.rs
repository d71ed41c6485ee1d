//! The properties that MSK lets a configuration set. AWS adds more, so an unknown one is a notice and no error.

use brokerkeeper_core::manifest::near_miss;

use super::Properties;

const MOST_DOUBTS: usize = 5;
const LONGEST_NAME: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Brokers {
    Standard,
    Express,
}

enum Type {
    Switch,
    AtLeast(i64),
    Between(i64, i64),
    Ratio,
    OneOf(&'static [&'static str]),
    SomeOf(&'static [&'static str]),
    Text,
}

use Type::{AtLeast, Between, OneOf, Ratio, SomeOf, Switch, Text};

const BOTH: Option<Brokers> = None;
const STANDARD: Option<Brokers> = Some(Brokers::Standard);
const EXPRESS: Option<Brokers> = Some(Brokers::Express);

/// Each row has a name, a type, and the only brokers that take it. `docs/msk.md` names the sources.
const SETTABLE: &[(&str, Type, Option<Brokers>)] = &[
    ("allow.everyone.if.no.acl.found", Switch, BOTH),
    ("auto.create.topics.enable", Switch, BOTH),
    ("compression.type", OneOf(&["gzip", "snappy", "lz4", "zstd", "uncompressed", "producer"]), BOTH),
    ("connections.max.idle.ms", AtLeast(-1), BOTH),
    ("custom.advertised.listeners", Text, BOTH),
    ("default.replication.factor", AtLeast(1), STANDARD),
    ("delete.topic.enable", Switch, BOTH),
    ("group.initial.rebalance.delay.ms", AtLeast(0), BOTH),
    ("group.max.session.timeout.ms", AtLeast(0), BOTH),
    ("group.min.session.timeout.ms", AtLeast(0), STANDARD),
    ("leader.imbalance.per.broker.percentage", AtLeast(0), BOTH),
    ("log.cleaner.delete.retention.ms", AtLeast(0), STANDARD),
    ("log.cleaner.min.cleanable.ratio", Ratio, STANDARD),
    ("log.cleanup.policy", SomeOf(&["delete", "compact"]), BOTH),
    ("log.flush.interval.messages", AtLeast(1), STANDARD),
    ("log.flush.interval.ms", AtLeast(0), STANDARD),
    ("log.message.timestamp.after.max.ms", AtLeast(0), EXPRESS),
    ("log.message.timestamp.before.max.ms", AtLeast(0), EXPRESS),
    ("log.message.timestamp.difference.max.ms", AtLeast(0), STANDARD),
    ("log.message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]), BOTH),
    ("log.retention.bytes", AtLeast(-1), BOTH),
    ("log.retention.hours", AtLeast(-1), STANDARD),
    ("log.retention.minutes", AtLeast(-1), STANDARD),
    ("log.retention.ms", AtLeast(-1), BOTH),
    ("log.roll.ms", AtLeast(1), STANDARD),
    ("log.segment.bytes", AtLeast(14), STANDARD),
    ("max.connections.per.ip", AtLeast(0), EXPRESS),
    ("max.incremental.fetch.session.cache.slots", AtLeast(0), BOTH),
    ("message.max.bytes", AtLeast(0), BOTH),
    ("min.insync.replicas", AtLeast(1), STANDARD),
    ("num.io.threads", AtLeast(1), STANDARD),
    ("num.network.threads", AtLeast(1), STANDARD),
    ("num.partitions", AtLeast(1), BOTH),
    ("num.recovery.threads.per.data.dir", AtLeast(1), STANDARD),
    ("num.replica.fetchers", AtLeast(1), STANDARD),
    ("offsets.retention.minutes", AtLeast(1), BOTH),
    ("offsets.topic.replication.factor", AtLeast(1), STANDARD),
    ("replica.fetch.max.bytes", AtLeast(0), BOTH),
    ("replica.fetch.response.max.bytes", AtLeast(0), STANDARD),
    ("replica.lag.time.max.ms", Between(10_000, 30_000), STANDARD),
    ("replica.selector.class", Text, BOTH),
    ("replica.socket.receive.buffer.bytes", AtLeast(-1), STANDARD),
    ("socket.receive.buffer.bytes", AtLeast(-1), BOTH),
    ("socket.request.max.bytes", AtLeast(1), BOTH),
    ("socket.send.buffer.bytes", AtLeast(-1), BOTH),
    ("transaction.max.timeout.ms", AtLeast(1), BOTH),
    ("transaction.state.log.min.isr", AtLeast(1), STANDARD),
    ("transaction.state.log.replication.factor", AtLeast(1), STANDARD),
    ("transactional.id.expiration.ms", AtLeast(1), BOTH),
    ("unclean.leader.election.enable", Switch, STANDARD),
    ("zookeeper.connection.timeout.ms", AtLeast(0), STANDARD),
    ("zookeeper.session.timeout.ms", Between(6000, 18_000), STANDARD),
];

impl Type {
    fn takes(&self, value: &str) -> bool {
        match self {
            Switch => ["true", "false"].contains(&value),
            AtLeast(least) => value.parse().is_ok_and(|number: i64| number >= *least),
            Between(least, most) => value.parse().is_ok_and(|number| (*least..=*most).contains(&number)),
            Ratio => value.parse().is_ok_and(|ratio| (0.0..=1.0).contains(&ratio)),
            OneOf(words) => words.contains(&value),
            SomeOf(words) => value.split(',').all(|word| words.contains(&word.trim())),
            Text => !value.contains(" #"),
        }
    }

    fn describe(&self) -> String {
        match self {
            Switch => "true or false".to_owned(),
            AtLeast(least) => format!("a whole number, {least} or more"),
            Between(least, most) => format!("a whole number from {least} to {most}"),
            Ratio => "a number from 0 to 1".to_owned(),
            OneOf(words) => format!("one of {}", words.join(", ")),
            SomeOf(words) => format!("{}, or both", words.join(" or ")),
            Text => "its value alone".to_owned(),
        }
    }
}

/// Says why AWS may reject a property. It never quotes the value, which may be a secret under a wrong name.
fn doubt(name: &str, value: &str, brokers: Option<Brokers>) -> Option<String> {
    let Some((_, kind, only)) = SETTABLE.iter().find(|(known, ..)| *known == name) else {
        let names: Vec<&str> = SETTABLE.iter().map(|(known, ..)| *known).collect();
        let hint = near_miss(name, &names).map(|near| format!(" Did you mean {near}?")).unwrap_or_default();
        return Some(format!("{name:.LONGEST_NAME$} is not among the properties that MSK is known to take.{hint}"));
    };
    if let Some(brokers) = brokers.filter(|brokers| only.is_some_and(|only| only != *brokers)) {
        return Some(format!("{name} is not among the properties that {brokers:?} brokers are known to take."));
    }
    let hint = if value.contains('#') { " A comment needs a line of its own." } else { "" };
    (!kind.takes(value)).then(|| format!("{name} takes {}.{hint}", kind.describe()))
}

impl Properties {
    /// Returns the properties that only the other type of broker is known to take.
    pub fn not_for(&self, brokers: Brokers) -> impl Iterator<Item = &'static str> {
        let of_others = SETTABLE.iter().filter(move |(.., only)| only.is_some_and(|only| only != brokers));
        of_others.map(|(name, ..)| *name).filter(|name| self.get(name).is_some())
    }

    /// Returns the first few reasons why AWS may reject the properties, on these brokers or on any.
    pub fn doubts(&self, brokers: Option<Brokers>) -> Vec<String> {
        self.values().iter().filter_map(|(name, value)| doubt(name, value, brokers)).take(MOST_DOUBTS).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_is_kept_and_broken_at_its_edge() {
        for (kept, broken, words) in [
            ("delete.topic.enable=TRUE", "delete.topic.enable=yes", "true or false"),
            ("log.retention.hours=-1", "log.retention.hours=-2", "-1 or more"),
            ("log.retention.hours=72", "log.retention.hours=72 # three days", "a line of its own"),
            ("log.retention.hours=72", "log.retention.hourz=72", "Did you mean log.retention.hours?"),
            ("replica.lag.time.max.ms=30000", "replica.lag.time.max.ms=30001", "from 10000 to 30000"),
            ("log.cleaner.min.cleanable.ratio=1", "log.cleaner.min.cleanable.ratio=1.1", "from 0 to 1"),
            ("compression.type=zstd", "compression.type=zip", "one of gzip"),
            ("log.cleanup.policy=compact, delete", "log.cleanup.policy=compact,remove", "or both"),
            ("replica.selector.class=a.B", "replica.selector.class=a.B # near", "a line of its own"),
        ] {
            assert_eq!(Properties::parse(kept).doubts(None), [""; 0]);
            assert!(Properties::parse(broken).doubts(None).concat().contains(words), "{broken}");
        }
    }

    #[test]
    fn express_brokers_take_fewer() {
        let properties = Properties::parse("num.io.threads=8\nnum.partitions=3");
        assert_eq!(properties.doubts(Some(Brokers::Standard)), [""; 0]);
        let doubt = "num.io.threads is not among the properties that Express brokers are known to take.";
        assert_eq!(properties.doubts(Some(Brokers::Express)), [doubt]);
    }
}
