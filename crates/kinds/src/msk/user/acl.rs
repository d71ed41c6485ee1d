//! ACLs as Kafka has them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use Operation::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::msk::contents::terms::{Access, Terms};

/// These are Kafka's codes for resource types.
pub const TOPIC: i8 = 2;
pub const GROUP: i8 = 3;
pub const CLUSTER: i8 = 4;
pub const TRANSACTION: i8 = 5;
pub const TOKEN: i8 = 6;
pub const USER: i8 = 7;
const THINGS: [(i8, &str); 6] = [
    (TOPIC, "topic"),
    (GROUP, "group"),
    (CLUSTER, "cluster"),
    (TRANSACTION, "transactionalID"),
    (TOKEN, "delegationToken"),
    (USER, "user"),
];
pub const CLUSTER_NAME: &str = "kafka-cluster";
pub const ANY: &str = "*";
pub const EVERYBODY: &str = "User:*";
pub const ANONYMOUS: &str = "User:ANONYMOUS";
/// Nobody can log in as this principal. Its ACL keeps a resource closed after the last real one. It is stored.
pub const PLACEHOLDER: &str = "User:brokerkeeper.dev/closed";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Operation {
    All = 2,
    Read,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    ClusterAction,
    DescribeConfigs,
    AlterConfigs,
    IdempotentWrite,
    CreateTokens,
    DescribeTokens,
    TwoPhaseCommit,
}

/// Lists the operations of each resource type, with the equivalent IAM action where there is one.
#[rustfmt::skip]
pub const OPERATIONS: &[(i8, Operation, Option<&str>)] = &[
    (TOPIC, Read, Some("ReadData")),
    (TOPIC, Write, Some("WriteData")),
    (TOPIC, Create, Some("CreateTopic")),
    (TOPIC, Delete, Some("DeleteTopic")),
    (TOPIC, Alter, Some("AlterTopic")),
    (TOPIC, Describe, Some("DescribeTopic")),
    (TOPIC, DescribeConfigs, Some("DescribeTopicDynamicConfiguration")),
    (TOPIC, AlterConfigs, Some("AlterTopicDynamicConfiguration")),
    (GROUP, Read, Some("AlterGroup")),
    (GROUP, Delete, Some("DeleteGroup")),
    (GROUP, Describe, Some("DescribeGroup")),
    (TRANSACTION, Write, Some("AlterTransactionalId")),
    (TRANSACTION, Describe, Some("DescribeTransactionalId")),
    (CLUSTER, Create, Some("CreateTopic")),
    (CLUSTER, Alter, Some("AlterCluster")),
    (CLUSTER, Describe, Some("DescribeCluster")),
    (CLUSTER, DescribeConfigs, Some("DescribeClusterDynamicConfiguration")),
    (CLUSTER, AlterConfigs, Some("AlterClusterDynamicConfiguration")),
    (CLUSTER, IdempotentWrite, Some("WriteDataIdempotently")),
    (CLUSTER, ClusterAction, None),
    (GROUP, DescribeConfigs, None),
    (GROUP, AlterConfigs, None),
    (TRANSACTION, TwoPhaseCommit, None),
    (TOKEN, Describe, None),
    (USER, CreateTokens, None),
    (USER, DescribeTokens, None),
];

impl Operation {
    /// Returns the operation that Kafka allows along with this one.
    pub fn implied(self) -> Option<Self> {
        match self {
            Read | Write | Delete | Alter => Some(Describe),
            AlterConfigs => Some(DescribeConfigs),
            _ => None,
        }
    }
}

/// One ACL. It keeps Kafka's raw codes, so that an ACL which no rule can express is still shown and removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl {
    pub thing: i8,
    pub name: String,
    pub is_prefix: bool,
    pub host: String,
    pub is_allowed: bool,
    pub operation: i8,
}

/// Maps each principal to its ACLs.
pub type Acls = BTreeMap<String, BTreeSet<Acl>>;

/// Returns the field by which a rule names a resource of this type.
pub(super) fn name_of(thing: i8) -> Option<&'static str> {
    THINGS.iter().find(|(code, _)| *code == thing).map(|(_, name)| *name)
}

impl Acl {
    pub(super) fn operation_name(&self) -> Option<Value> {
        let known = OPERATIONS.iter().map(|(_, operation, _)| *operation);
        known.chain([All]).find(|operation| *operation as i8 == self.operation).map(|operation| json!(operation))
    }

    pub(super) fn verdict(&self) -> &'static str {
        if self.is_allowed { "allow" } else { "deny" }
    }

    pub fn covers(&self, operation: Operation) -> bool {
        [All as i8, operation as i8].contains(&self.operation)
    }

    /// Returns whether the ACL can match only what is under a team's prefixes.
    pub fn is_under(&self, terms: &Terms) -> bool {
        [TOPIC, GROUP, TRANSACTION].contains(&self.thing) && terms.has_name(&self.name)
    }

    /// Returns whether a share of a topic allows this ACL's operation.
    pub fn is_within(&self, share: &BTreeSet<Access>) -> bool {
        let operations =
            |access: &Access| [if *access == Access::Read { Read } else { Write }, Describe, DescribeConfigs];
        share.iter().flat_map(operations).any(|operation| operation as i8 == self.operation)
    }

    pub fn pattern(&self) -> Pattern {
        Pattern { thing: self.thing, name: self.name.clone(), is_prefix: self.is_prefix }
    }

    pub fn is_about(&self, thing: i8, name: &str) -> bool {
        self.thing == thing
            && if self.is_prefix { name.starts_with(&self.name) } else { self.name == ANY || self.name == name }
    }

    /// Returns the deny-all ACL that [`PLACEHOLDER`] gets for this pattern.
    pub fn placeholder(Pattern { thing, name, is_prefix }: Pattern) -> Self {
        Self { thing, name, is_prefix, host: ANY.to_owned(), is_allowed: false, operation: All as i8 }
    }
}

/// The resources that an ACL applies to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern {
    pub thing: i8,
    pub name: String,
    pub is_prefix: bool,
}

/// The patterns that have an ACL. Until a cluster requires ACLs, everything else is open to everybody.
#[derive(Debug, Default)]
pub struct Closed(BTreeMap<Pattern, usize>);

impl Closed {
    pub fn by<'a>(acls: impl IntoIterator<Item = &'a Acl>) -> Self {
        let mut counts = BTreeMap::new();
        acls.into_iter().for_each(|acl| *counts.entry(acl.pattern()).or_default() += 1);
        Self(counts)
    }

    /// Returns whether every resource that the pattern could match has an ACL.
    pub fn spans(&self, pattern: &Pattern) -> bool {
        let has = |name: &str, is_prefix| {
            self.0.contains_key(&Pattern { thing: pattern.thing, name: name.to_owned(), is_prefix })
        };
        let mut prefixes = (1..=pattern.name.len()).filter_map(|length| pattern.name.get(..length));
        self.0.contains_key(pattern) || has(ANY, false) || prefixes.any(|prefix| has(prefix, true))
    }
}

/// A cluster's ACLs, as one read found them.
#[derive(Debug, Default)]
pub struct Rights {
    pub acls: Acls,
    pub closed: Closed,
    /// Names brokerkeeper's own principal, if ACLs apply to it and it is known.
    pub reader: Option<String>,
}

impl Rights {
    pub fn new(acls: Acls, reader: Option<String>) -> Self {
        Self { closed: Closed::by(acls.values().flatten()), acls, reader }
    }

    /// Counts the ACLs that have exactly this pattern.
    pub fn count(&self, pattern: &Pattern) -> usize {
        self.closed.0.get(pattern).copied().unwrap_or(0)
    }
}

/// Returns the patterns that would be left with no ACL, and so open, once these are revoked.
pub fn left_open(acls: &Acls, revoked: &BTreeSet<(&String, &Acl)>) -> BTreeSet<Pattern> {
    let all = acls.iter().flat_map(|(principal, acls)| acls.iter().map(move |acl| (principal, acl)));
    let closed = Closed::by(all.filter(|one| !revoked.contains(one)).map(|(_, acl)| acl));
    let real = revoked.iter().filter(|(principal, _)| *principal != PLACEHOLDER);
    real.map(|(_, acl)| acl.pattern()).filter(|pattern| !closed.spans(pattern)).collect()
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let thing = name_of(self.thing).map_or_else(|| format!("resource of type {}", self.thing), str::to_owned);
        write!(f, "{thing}{}", if self.is_prefix { " prefix" } else { "" })?;
        if self.thing == CLUSTER { Ok(()) } else { write!(f, " {}", self.name) }
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operation = self.operation_name().and_then(|name| name.as_str().map(str::to_owned));
        let operation = operation.unwrap_or_else(|| format!("operation {}", self.operation));
        write!(f, "{} {operation} on {}", self.verdict(), self.pattern())?;
        if self.host == ANY { Ok(()) } else { write!(f, " from {}", self.host) }
    }
}

/// Returns whether the cluster resource has any ACL. If so, a principal with none may no longer alter it.
pub fn guard_the_cluster(acls: &Acls) -> bool {
    acls.values().flatten().any(|acl| acl.thing == CLUSTER)
}

/// Returns whether an ACL lets the principal write ACLs. With no principal, it asks whether anybody may.
pub fn may_write_acls(acls: &Acls, principal: Option<&str>) -> bool {
    let may = |principal: &str| {
        let own = [principal, EVERYBODY].into_iter().filter_map(|name| acls.get(name)).flatten();
        let verdicts: Vec<_> =
            own.filter(|acl| acl.thing == CLUSTER && acl.covers(Alter)).map(|acl| acl.is_allowed).collect();
        !verdicts.is_empty() && !verdicts.contains(&false)
    };
    principal.map_or_else(|| acls.keys().any(|principal| principal != ANONYMOUS && may(principal)), may)
}

/// The topics that hold records, and the groups and transactional ids that the brokers know.
#[derive(Debug, Default)]
pub struct Usage {
    /// The names are grouped by Kafka's code for the resource type. A type that could not be read is missing.
    pub names: BTreeMap<i8, BTreeSet<String>>,
}
