//! Rules as users write them, and the ACLs that they mean.

use std::collections::BTreeSet;

use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::spec_types;
use brokerkeeper_core::text::joined;
use serde_json::{Value, json};

use super::acl::{
    self, ANY, Acl, CLUSTER, CLUSTER_NAME, GROUP, OPERATIONS, Operation, TOKEN, TOPIC, TRANSACTION, USER,
};
use crate::msk::topic;

const MOST_ACLS: usize = 2000;

spec_types! {
    pub struct RuleSpec {
        /// The operations that are allowed.
        pub allow: Option<Vec<Operation>>,
        /// In place of `allow`. It counts over any rule that allows.
        pub deny: Option<Vec<Operation>>,
        /// A topic's name, or `*`. A rule has this, or one of those below.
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
        /// A delegation token's id, or `*`.
        pub delegation_token: Option<String>,
        /// Every delegation token whose id starts so.
        pub delegation_token_prefix: Option<String>,
        /// A principal on whose behalf tokens are made, or `*`.
        pub user: Option<String>,
        /// Every such principal that starts so.
        pub user_prefix: Option<String>,
        /// `true` for the cluster itself.
        pub cluster: Option<bool>,
        /// One client's IP address; by default any.
        pub host: Option<String>,
    }
}

/// Turns ACLs back into rules, for `import`. Returns `None` if no rule can express one of them.
pub fn as_rules(acls: &BTreeSet<Acl>) -> Option<Vec<Value>> {
    let rule = |alike: &[&Acl]| {
        let (first, operations) =
            (alike.first()?, alike.iter().map(|acl| acl.operation_name()).collect::<Option<Vec<_>>>()?);
        let field = format!("{}{}", acl::name_of(first.thing)?, if first.is_prefix { "Prefix" } else { "" });
        let mut rule = json!({first.verdict(): operations, field: if first.thing == CLUSTER { json!(true) } else { json!(first.name) }});
        if first.host != ANY {
            rule["host"] = first.host.as_str().into();
        }
        Some(rule)
    };
    let is_alike = |one: &&Acl, other: &&Acl| {
        one.pattern() == other.pattern() && (&one.host, one.is_allowed) == (&other.host, other.is_allowed)
    };
    Vec::from_iter(acls).chunk_by(is_alike).map(rule).collect()
}

pub(super) fn read(document: &mut Document, rules: &[RuleSpec], is_for_iam: bool, is_verbatim: bool) -> BTreeSet<Acl> {
    let mut acls = BTreeSet::new();
    for (index, rule) in rules.iter().enumerate() {
        match read_rule(rule, is_for_iam, is_verbatim && !is_for_iam) {
            Ok(of_rule) => acls.extend(of_rule),
            Err((field, message, help)) => document.problem(&format!("spec.acl[{index}]{field}"), message, help),
        }
    }
    if acls.len() > MOST_ACLS {
        document.problem("spec.acl", format!("makes more than the limit of {MOST_ACLS} ACLs"), "Use prefixes.");
    }
    acls
}

/// A mistake has the field within the rule, the message and the help.
type Mistake = (String, String, String);

fn read_rule(rule: &RuleSpec, is_for_iam: bool, is_verbatim: bool) -> Result<Vec<Acl>, Mistake> {
    let RuleSpec {
        allow,
        deny,
        topic,
        topic_prefix,
        group,
        group_prefix,
        transactional_id,
        transactional_id_prefix,
        delegation_token,
        delegation_token_prefix,
        user,
        user_prefix,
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
        (".delegationToken", TOKEN, delegation_token),
        (".delegationTokenPrefix", TOKEN, delegation_token_prefix),
        (".user", USER, user),
        (".userPrefix", USER, user_prefix),
        (".cluster", CLUSTER, &cluster),
    ];
    let named: Vec<_> =
        things.into_iter().filter_map(|(field, thing, name)| Some((field, thing, name.as_ref()?))).collect();
    let [(field, thing, name)] = named[..] else {
        return mistake(
            "",
            "must be about one thing",
            "Write one of topic, group, transactionalID, delegationToken, user, their prefixes, and cluster.",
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
    let host = host.clone().unwrap_or_else(|| ANY.to_owned());
    let acl = |operation: &Operation| Acl {
        thing,
        name: name.clone(),
        is_prefix,
        host: host.clone(),
        is_allowed: allow.is_some(),
        operation: *operation as i8,
    };
    if is_verbatim && !name.is_empty() {
        return Ok(operations.iter().map(acl).collect());
    } else if name.contains(ANY) && (is_prefix || name != ANY) {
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
    let of_thing = OPERATIONS.iter().filter(|(of, _, action)| *of == thing && (action.is_some() || !is_for_iam));
    let mut possible: Vec<_> = of_thing.map(|(_, operation, _)| *operation).collect();
    if possible.is_empty() {
        return mistake(field, "has no action in IAM", "Remove the rule.");
    }
    possible.push(Operation::All);
    if !operations.iter().all(|operation| possible.contains(operation)) {
        let names = joined(possible.iter().filter_map(|operation| json!(operation).as_str().map(str::to_owned)));
        return mistake(
            verdict,
            "has an operation that means nothing for this thing",
            &format!("Choose from {names}."),
        );
    }
    if host != ANY && (is_for_iam || host.parse::<std::net::IpAddr>().is_err()) {
        return mistake(
            ".host",
            "is not an address that can be checked",
            "Kafka takes one IP address, and no name or range. IAM takes none.",
        );
    }
    Ok(operations.iter().map(acl).collect())
}
