//! One rule of a broker's ACL, in the form that all engines share.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::spec::{Access, Engine};

pub const USERNAME: &str = "${username}";

pub const CLIENT_ID: &str = "${clientid}";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Rule {
    /// The rule applies to this user, or to every client if it is `None`.
    pub user: Option<String>,
    pub allows: bool,
    pub access: Access,
    pub topics: BTreeSet<String>,
}

/// What an ACL's rendering depends on, besides its rules. It is stored, to render a new ACL for an older revision.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Clients {
    pub engine: Engine,
    pub allow_anonymous: bool,
    /// A certificate, a token or a login server lets in users that no list has.
    pub has_unlisted: bool,
    /// `extraConfig` may give EMQX sources of rules of its own.
    pub has_other_rules: bool,
    #[serde(skip)]
    pub users: BTreeSet<String>,
    #[serde(skip)]
    pub has_login_sources: bool,
}

impl Clients {
    /// Returns the declared users, and those that a rule names.
    pub fn named<'a>(&'a self, rules: &'a [Rule]) -> BTreeSet<&'a str> {
        self.users.iter().chain(rules.iter().flat_map(|rule| &rule.user)).map(String::as_str).collect()
    }

    /// Returns whether Mosquitto needs the rules for every client as `pattern` lines, which rank below a user's own.
    pub fn need_patterns(&self, rules: &[Rule]) -> bool {
        self.has_unlisted || self.has_login_sources || rules.iter().any(Rule::has_placeholder)
    }
}

impl Rule {
    pub fn has_placeholder(&self) -> bool {
        self.has("${")
    }

    pub fn has(&self, text: &str) -> bool {
        self.topics.iter().any(|topic| topic.contains(text))
    }

    /// Returns the rule as a revision's input, whose spelling may never change.
    pub fn in_words(&self) -> String {
        let (action, topics) = (self.action(["publish", "subscribe", "all"]), serde_json::json!(self.topics));
        format!("{} {action} for {} on {topics}", self.verdict(), self.user.as_deref().unwrap_or("every client"))
    }

    /// Returns the rule with each placeholder replaced by `+`, so that it matches whatever the placeholder could.
    pub fn widened(&self) -> Self {
        let topics = self.topics.iter().map(|topic| topic.replace(USERNAME, "+").replace(CLIENT_ID, "+"));
        Self { topics: topics.collect(), ..self.clone() }
    }

    pub fn is_for(&self, client: Option<&str>) -> bool {
        self.user.is_none() || self.user.as_deref() == client
    }

    pub fn verdict(&self) -> &'static str {
        if self.allows { "allow" } else { "deny" }
    }

    /// Picks an engine's word for publish, subscribe or both.
    pub fn action(&self, [publish, subscribe, all]: [&'static str; 3]) -> &'static str {
        match self.access {
            Access::Publish => publish,
            Access::Subscribe => subscribe,
            Access::All => all,
        }
    }
}
