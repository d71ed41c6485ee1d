//! Who may do what, as Kafka's authorizer decides it from the ACLs.

use std::collections::BTreeSet;

use serde::Serialize;

use super::acl::{ANY, Acl, EVERYBODY, OPERATIONS, Operation, PLACEHOLDER, Pattern, Rights};

/// This text stands for a name or an address that no ACL has.
const OTHER: &str = "\0";

pub struct Question {
    /// Without a principal, the answer has each one that an ACL for the resource names.
    pub principal: Option<String>,
    /// This is the type and the name. Without them, the answer has each resource that the principal's ACLs name.
    pub resource: Option<(i8, String)>,
    /// Without an address, the answer has each one for which it differs.
    pub host: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Answer {
    /// `User:*` stands for every principal that has no answer of its own.
    pub principal: String,
    /// A prefix or `*` stands for the names under it that have no answer of their own.
    pub resource: String,
    pub host: String,
    pub allowed: Vec<Operation>,
}

pub struct Authorizer<'a> {
    pub rights: &'a Rights,
    /// The cluster's configuration closes whatever has no ACL.
    pub requires_acls: bool,
}

impl Authorizer<'_> {
    fn acls_of(&self, principal: &str) -> impl Iterator<Item = &Acl> {
        BTreeSet::from([principal, EVERYBODY]).into_iter().filter_map(|name| self.rights.acls.get(name)).flatten()
    }

    /// A deny beats any allow. An allow also gives what it implies, and a deny implies nothing.
    fn allowed(&self, principal: &str, host: &str, thing: i8, name: &str) -> Vec<Operation> {
        let applies = |acl: &&Acl| acl.is_about(thing, name) && [ANY, host].contains(&acl.host.as_str());
        let (allows, denies): (Vec<_>, Vec<_>) =
            self.acls_of(principal).filter(applies).partition(|acl| acl.is_allowed);
        let is_open = !self.requires_acls
            && !self.rights.closed.spans(&Pattern { thing, name: name.to_owned(), is_prefix: false });
        let gives = |acl: &&Acl, wanted: Operation| {
            acl.covers(wanted)
                || OPERATIONS.iter().any(|(_, other, _)| acl.covers(*other) && other.implied() == Some(wanted))
        };
        let of_thing = OPERATIONS.iter().filter(|(of, ..)| *of == thing).map(|(_, operation, _)| *operation);
        let given = of_thing.filter(|operation| is_open || allows.iter().any(|acl| gives(acl, *operation)));
        given.filter(|operation| !denies.iter().any(|acl| acl.covers(*operation))).collect()
    }

    pub fn answer(&self, Question { principal, resource, host }: &Question) -> Vec<Answer> {
        let is_named = |acls: &BTreeSet<Acl>| {
            resource.iter().all(|(thing, name)| acls.iter().any(|acl| acl.is_about(*thing, name)))
        };
        let named = self
            .rights
            .acls
            .iter()
            .filter(|(name, acls)| is_named(acls) && ![PLACEHOLDER, EVERYBODY].contains(&name.as_str()));
        let principals: Vec<_> = match principal {
            Some(principal) => vec![principal.as_str()],
            None => named.map(|(name, _)| name.as_str()).chain([EVERYBODY]).collect(),
        };
        let mut answers = Vec::new();
        for principal in principals {
            let patterns: BTreeSet<_> = match resource.clone() {
                Some((thing, name)) => [Pattern { thing, name, is_prefix: false }].into(),
                None => self.acls_of(principal).map(Acl::pattern).collect(),
            };
            for pattern in patterns {
                let stands_for_many = resource.is_none() && (pattern.is_prefix || pattern.name == ANY);
                let name = match (stands_for_many, pattern.is_prefix) {
                    (true, true) => pattern.name.clone() + OTHER,
                    (true, false) => OTHER.to_owned(),
                    (false, _) => pattern.name.clone(),
                };
                let from = |host: &str, shown: &str| Answer {
                    principal: principal.to_owned(),
                    resource: pattern.to_string(),
                    host: shown.to_owned(),
                    allowed: self.allowed(principal, host, pattern.thing, &name),
                };
                let usual = host.as_ref().map_or_else(|| from(OTHER, ANY), |host| from(host, host));
                let hosts =
                    self.acls_of(principal).map(|acl| &acl.host).filter(|named| *named != ANY && host.is_none());
                let others = BTreeSet::from_iter(hosts).into_iter().map(|host| from(host, host));
                let others: Vec<_> = others.filter(|other| other.allowed != usual.allowed).collect();
                answers.extend([usual].into_iter().chain(others));
            }
        }
        answers
    }
}
