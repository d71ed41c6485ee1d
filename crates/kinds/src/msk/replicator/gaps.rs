//! What a replicator leaves behind on its source, by the MSK Developer Guide.

use brokerkeeper_core::plan::Effect;
use regex_lite::Regex;

use super::observation::Source;
use super::spec::Topics;
use crate::msk::topic;
use crate::msk::user::acl::{Acl, Operation, TOPIC};

pub const MOST_TOPICS: usize = 750;
const OLD_RECORDS: Effect = Effect::new(
    "skips-old-records",
    "no record that the source holds now is copied; topics.startingPosition: EARLIEST copies them, and cannot be set later",
);
const TOPICS: Effect = Effect::new("skips-topics", "only the first 750 topics by name are copied, and not the rest");
const NO_TOPIC: Effect = Effect::new("skips-topics", "its patterns match none of the topics that the source has now");
const ACLS: Effect = Effect::new(
    "skips-acls",
    "no ACL is copied that allows Write, has a prefix or is not a topic's, so declare the users on the target too",
);
const ALL_ACLS: Effect = Effect::new("skips-acls", "no ACL is copied, so declare the users on the target too");

/// Returns the effects of a create. Where the source could not be read, they state the rule and name nothing.
pub fn of_create(topics: &Topics, source: &Source) -> Vec<Effect> {
    let old_records = (topics.starting_position.as_deref() != Some("EARLIEST")).then_some(OLD_RECORDS);
    old_records.into_iter().chain(of_topics(topics, source)).chain(of_acls(topics, source)).collect()
}

pub fn of_topics(topics: &Topics, source: &Source) -> Option<Effect> {
    match source.topics.as_deref().and_then(|names| matching(topics, names)) {
        Some(all) if all.is_empty() => Some(NO_TOPIC),
        Some(all) => {
            all.get(MOST_TOPICS..).filter(|left| !left.is_empty()).map(|left| Effect { of: left.to_vec(), ..TOPICS })
        }
        // Plain names match a topic each.
        None => topics.include.iter().flatten().any(|pattern| !topic::is_name(pattern)).then_some(TOPICS),
    }
}

/// Returns the topics that the patterns match, or `None` if a pattern has syntax that only Java knows.
pub fn matching(topics: &Topics, sorted_names: &[String]) -> Option<Vec<String>> {
    let [include, exclude] = [&topics.include, &topics.exclude].map(|patterns| {
        patterns
            .iter()
            .flatten()
            .map(|pattern| Regex::new(&format!("^(?:{pattern})$")).ok())
            .collect::<Option<Vec<_>>>()
    });
    let (include, exclude, matches) =
        (include?, exclude?, |all: &[Regex], name| all.iter().any(|one| one.is_match(name)));
    let meant = sorted_names
        .iter()
        .filter(|name| !topic::is_internal(name) && matches(&include, name) && !matches(&exclude, name));
    Some(meant.cloned().collect())
}

fn of_acls(topics: &Topics, source: &Source) -> Option<Effect> {
    let copies_any = topics.copy_acls != Some(false);
    let is_copied = |acl: &Acl| {
        let allows_write = acl.is_allowed && [Operation::Write as i8, Operation::All as i8].contains(&acl.operation);
        copies_any && acl.thing == TOPIC && !acl.is_prefix && !allows_write
    };
    let effect = if copies_any { ACLS } else { ALL_ACLS };
    let Some(acls) = &source.acls else { return source.has_acls.then_some(effect) };
    let principals =
        acls.iter().filter(|(_, acls)| !acls.iter().all(is_copied)).map(|(principal, _)| principal.clone());
    Some(Effect { of: principals.collect(), ..effect }).filter(|effect| !effect.of.is_empty())
}
