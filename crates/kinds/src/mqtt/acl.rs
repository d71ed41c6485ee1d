//! Reads `spec.acl` into rules that suit every engine, and refuses those that the chosen engine cannot express.

use std::collections::BTreeMap;

use brokerkeeper_core::manifest::Document;

use super::acl_rule::{CLIENT_ID, Clients, Rule, USERNAME};
use super::broker::Broker;
use super::bundle::Denial;
use super::extra_config::look_up;
use super::fields::word;
use super::filters::{Effort, Filter, Filters, covers, shared_topics};
use super::spec::{Access, Engine, RuleSpec};

/// Checking the rules against each other stops after this many comparisons, which take about a second.
const MOST_COMPARISONS: usize = 5_000_000;
/// The search for a denied topic is bounded, because each try goes through the whole ACL.
const MOST_TRIES: usize = 20;
const MOST_RENDERED_BYTES: usize = 8 << 20;

/// The empty name stands for every user that no rule names.
const ANYBODY_ELSE: &str = "";

/// The topic filters of the allow rules, grouped by the user that they apply to.
type Allowed<'a> = BTreeMap<&'a Option<String>, Filters<'a>>;

pub fn read(document: &mut Document, specs: Vec<RuleSpec>, broker: &Broker) -> Vec<Rule> {
    let (mut rules, engine, has_other_users) = (Vec::new(), broker.engine, broker.has_other_users());
    for (index, RuleSpec { user, allow, deny, topics }) in specs.into_iter().enumerate() {
        let (field, topics) = (format!("spec.acl[{index}]"), topics.unwrap_or_default());
        match user.as_ref().filter(|user| !broker.users.contains_key(*user)) {
            Some(user) if has_other_users => check_other_user(document, &format!("{field}.user"), user),
            Some(user) => document.problem(
                &format!("{field}.user"),
                format!("{user:?} is not one of spec.users"),
                "Add the user, or leave user out to mean every client.",
            ),
            None => {}
        }
        if allow.is_some() == deny.is_some() {
            document.problem(
                &format!("{field}.allow"),
                "needs exactly one of allow and deny",
                "Write, for example, allow: publish.",
            );
        }
        document.require(&format!("{field}.topics"), !topics.is_empty());
        for (position, topic) in topics.iter().enumerate() {
            if let Some(fault) = fault_of(topic, engine) {
                document.problem(
                    &format!("{field}.topics[{position}]"),
                    format!("{topic:?} {fault}"),
                    "Write a plain MQTT topic filter, such as telemetry/+/speed.",
                );
            }
        }
        rules.push(Rule {
            user,
            allows: allow.is_some(),
            access: allow.or(deny).unwrap_or(Access::All),
            topics: topics.into_iter().collect(),
        });
    }
    let known = clients_of(broker);
    let users = known.named(&rules);
    if !fits(document, &rules, engine, users.len()) {
        return Vec::new();
    }
    let others = [broker.allow_anonymous.then_some(None), has_other_users.then_some(Some(ANYBODY_ELSE))];
    let clients: Vec<_> = users.into_iter().map(Some).chain(others.into_iter().flatten()).collect();
    check_expressible(document, &rules, engine, &clients);
    if engine == Engine::Mosquitto && known.need_patterns(&rules) {
        check_patterns(document, &rules);
    }
    rules
}

pub fn clients_of(broker: &Broker) -> Clients {
    Clients {
        engine: broker.engine,
        allow_anonymous: broker.allow_anonymous,
        has_unlisted: broker.has_unlisted_clients(),
        has_other_rules: broker.engine == Engine::Emqx && look_up(broker, "authorization.sources").may_be_set(),
        users: broker.users.keys().cloned().collect(),
        has_login_sources: !broker.login_sources.is_empty(),
    }
}

/// Checks a name that a certificate or another source gives. Every engine's ACL takes spaces inside one.
fn check_other_user(document: &mut Document, field: &str, name: &str) {
    word(document, field, Some(name.to_owned()), "._@: -", 128);
    if name.ends_with(' ') {
        document.problem(field, "ends with a space", "Remove the space.");
    }
}

fn check_patterns(document: &mut Document, rules: &[Rule]) {
    let last_own_allow = rules.iter().rposition(|rule| rule.allows && rule.user.is_some());
    for (index, rule) in rules.iter().enumerate() {
        let has = |text: &str| rule.has(text);
        let reason = match rule.user {
            Some(_) if has(CLIENT_ID) => "only a rule for every client can have ${clientid}",
            None if has(CLIENT_ID) && !rule.allows && last_own_allow > Some(index) => {
                "a user's own allow would win over this deny with ${clientid}"
            }
            None if has("%u") || has("%c") => "it would take %u and %c for placeholders",
            _ => continue,
        };
        document.problem(
            &format!("spec.acl[{index}]"),
            format!("cannot be expressed in mosquitto: {reason}"),
            "Use ${username}, or another topic.",
        );
    }
}

/// Finds a topic that the ACL denies, so that the boot check can test enforcement. Returns `None` if it finds none.
pub fn denial(known: &Clients, acl: &[Rule]) -> Option<Denial> {
    const LEVEL: &str = "brokerkeeper-check";
    let publishes = known.engine == Engine::Mosquitto;
    let access = if publishes { Access::Publish } else { Access::Subscribe };
    let rules = || acl.iter().filter(|rule| [Access::All, access].contains(&rule.access));
    let is_allowed = |client: Option<&str>, topic: &str| {
        let as_client = |filter: &String| filter.replace(USERNAME, client.unwrap_or(USERNAME));
        let matches =
            |rule: &&Rule| rule.is_for(client) && rule.topics.iter().any(|filter| covers(&as_client(filter), topic));
        rules().find(matches).map_or(acl.is_empty(), |rule| rule.allows)
    };
    let clients = || known.users.iter().map(|user| Some(user.as_str())).chain(known.allow_anonymous.then_some(None));
    let denied = rules().filter(|rule| !rule.allows).flat_map(|rule| {
        let client = clients().find(|client| rule.is_for(*client));
        client.zip(rule.widened().topics.first().map(|filter| filter.replace(['+', '#'], LEVEL)))
    });
    let mut tries = clients().map(|client| (client, LEVEL.to_owned())).take(MOST_TRIES).chain(denied.take(MOST_TRIES));
    let (client, topic) = tries.find(|(client, topic)| !is_allowed(*client, topic))?;
    Some(Denial { user: client.map(str::to_owned), topic, publishes })
}

/// Checks the ACL file's size. Mosquitto has no rule for every client, so such a rule is repeated for each user.
fn fits(document: &mut Document, rules: &[Rule], engine: Engine, users: usize) -> bool {
    let copies = |rule: &Rule| if engine == Engine::Mosquitto && rule.user.is_none() { users + 1 } else { 1 };
    let size = |rule: &Rule| rule.topics.iter().map(|topic| topic.len() + "topic readwrite \n".len()).sum::<usize>();
    let bytes: usize = rules.iter().map(|rule| copies(rule) * size(rule)).sum();
    if bytes > MOST_RENDERED_BYTES {
        let message = format!(
            "makes an ACL file of {} MiB, and the limit is {}",
            bytes.div_ceil(1 << 20),
            MOST_RENDERED_BYTES >> 20
        );
        document.problem(
            "spec.acl",
            message,
            "Use fewer rules for every client, which Mosquitto needs once for each user.",
        );
    }
    bytes <= MOST_RENDERED_BYTES
}

fn check_expressible(document: &mut Document, rules: &[Rule], engine: Engine, clients: &[Option<&str>]) {
    let (declared, rules) = (rules, &rules.iter().map(Rule::widened).collect::<Vec<_>>());
    let is_exact = !declared.iter().any(Rule::has_placeholder);
    let mut by_user: BTreeMap<_, Vec<Filter>> = BTreeMap::new();
    for (index, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.allows) {
        by_user.entry(&rule.user).or_default().extend(rule.topics.iter().map(|topic| (topic.as_str(), index)));
    }
    let allowed: Allowed = by_user.into_iter().map(|(user, filters)| (user, Filters::new(filters))).collect();
    let effort = Effort::of(MOST_COMPARISONS);
    for (index, as_declared) in declared.iter().enumerate() {
        let field = format!("spec.acl[{index}]");
        let fault = inexpressible(rules, index, &allowed, engine, is_exact.then_some(clients), as_declared, &effort);
        if effort.is_spent() {
            let message =
                format!("takes more than the limit of {MOST_COMPARISONS} comparisons to check against the other rules");
            return document.problem(&field, message, "Use fewer denied topics that have wildcards.");
        } else if let Some((reason, help)) = fault {
            document.problem(&field, format!("cannot be expressed in {}: {reason}", engine), help);
        }
    }
}

fn fault_of(topic: &str, engine: Engine) -> Option<&'static str> {
    let levels: Vec<&str> = topic.split('/').collect();
    let is_misplaced = |(position, level): (usize, &&str)| {
        level.contains(['+', '#']) && *level != "+" && (*level != "#" || position + 1 < levels.len())
    };
    if topic.is_empty() || topic.len() > 512 || topic.trim() != topic {
        Some("is empty, longer than 512 bytes, or has a space at one end")
    } else if levels.iter().enumerate().any(is_misplaced) {
        Some("has a wildcard that is not a whole level, or a # that is not the last")
    } else if topic.contains(|c: char| c.is_control() || "\"\\".contains(c)) {
        Some("has a double quote, a backslash or a control character")
    } else if levels.iter().any(|level| level.contains("${") && ![USERNAME, CLIENT_ID].contains(level)) {
        Some("has a placeholder that is not a whole level ${username} or ${clientid}")
    } else if [USERNAME, CLIENT_ID].contains(&levels[0]) {
        Some("starts with a placeholder, so a client could name itself into any topic, even $SYS")
    } else if topic.starts_with('@') || topic.starts_with("eq ") {
        Some("would be read as an operator by some engines")
    } else if levels.iter().any(|level| ["%u", "%c"].contains(level)) {
        Some("has a placeholder, which would be taken literally; write ${username} or ${clientid}")
    } else if topic.starts_with("$share/") {
        Some("is a shared subscription, and a rule for the topic that follows the group holds for every group")
    } else if engine == Engine::Emqx && !topic.is_ascii() {
        Some("has characters outside ASCII, which EMQX's ACL file is not known to keep")
    } else {
        None
    }
}

/// Returns a reason and a fix if the engine would not apply "the first match decides" to a rule. Only a deny can fail.
///
/// In `rules`, placeholders have become `+`. If there were any, `clients` is `None` and every overlap counts.
fn inexpressible(
    rules: &[Rule],
    index: usize,
    allowed: &Allowed,
    engine: Engine,
    clients: Option<&[Option<&str>]>,
    declared: &Rule,
    effort: &Effort,
) -> Option<(&'static str, &'static str)> {
    let deny = Some(&rules[index]).filter(|rule| !rule.allows)?;
    // Returns whether `test` holds for an allowed filter that can apply to the same client and topic as the deny.
    let meets = |test: &dyn Fn(Filter, &str) -> bool| {
        let mut sets = allowed.iter().filter(|(user, _)| user.is_none() || deny.user.is_none() || ***user == deny.user);
        sets.any(|(_, set)| {
            !effort.is_spent()
                && deny.topics.iter().any(|denied| set.any_overlapping(denied, effort, &|filter| test(filter, denied)))
        })
    };
    if engine != Engine::Mosquitto {
        let denied = Filters::new(declared.topics.iter().map(|topic| (topic.as_str(), index)));
        let is_wider = |topic: &str| !denied.any_overlapping(topic, effort, &|(denied, _)| covers(denied, topic));
        let leaks = deny.access != Access::Publish
            && meets(&|(topic, rule), _| rule > index && rules[rule].access != Access::Publish && is_wider(topic));
        return leaks.then_some((
            "it checks a filter when a client subscribes, so a later, wider allow would deliver the denied topics",
            "Allow the narrower topics one by one.",
        ));
    }
    // An overlap makes no difference if an earlier deny already covers every topic that the two filters share.
    let differs = |(topic, rule): Filter, denied: &str| {
        let Some(clients) = clients else { return true };
        let mut clients = clients.iter().filter(|client| rules[rule].is_for(**client) && deny.is_for(**client));
        clients.any(|client| first_match_allows_a_shared_topic(rules, *client, [topic, denied], effort))
    };
    if meets(&|filter, denied| filter.1 < index && differs(filter, denied)) {
        return Some((
            "there a deny also wins over an earlier allow",
            "Put the deny first if that is meant, or make the topics disjoint.",
        ));
    }
    let hits_other_direction = deny.access != Access::All
        && meets(&|filter, denied| rules[filter.1].access != deny.access && differs(filter, denied));
    hits_other_direction.then_some((
        "there a deny always holds for both directions",
        "Write deny: all, or allow the narrower topics one by one.",
    ))
}

/// Returns whether the ACL allows a topic that matches both filters. It assumes so once `effort` has run out.
fn first_match_allows_a_shared_topic(
    rules: &[Rule],
    client: Option<&str>,
    [one, other]: [&str; 2],
    effort: &Effort,
) -> bool {
    let filters = || {
        let own = rules.iter().filter(|rule| rule.is_for(client));
        own.flat_map(|rule| rule.topics.iter().map(move |filter| (rule, filter))).take_while(|_| effort.spend())
    };
    let deepest = filters().map(|(_, filter)| filter.split('/').count()).max().unwrap_or_default();
    let allows = |topic: &str, access: Access| {
        let first =
            filters().find(|(rule, filter)| [Access::All, access].contains(&rule.access) && covers(filter, topic));
        first.is_some_and(|(rule, _)| rule.allows)
    };
    shared_topics(one, other, deepest + 1)
        .any(|topic| allows(&topic, Access::Publish) || allows(&topic, Access::Subscribe))
        || effort.is_spent()
}
