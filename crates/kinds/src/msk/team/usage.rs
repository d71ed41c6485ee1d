//! What is read for a team, and how much of each limit that uses.

use std::sync::Arc;

use brokerkeeper_core::plan::LimitUse;

use crate::msk::contents::record::{Record, Subject};
use crate::msk::contents::terms::{Terms, size_of};
use crate::msk::link::Host;
use crate::msk::quota::{self, ClientQuotas};
use crate::msk::topic::Snapshot;
use crate::msk::user::acl::{Acl, Rights, TOPIC};

pub struct Observation<'a> {
    pub host: Host<'a>,
    pub record: Arc<Record>,
    /// The cluster's configuration closes whatever has no ACL.
    pub requires_acls: bool,
    /// The next three only describe the team, so they are `None` if they cannot be read.
    pub topics: Option<Arc<Snapshot>>,
    pub quotas: Option<Arc<ClientQuotas>>,
    pub acls: Option<Arc<Rights>>,
}

impl<'a> Observation<'a> {
    pub fn of(host: Host<'a>) -> Self {
        Self { host, record: Arc::default(), requires_acls: false, topics: None, quotas: None, acls: None }
    }

    /// Returns what the team's principals are allowed beyond its prefixes and its shares, which no limit takes away.
    pub(super) fn acls_beyond(&self, team: &str, terms: &Terms) -> Vec<String> {
        let is_shared = |acl: &Acl| {
            let entry =
                self.record.get(&Subject::Topic(acl.name.clone())).filter(|_| acl.thing == TOPIC && !acl.is_prefix);
            entry.and_then(|entry| entry.shared_with.get(team)).is_some_and(|share| acl.is_within(&share.allow))
        };
        let is_beyond = |acl: &&Acl| acl.is_allowed && !acl.is_under(terms) && !is_shared(acl);
        let principals = self.acls.iter().flat_map(|rights| &rights.acls).filter(|(name, _)| terms.has_principal(name));
        principals
            .flat_map(|(name, acls)| acls.iter().filter(is_beyond).map(move |acl| format!("{name} ({acl})")))
            .collect()
    }

    pub(super) fn uses(&self, terms: &Terms) -> Vec<LimitUse> {
        let (topics, mut uses) = (self.topics.as_deref(), Vec::new());
        uses.extend(terms.partitions.map(|limit| LimitUse {
            field: "partitions".to_owned(),
            limit: limit.into(),
            used: topics.map(|topics| topics.partitions_of(terms) as f64),
        }));
        let nearest =
            [("min", &terms.least_configs, f64::min as fn(f64, f64) -> f64), ("max", &terms.most_configs, f64::max)];
        for (bound, limits, pick) in nearest {
            for (name, limit) in limits {
                let values = topics.into_iter().flat_map(|all| {
                    all.of_team(terms)
                        .filter_map(|topic| size_of(name, topic.configs.get(name).or(all.inherited.get(name))?))
                });
                // JSON has no infinity, so an unlimited retention is shown as Kafka has it.
                let used = values.reduce(pick).map(|value| if value.is_finite() { value } else { -1.0 });
                uses.push(LimitUse { field: format!("configs.{name}.{bound}"), limit: *limit as f64, used });
            }
        }
        for (key, limit) in &terms.most_quotas {
            let users =
                self.quotas.iter().flat_map(|all| &all.users).filter(|(principal, _)| terms.has_principal(principal));
            let used = users.filter_map(|(_, quotas)| quotas.get(key).copied()).reduce(f64::max);
            uses.push(LimitUse { field: format!("quotas.max.{}", quota::field_of(key)), limit: *limit, used });
        }
        uses
    }
}
