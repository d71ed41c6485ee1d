//! The credentials of one revision: its users, its ACL and the TLS files that it reloads. This is a stored format.
//!
//! They are stored beside the revision, where the agent finds each update. A revision that still serves while a newer
//! one is held or has failed gets updates too, so that taking access away waits for no rollout.

use std::collections::BTreeMap;

use brokerkeeper_core::text::digest;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::acl_rule::{Clients, Rule};
use super::broker::{Broker, FILES, SOURCES, USERS};
use super::bundle::{CLIENT_IDS, Denial, Inputs};
use super::{acl, acl_edits, render, restarts};

/// Says where the value of each field is kept, or has the value. A field that cannot be had is null.
pub type Secrets = BTreeMap<String, Value>;

/// Stands for a password that an earlier step of the plan generates.
pub const TO_BE_GENERATED: &str = "to be generated";

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Credentials {
    /// A hash of the inputs that decide who can log in. A rule that is written for other clients may allow too much.
    admits: String,
    clients: Clients,
    pub secrets: Secrets,
    pub acl: Acl,
    /// The last value that worked, of each field whose new one no broker has been seen to take. A new field has null.
    pub earlier: Secrets,
    /// Where the passwords were kept of the users that this update removes, so that generated ones can be deleted.
    pub dropped: Vec<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Acl {
    pub rules: Vec<Rule>,
    files: BTreeMap<String, String>,
    denial: Option<Denial>,
}

/// How much of the stored credentials is known to work.
pub enum Proof<'a> {
    /// No broker has served with this revision's credentials.
    None,
    Whole,
    AllBut(&'a [String]),
    /// An earlier update has worked, and nothing is known of this one.
    Earlier,
}

impl Credentials {
    /// Returns what the manifest declares. `secrets` may have other fields too, and `inputs` are all of the broker's.
    pub fn declared(broker: &Broker, inputs: &Inputs, secrets: &Secrets) -> Self {
        let inline = |field: &str| Some(json!({"value": broker.files.get(field.strip_prefix(FILES)?)?.text()?}));
        let files = restarts::reloaded_files(broker).into_iter().map(|name| format!("{FILES}{name}"));
        let logins = broker.secrets().map(|(field, _)| field).filter(|field| restarts::is_access(field));
        let value = |field: &String| secrets.get(field).cloned().or_else(|| inline(field)).unwrap_or_default();
        let admits = |(field, _): &(&String, &String)| {
            let starts = ["spec.engine", "spec.allowAnonymous", "spec.listeners.", "spec.authentication.", CLIENT_IDS];
            starts.iter().any(|start| field.starts_with(start))
                || field.strip_prefix(FILES).is_some_and(|name| restarts::admits_clients(broker, name))
        };
        let declared = Self {
            admits: digest(json!([broker.reloads, Vec::from_iter(inputs.0.iter().filter(admits))]).to_string()),
            clients: acl::clients_of(broker),
            secrets: logins.chain(files).map(|field| (field.clone(), value(&field))).collect(),
            ..Self::default()
        };
        declared.with_rules(broker.acl.clone())
    }

    fn with_rules(mut self, rules: Vec<Rule>) -> Self {
        self.clients.users =
            self.secrets.keys().filter_map(|field| field.strip_prefix(USERS)).map(str::to_owned).collect();
        self.clients.has_login_sources = self.secrets.keys().any(|field| is_source(field));
        let (files, denial) = (render::acl(&self.clients, &rules), acl::denial(&self.clients, &rules));
        Self { acl: Acl { rules, files, denial }, ..self }
    }

    /// Returns what identifies the credentials. A release that only renders the ACL differently changes none of it.
    pub fn content(&self) -> impl Serialize {
        (&self.admits, &self.secrets, &self.acl.rules)
    }

    /// Returns whether a password has still to be generated, so that these credentials cannot be stored yet.
    pub fn lacks_a_password(&self) -> bool {
        self.secrets.values().any(|value| value == TO_BE_GENERATED)
    }

    pub fn admits_the_same_as(&self, other: &Self) -> bool {
        self.admits == other.admits
    }

    /// Returns what a revision that has `stored` is to get of these credentials.
    ///
    /// If it admits other clients than the manifest does, it gets changed values and removals, but no new access.
    pub fn update_of(&self, stored: &Self, proof: &Proof) -> Self {
        let gives_access = self.admits_the_same_as(stored);
        let is_taken = |(field, value): &(&String, &Value)| {
            !value.is_null() && (stored.secrets.contains_key(*field) || (gives_access && !field.starts_with(FILES)))
        };
        // A source that is left out may be the new name of one that goes.
        let lacks_a_source = self.secrets.iter().any(|field| is_source(field.0) && !is_taken(&field));
        let mut secrets = stored.secrets.clone();
        secrets.retain(|field, _| {
            self.secrets.contains_key(field) || field.starts_with(FILES) || (is_source(field) && lacks_a_source)
        });
        secrets.extend(self.secrets.iter().filter(is_taken).map(|(field, value)| (field.clone(), value.clone())));
        let rules =
            if gives_access { self.acl.rules.clone() } else { acl_edits::narrowed(&stored.acl.rules, &self.acl.rules) };
        let removed =
            stored.secrets.iter().filter(|(field, _)| field.starts_with(USERS) && !secrets.contains_key(*field));
        let dropped = removed.filter_map(|(_, secret)| Some(secret["id"].as_str()?.to_owned())).collect();
        Self { earlier: stored.earlier_than(&secrets, proof), dropped, secrets, ..stored.clone() }.with_rules(rules)
    }

    /// Returns the value that is known to work for each field.
    pub fn working(&self, proof: &Proof) -> Secrets {
        let is_in_doubt = |field: &String| match proof {
            Proof::None | Proof::Whole => false,
            // The agent keeps the sources that go for as long as any fails.
            Proof::AllBut(failed) => {
                failed.iter().any(|one| one == field || (is_source(one) && !self.secrets.contains_key(field)))
            }
            Proof::Earlier => true,
        };
        let earlier = self.earlier.iter().filter(|(field, _)| is_in_doubt(field));
        self.secrets.iter().chain(earlier).map(|(field, value)| (field.clone(), value.clone())).collect()
    }

    fn earlier_than(&self, secrets: &Secrets, proof: &Proof) -> Secrets {
        if matches!(proof, Proof::None) {
            return Secrets::new();
        }
        let working = self.working(proof);
        let fields = secrets.keys().chain(working.keys().filter(|field| is_source(field)));
        let value = |values: &Secrets, field: &String| values.get(field).cloned().unwrap_or_default();
        let differing = fields.filter(|field| secrets.get(*field) != working.get(*field).filter(|old| !old.is_null()));
        differing.map(|field| (field.clone(), value(&working, field))).collect()
    }

    /// Returns whether a client that `old` lets in may be disconnected, or lose a subscription or a topic.
    pub fn takes_away_from(&self, old: &Self, broker: &Broker) -> bool {
        let is_list =
            |name: &str| broker.client_certificates().any(|clients| clients.revocation_list.as_deref() == Some(name));
        let loses = |(field, before): (&String, &Value)| match (field.strip_prefix(FILES), self.secrets.get(field)) {
            (_, Some(now)) if is_same(before, now) => false,
            (Some(name), _) => is_list(name),
            (None, Some(now)) if is_source(field) => !has_every_line(now, before),
            (None, _) => true,
        };
        old.secrets.iter().any(loses) || acl_edits::takes_away(&old.acl.rules, &self.acl.rules)
    }

    /// Returns the credentials as inputs, to be compared with `other`'s. They say only whether a value differs.
    pub fn inputs_beside(&self, other: &Self, label: &str) -> Inputs {
        let input = |(field, value): (&String, &Value)| {
            let is_shared = other.secrets.get(field).is_some_and(|theirs| is_same(value, theirs));
            (field.clone(), if is_shared { "" } else { label }.to_owned())
        };
        let mut inputs = Inputs(self.secrets.iter().map(input).collect());
        inputs.set_acl(&self.acl.rules);
        inputs
    }
}

pub fn is_source(field: &str) -> bool {
    field.starts_with(SOURCES)
}

/// Returns whether two values are the same. Where the values themselves are at hand, their places do not matter.
fn is_same(one: &Value, other: &Value) -> bool {
    one == other || (one["value"].is_string() && ["value", "jsonKey"].iter().all(|key| one[key] == other[key]))
}

/// Returns whether a source is known to have only gained lines. On EC2 the controller cannot read it.
fn has_every_line(now: &Value, before: &Value) -> bool {
    fn lines(source: &Value) -> Option<std::collections::HashSet<&str>> {
        let text = source["value"].as_str().filter(|_| source["jsonKey"].is_null())?;
        Some(text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect())
    }
    lines(now).zip(lines(before)).is_some_and(|(now, before)| now.is_superset(&before))
}
