//! One rule of a broker's ACL, in the form that all engines share.

use std::collections::BTreeSet;

use super::spec::Access;

pub const USERNAME: &str = "${username}";

pub const CLIENT_ID: &str = "${clientid}";

#[derive(Clone, Debug)]
pub struct Rule {
    /// The rule applies to this user, or to every client if it is `None`.
    pub user: Option<String>,
    pub allows: bool,
    pub access: Access,
    pub topics: BTreeSet<String>,
}

impl Rule {
    pub fn has_placeholder(&self) -> bool {
        self.topics.iter().any(|topic| topic.contains("${"))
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
