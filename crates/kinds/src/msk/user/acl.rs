//! Rules as users write them, and ACLs as Kafka has them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::spec_types;
use brokerkeeper_core::text::joined;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::msk::topic;

/// Kafka's codes.
pub const TOPIC: i8 = 2;
pub const GROUP: i8 = 3;
pub const CLUSTER: i8 = 4;
pub const TRANSACTION: i8 = 5;
const THINGS: [(i8, &str); 4] =
    [(TOPIC, "topic"), (GROUP, "group"), (CLUSTER, "cluster"), (TRANSACTION, "transactionalID")];
const CLUSTER_NAME: &str = "kafka-cluster";
pub const ANY: &str = "*";
const MOST_ACLS: usize = 2000;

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
    DescribeConfigs = 10,
    AlterConfigs,
    IdempotentWrite,
}
use Operation::*;

/// What can be done to each thing, and the IAM action that means the same.
#[rustfmt::skip]
pub const OPERATIONS: &[(i8, Operation, &str)] = &[
    (TOPIC, Read, "ReadData"),
    (TOPIC, Write, "WriteData"),
    (TOPIC, Create, "CreateTopic"),
    (TOPIC, Delete, "DeleteTopic"),
    (TOPIC, Alter, "AlterTopic"),
    (TOPIC, Describe, "DescribeTopic"),
    (TOPIC, DescribeConfigs, "DescribeTopicDynamicConfiguration"),
    (TOPIC, AlterConfigs, "AlterTopicDynamicConfiguration"),
    (GROUP, Read, "AlterGroup"),
    (GROUP, Delete, "DeleteGroup"),
    (GROUP, Describe, "DescribeGroup"),
    (TRANSACTION, Write, "AlterTransactionalId"),
    (TRANSACTION, Describe, "DescribeTransactionalId"),
    (CLUSTER, Create, "CreateTopic"),
    (CLUSTER, Alter, "AlterCluster"),
    (CLUSTER, Describe, "DescribeCluster"),
    (CLUSTER, DescribeConfigs, "DescribeClusterDynamicConfiguration"),
    (CLUSTER, AlterConfigs, "AlterClusterDynamicConfiguration"),
    (CLUSTER, IdempotentWrite, "WriteDataIdempotently"),
];

spec_types! {
    pub struct RuleSpec {
        /// The operations that are allowed.
        pub allow: Option<Vec<Operation>>,
        /// In place of `allow`. It counts over any rule that allows.
        pub deny: Option<Vec<Operation>>,
        /// A topic's name, or `*`. A rule has this, or one of the six below.
        pub topic: Option<String>,
        /// Every topic whose name starts so.
        pub topic_prefix: Option<String>,
        /// A consumer group's name, or `*`.
        pub group: Option<String>,
        /// Every group whose name starts so.
        pub group_prefix: Option<String>,
        /// A transactional id, or `*`.
        #[serde(rename = "transactionalID")]
        pub transactional_id: Option<String>,
        /// Every transactional id that starts so.
        #[serde(rename = "transactionalIDPrefix")]
        pub transactional_id_prefix: Option<String>,
        /// `true` for the cluster itself.
        pub cluster: Option<bool>,
        /// One client's IP address; by default any.
        pub host: Option<String>,
    }
}

/// The codes are Kafka's, so that one which no rule can say is still shown and removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl {
    pub thing: i8,
    pub name: String,
    pub is_prefix: bool,
    pub host: String,
    pub is_allowed: bool,
    pub operation: i8,
}

/// By principal.
pub type Acls = BTreeMap<String, BTreeSet<Acl>>;

impl Acl {
    fn thing_name(&self) -> Option<&'static str> {
        THINGS.iter().find(|(code, _)| *code == self.thing).map(|(_, name)| *name)
    }

    fn operation_name(&self) -> Option<Value> {
        let known = OPERATIONS.iter().filter(|(thing, ..)| *thing == self.thing).map(|(_, operation, _)| *operation);
        known.chain([All]).find(|operation| *operation as i8 == self.operation).map(|operation| json!(operation))
    }

    fn verdict(&self) -> &'static str {
        if self.is_allowed { "allow" } else { "deny" }
    }

    pub fn covers(&self, operation: Operation) -> bool {
        [All as i8, operation as i8].contains(&self.operation)
    }

    /// Whether it is about each thing that the other is about.
    pub fn spans(&self, other: &Self) -> bool {
        let spans_name = match self.is_prefix {
            true => other.name.starts_with(&self.name),
            false => self.name == ANY || (self.name == other.name && !other.is_prefix),
        };
        self.thing == other.thing && spans_name
    }

    fn is_about_the_same_as(&self, other: &Self) -> bool {
        (self.thing, &self.name, self.is_prefix) == (other.thing, &other.name, other.is_prefix)
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operation = self.operation_name().and_then(|name| name.as_str().map(str::to_owned));
        let operation = operation.unwrap_or_else(|| format!("operation {}", self.operation));
        let thing = self.thing_name().map_or_else(|| format!("resource of type {}", self.thing), str::to_owned);
        write!(f, "{} {operation} on {thing}{}", self.verdict(), if self.is_prefix { " prefix" } else { "" })?;
        if self.thing != CLUSTER {
            write!(f, " {}", self.name)?;
        }
        if self.host == ANY { Ok(()) } else { write!(f, " from {}", self.host) }
    }
}

/// For `import`. `None` if no rule can say one of them.
pub fn as_rules(acls: &BTreeSet<Acl>) -> Option<Vec<Value>> {
    let rule = |alike: &[&Acl]| {
        let (first, operations) =
            (alike.first()?, alike.iter().map(|acl| acl.operation_name()).collect::<Option<Vec<_>>>()?);
        let field = format!("{}{}", first.thing_name()?, if first.is_prefix { "Prefix" } else { "" });
        let mut rule = json!({first.verdict(): operations, field: if first.thing == CLUSTER { json!(true) } else { json!(first.name) }});
        if first.host != ANY {
            rule["host"] = first.host.as_str().into();
        }
        Some(rule)
    };
    let is_alike = |one: &&Acl, other: &&Acl| {
        one.is_about_the_same_as(other) && (&one.host, one.is_allowed) == (&other.host, other.is_allowed)
    };
    Vec::from_iter(acls).chunk_by(is_alike).map(rule).collect()
}

/// With any ACL on the cluster itself, those who have none may no longer alter it.
pub fn guard_the_cluster(acls: &Acls) -> bool {
    acls.values().flatten().any(|acl| acl.thing == CLUSTER)
}

/// By an ACL. With no principal, whether anybody may.
pub fn may_write_acls(acls: &Acls, principal: Option<&str>) -> bool {
    let may = |principal: &str| {
        let own = [principal, "User:*"].into_iter().filter_map(|name| acls.get(name)).flatten();
        let verdicts: Vec<_> =
            own.filter(|acl| acl.thing == CLUSTER && acl.covers(Alter)).map(|acl| acl.is_allowed).collect();
        !verdicts.is_empty() && !verdicts.contains(&false)
    };
    principal.map_or_else(|| acls.keys().any(|principal| principal != "User:ANONYMOUS" && may(principal)), may)
}

pub(super) fn read(document: &mut Document, rules: &[RuleSpec], is_for_iam: bool) -> BTreeSet<Acl> {
    let mut acls = BTreeSet::new();
    for (index, rule) in rules.iter().enumerate() {
        match read_rule(rule, is_for_iam) {
            Ok(of_rule) => acls.extend(of_rule),
            Err((field, message, help)) => document.problem(&format!("spec.acl[{index}]{field}"), message, help),
        }
    }
    if acls.len() > MOST_ACLS {
        document.problem("spec.acl", format!("makes more than the limit of {MOST_ACLS} ACLs"), "Use prefixes.");
    }
    acls
}

/// The field within the rule, the message and the help.
type Mistake = (String, String, String);

fn read_rule(rule: &RuleSpec, is_for_iam: bool) -> Result<Vec<Acl>, Mistake> {
    let RuleSpec {
        allow,
        deny,
        topic,
        topic_prefix,
        group,
        group_prefix,
        transactional_id,
        transactional_id_prefix,
        cluster,
        host,
    } = rule;
    let mistake = |field: &str, message: &str, help: &str| Err((field.to_owned(), message.to_owned(), help.to_owned()));
    let cluster = cluster.filter(|is_meant| *is_meant).map(|_| CLUSTER_NAME.to_owned());
    let things = [
        (".topic", TOPIC, topic),
        (".topicPrefix", TOPIC, topic_prefix),
        (".group", GROUP, group),
        (".groupPrefix", GROUP, group_prefix),
        (".transactionalID", TRANSACTION, transactional_id),
        (".transactionalIDPrefix", TRANSACTION, transactional_id_prefix),
        (".cluster", CLUSTER, &cluster),
    ];
    let named: Vec<_> =
        things.into_iter().filter_map(|(field, thing, name)| Some((field, thing, name.as_ref()?))).collect();
    let [(field, thing, name)] = named[..] else {
        return mistake(
            "",
            "must be about one thing",
            "Write one of topic, group, transactionalID, their prefixes, and cluster.",
        );
    };
    let (verdict, operations) = match (allow, deny) {
        (Some(operations), None) if !operations.is_empty() => (".allow", operations),
        (None, Some(operations)) if !operations.is_empty() => (".deny", operations),
        _ => {
            return mistake(
                "",
                "needs either allow or deny, with an operation",
                "Write it like this: allow: [read, describe]",
            );
        }
    };
    let is_prefix = field.ends_with("Prefix");
    if name.contains(ANY) && (is_prefix || name != ANY) {
        return mistake(
            field,
            "has a *, which Kafka would take literally",
            "Write * alone for all, or a prefix without it in the field that ends in Prefix.",
        );
    } else if !(1..=1024).contains(&name.len())
        || name.contains(char::is_control)
        || (thing == TOPIC && name != ANY && !topic::is_name(&format!("{name:_<3}")))
    {
        return mistake(
            field,
            "is not a name that Kafka takes",
            "A topic's has letters, digits and . _ -, and no name is empty.",
        );
    }
    let possible: Vec<_> =
        OPERATIONS.iter().filter(|(of, ..)| *of == thing).map(|(_, operation, _)| *operation).chain([All]).collect();
    if !operations.iter().all(|operation| possible.contains(operation)) {
        let names = joined(possible.iter().filter_map(|operation| json!(operation).as_str().map(str::to_owned)));
        return mistake(
            verdict,
            "has an operation that means nothing for this thing",
            &format!("Choose from {names}."),
        );
    }
    let host = host.clone().unwrap_or_else(|| ANY.to_owned());
    if host != ANY && (is_for_iam || host.parse::<std::net::IpAddr>().is_err()) {
        return mistake(
            ".host",
            "is not an address that can be checked",
            "Kafka takes one IP address, and no name or range. IAM takes none.",
        );
    }
    let acl = |operation: &Operation| Acl {
        thing,
        name: name.clone(),
        is_prefix,
        host: host.clone(),
        is_allowed: allow.is_some(),
        operation: *operation as i8,
    };
    Ok(operations.iter().map(acl).collect())
}
