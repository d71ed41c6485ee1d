//! The topics that a connector uses, as far as its properties show them. A trailing `*` stands for any rest.

use std::collections::BTreeSet;

use super::properties::{CLASS, Properties};

const LISTS: [&str; 4] = ["topics", "topic", "kafka.topic", "topic.name"];
/// A connector reads and writes these, whether it is a source or a sink.
const FOR_ITSELF: [&str; 3] =
    ["errors.deadletterqueue.topic.name", "schema.history.internal.kafka.topic", "database.history.kafka.topic"];

pub fn is_sink(config: &Properties) -> bool {
    config.value(CLASS).contains("Sink") || config.contains_key("topics.regex")
}

/// Returns the fields that name the topics which a sink reads or a source writes, each with one topic.
pub fn carried(config: &Properties) -> BTreeSet<(&'static str, String)> {
    let listed = LISTS.into_iter().flat_map(|name| config.value(name).split(',').map(move |one| (name, one.trim())));
    let mut all: BTreeSet<_> = listed.filter(|(_, one)| !one.is_empty()).map(|(name, one)| (name, cut(one))).collect();
    // Debezium puts a dot between its prefix and a table's name.
    let rest = if config.value(CLASS).contains("debezium") { ".*" } else { "*" };
    all.extend(config.get("topic.prefix").map(|prefix| ("topic.prefix", cut(&format!("{prefix}{rest}")))));
    all.extend(config.get("topics.regex").map(|regex| ("topics.regex", start_of(regex))));
    all
}

/// Returns the topic in which Debezium's connectors for MySQL and others announce a change of a schema.
pub fn of_schemas(config: &Properties) -> Option<String> {
    config.get("topic.prefix").filter(|_| config.value(CLASS).contains("debezium")).map(|prefix| cut(prefix))
}

pub fn for_itself(config: &Properties) -> BTreeSet<(&'static str, String)> {
    let named = FOR_ITSELF.into_iter().filter(|name| !config.value(name).is_empty());
    named.map(|name| (name, cut(config.value(name)))).collect()
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

pub fn is_pattern(text: &str) -> bool {
    !text.is_empty() && cut(text) == text
}

/// Turns a name that has a variable in it into the prefix before that.
fn cut(name: &str) -> String {
    name.find(|c| !is_plain(c)).map_or(name.to_owned(), |at| format!("{}*", &name[..at]))
}

/// Returns a prefix of all that a regular expression matches. A dot that is not escaped ends it.
fn start_of(regex: &str) -> String {
    let mut depth = 0;
    let has_outer_choice = regex.chars().any(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == '|' && depth <= 0
    });
    let regex = if has_outer_choice { "" } else { regex.trim_start_matches('^') };
    let literal = regex.replace("\\.", "\0");
    let end = literal.find(|c| c == '.' || (c != '\0' && !is_plain(c))).unwrap_or(literal.len());
    let is_optional = literal[end..].starts_with(['?', '*', '{']);
    format!("{}*", literal[..end.saturating_sub(is_optional.into())].replace('\0', "."))
}
