//! Compares the inputs of two revisions, and marks the steps of the rollout with what the difference means.

use std::collections::BTreeSet;

use brokerkeeper_core::plan::{Change, Effect, Key, Step};
use brokerkeeper_core::text::{joined, some_of};
use serde_json::Value;

use super::broker::{ACL, Broker, FILES, SOURCES, USERS};
use super::bundle::{CLIENT_IDS, Inputs};
use super::restarts::{self, RELOADS};

/// Inputs with these prefixes hold hashes or versions, which are not worth showing to a person.
const OPAQUE: [&str; 7] = [USERS, SOURCES, FILES, "spec.extraConfig", "spec.kubernetes.", "spec.emqx.license", "the "];
const FROM_NOW_ON: &str = "The running revision cannot reload credentials. The new one can.";
const ONE_CONNECTION: Effect = Effect::new(
    "binds-client-ids",
    "each user gets one connection, with its name as the client id, and sessions under other ids stay behind; \
     `clientIDs: any` on the listener keeps things as they are",
);

/// The differences between two revisions. There are none if the earlier revision is unknown.
#[derive(Default)]
pub struct Edits {
    pub changes: Vec<Change>,
    only_revoke: bool,
    /// These sentences say why credentials that have changed are not reloaded.
    restart_reasons: BTreeSet<&'static str>,
    /// Each port that starts to force client ids, with whether the manifest asks for that explicitly.
    newly_bound: Vec<(u16, bool)>,
}

impl Edits {
    /// Compares two revisions. `all` has the credentials too, which count if the earlier revision does not reload them.
    pub fn of_rollout(earlier: &Inputs, all: &Inputs, broker: &Broker) -> Self {
        let reloads = earlier.0.contains_key(RELOADS);
        let (mut earlier, mut now) = (earlier.clone(), all.clone());
        if reloads {
            now = restarts::of_revision(broker, all);
            [&mut earlier, &mut now].into_iter().for_each(|inputs| _ = inputs.0.remove(RELOADS));
        }
        let edits = Self::between(&earlier, &now, broker);
        let reason = |change: &Change| {
            let is_too_old = !reloads && restarts::is_credential(broker, &change.field);
            restarts::reason(broker, &change.field).or(is_too_old.then_some(FROM_NOW_ON))
        };
        Self { restart_reasons: edits.changes.iter().filter_map(reason).collect(), ..edits }
    }

    pub fn between(earlier: &Inputs, now: &Inputs, broker: &Broker) -> Self {
        let changes = now.changes_from(earlier);
        let is_list =
            |name: &str| broker.client_certificates().any(|clients| clients.revocation_list.as_deref() == Some(name));
        let revokes = |change: &Change| match change.field.strip_prefix(FILES) {
            Some(name) => is_list(name),
            None if change.field.starts_with(ACL) => is_narrower(now, earlier),
            None => change.field.starts_with(USERS) && !change.from.is_null(),
        };
        let had = |input: String| earlier.0.contains_key(&input);
        let was_open = |port| had(format!("spec.listeners.{port}")) && !had(format!("{CLIENT_IDS}{port}"));
        Self {
            only_revoke: !changes.is_empty() && changes.iter().all(revokes),
            changes,
            ..Self::binding(broker, was_open)
        }
    }

    /// Finds only the ports that start to force client ids. `was_open` says whether clients chose their own before.
    pub fn binding(broker: &Broker, was_open: impl Fn(u16) -> bool) -> Self {
        let bound =
            broker.listeners.iter().filter(|(port, listener)| listener.binds_client_ids.value && was_open(**port));
        let newly_bound = bound.map(|(port, listener)| (*port, listener.binds_client_ids.is_declared)).collect();
        Self { newly_bound, ..Self::default() }
    }

    /// Summarises the changes, as in "user `ingest` added, spec.image changed".
    pub fn in_words(&self) -> Option<String> {
        let mut said: Vec<String> = self.changes.iter().map(in_words).collect();
        said.dedup();
        (!said.is_empty()).then(|| some_of(&said))
    }

    /// Returns the changes as `plan` shows them, with "added", "removed" or "changed" in place of each hash.
    pub fn for_people(&self) -> Vec<Change> {
        let shown = |change: &Change| match OPAQUE.iter().any(|start| change.field.starts_with(start)) {
            true => Change::setting(&change.field, verb(change)),
            false => change.clone(),
        };
        let (rules, others): (Vec<_>, Vec<_>) = self.changes.iter().partition(|change| change.field.starts_with(ACL));
        // Removing a rule shifts the index of every later rule, so compare the rules by value.
        let (before, after): (Vec<_>, Vec<_>) = rules.iter().map(|rule| (&rule.from, &rule.to)).unzip();
        let gone = before.iter().filter(|rule| !rule.is_null() && !after.contains(rule));
        let new = after.iter().filter(|rule| !rule.is_null() && !before.contains(rule));
        let differing: Vec<_> = (gone.map(|rule| Change::removing("spec.acl", (*rule).clone())))
            .chain(new.map(|rule| Change::setting("spec.acl", (*rule).clone())))
            .collect();
        let kept = |rules: &[&Value], other: &[&Value]| -> Vec<Value> {
            rules.iter().filter(|rule| !rule.is_null() && other.contains(rule)).map(|rule| (*rule).clone()).collect()
        };
        let is_reordered = kept(&before, &after) != kept(&after, &before);
        let rules = if is_reordered { rules.into_iter().cloned().collect() } else { differing };
        others.into_iter().map(shown).chain(rules).collect()
    }

    /// Returns keys that match the same edit on other brokers, so they omit a rule's index and a password's location.
    pub fn values(&self) -> Vec<Key> {
        let key = |change: &Change| match &change.field {
            field if field.starts_with(ACL) => Key::of((ACL, &change.to)),
            field if field.starts_with(USERS) => Key::of((field, verb(change))),
            field => Key::of((field, &change.to)),
        };
        self.changes.iter().map(key).collect()
    }

    pub fn changes_engine(&self) -> bool {
        self.changes.iter().any(|change| change.field == "spec.engine")
    }

    pub fn needs_consent(&self) -> bool {
        self.newly_bound.iter().any(|(_, is_declared)| !is_declared)
    }

    /// Adds the consequences of these edits to a rollout step that clients will notice.
    pub fn mark(&self, step: &mut Step) {
        (step.spread.values, step.gating.revokes) = (self.values(), self.only_revoke);
        step.gating.needs_consent |= self.needs_consent();
        if !step.effects.is_empty() {
            step.because.extend(self.restart_reasons.iter().map(|reason| (*reason).to_owned()));
        }
        if !self.newly_bound.is_empty() && !step.effects.is_empty() {
            let ports = joined(self.newly_bound.iter().map(|(port, _)| port));
            let asks =
                if self.needs_consent() { " The manifest does not ask for that, so it needs a token." } else { "" };
            step.because.push(format!(
                "It ends a risk on port {ports}, where any client can take another's session by using its id.{asks}"
            ));
            step.effects.push(ONE_CONNECTION);
        }
    }
}

/// Returns whether the new ACL only removes allows, adds denies, or drops the rules of removed users.
fn is_narrower(now: &Inputs, earlier: &Inputs) -> bool {
    fn rules(inputs: &Inputs) -> Vec<&String> {
        (0..).map_while(|index| inputs.0.get(&format!("{ACL}{index}]"))).collect()
    }
    let is_of_removed_user = |rule: &str| {
        let user = format!("{USERS}{}", rule.split(' ').nth(3).unwrap_or_default());
        earlier.0.contains_key(&user) && !now.0.contains_key(&user)
    };
    let (new, old) = (rules(now), rules(earlier));
    let kept = old.iter().filter(|rule| new.contains(rule) || !(rule.starts_with("allow") || is_of_removed_user(rule)));
    // An empty ACL allows everything, so it is never narrower.
    !new.is_empty() && kept.eq(new.iter().filter(|rule| old.contains(rule) || rule.starts_with("allow")))
}

fn verb(change: &Change) -> &'static str {
    match (change.from.is_null(), change.to.is_null()) {
        (true, _) => "added",
        (_, true) => "removed",
        _ => "changed",
    }
}

fn in_words(change: &Change) -> String {
    match (change.field.trim_start_matches("spec.").split_once('.'), verb(change)) {
        _ if change.field.starts_with(ACL) => "the ACL changed".to_owned(),
        (_, verb) if change.field.starts_with(SOURCES) => format!("{} {verb}", change.field),
        (Some(("users", name)), "changed") => format!("password of user `{name}` changed"),
        (Some((list @ ("users" | "files" | "listeners"), name)), verb) => {
            format!("{} `{name}` {verb}", list.trim_end_matches('s'))
        }
        (_, verb) => format!("{} {verb}", change.field),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inputs(users: &[&str], rules: &[&str]) -> Inputs {
        let users = users.iter().map(|user| (format!("{USERS}{user}"), "version 1".to_owned()));
        let rules = rules.iter().enumerate().map(|(index, rule)| (format!("{ACL}{index}]"), (*rule).to_owned()));
        Inputs(users.chain(rules).collect())
    }

    #[test]
    fn a_rule_that_goes_is_shown_alone_and_a_new_order_in_full() {
        let shown = |rules: &[&str]| {
            let edits = Edits::between(&inputs(&[], &["a", "b", "c"]), &inputs(&[], rules), &Broker::default());
            edits.for_people().iter().map(Change::in_short).collect::<Vec<_>>()
        };
        assert_eq!(shown(&["b", "c"]), ["acl a -> (none)"]);
        assert_eq!(shown(&["b", "a", "c"]), ["acl[0] a -> b", "acl[1] b -> a"]);
    }

    #[test]
    fn only_an_edit_that_gives_nobody_more_is_a_revocation() {
        let [deny_b, allow_a, allow_b] = ["deny all for b on [x]", "allow all for a on [x]", "allow all for b on [y]"];
        let earlier = inputs(&["a", "b"], &[deny_b, allow_a, allow_b]);
        let revokes = |users: &[&str], rules: &[&str]| {
            Edits::between(&earlier, &inputs(users, rules), &Broker::default()).only_revoke
        };
        assert!(revokes(&["a"], &[allow_a]));
        assert!(revokes(&["a", "b"], &[deny_b, allow_b]));
        assert!(revokes(&["a", "b"], &["deny all for a on [x]", deny_b, allow_a, allow_b]));
        assert!(!revokes(&["a", "b"], &[allow_a, allow_b]));
        assert!(!revokes(&["a", "b"], &[allow_a, deny_b, allow_b]));
        assert!(!revokes(&["a", "c"], &[allow_a]));
        assert!(!revokes(&["a"], &[]));
    }
}
