//! Reads and writes ACLs.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_kinds::msk::user::acl::{self, Acl, Acls, PLACEHOLDER, Pattern, TOPIC};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};

use crate::admin::Admin;
use crate::error::check;
use crate::write::{Permit, withdrawn_unless};

/// These are the Kafka protocol's codes for filters, permission types and pattern types.
const ANY: i8 = 1;
const DENY: i8 = 2;
const ALLOW: i8 = 3;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;

/// A KRaft controller accepts at most 10,000 records from one request.
const WRITTEN_AT_ONCE: usize = 5000;

/// An ACL, with its principal.
pub type Grant = (String, Acl);
/// The errors of the ACLs that Kafka rejected. It accepts or rejects each ACL of a request separately.
pub type Rejections = BTreeMap<Grant, CallError>;

fn pattern(acl: &Acl) -> i8 {
    if acl.is_prefix { PREFIXED } else { LITERAL }
}

fn permission(acl: &Acl) -> i8 {
    if acl.is_allowed { ALLOW } else { DENY }
}

impl Admin {
    pub async fn acls(&mut self) -> Result<Acls, CallError> {
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(ANY)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(ANY)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        let (reply, mut acls) = (self.controller().await?.call(request).await?, Acls::new());
        check("to list the ACLs, which needs Describe on the cluster", reply.error_code, reply.error_message.as_ref())?;
        for (resource, entry) in
            reply.resources.iter().flat_map(|resource| resource.acls.iter().map(move |entry| (resource, entry)))
        {
            acls.entry(entry.principal.to_string()).or_default().insert(Acl {
                thing: resource.resource_type,
                name: resource.resource_name.to_string(),
                is_prefix: resource.pattern_type == PREFIXED,
                host: entry.host.to_string(),
                is_allowed: entry.permission_type == ALLOW,
                operation: entry.operation,
            });
        }
        Ok(acls)
    }

    pub async fn grant(&mut self, acls: &BTreeSet<Grant>, permit: Permit<'_>) -> Result<Rejections, CallError> {
        let creation = |(principal, acl): &&Grant| {
            AclCreation::default()
                .with_resource_type(acl.thing)
                .with_resource_name(acl.name.clone().into())
                .with_resource_pattern_type(pattern(acl))
                .with_principal(principal.clone().into())
                .with_host(acl.host.clone().into())
                .with_operation(acl.operation)
                .with_permission_type(permission(acl))
        };
        let mut rejections = Rejections::new();
        for some in Vec::from_iter(acls).chunks(WRITTEN_AT_ONCE) {
            let connection = self.controller().await?;
            withdrawn_unless(permit())?;
            let reply = connection
                .call(CreateAclsRequest::default().with_creations(some.iter().map(creation).collect()))
                .await?;
            let errors =
                reply.results.iter().map(|one| check("an ACL", one.error_code, one.error_message.as_ref()).err());
            rejections.extend(some.iter().zip(errors).filter_map(|(acl, error)| Some(((*acl).clone(), error?))));
        }
        Ok(rejections)
    }

    /// Deletes ACLs. Each filter sets every field, so that it matches its own ACL and no other.
    pub async fn revoke(&mut self, acls: &BTreeSet<Grant>, permit: Permit<'_>) -> Result<Rejections, CallError> {
        let filter = |(principal, acl): &&Grant| {
            DeleteAclsFilter::default()
                .with_resource_type_filter(acl.thing)
                .with_resource_name_filter(Some(acl.name.clone().into()))
                .with_pattern_type_filter(pattern(acl))
                .with_principal_filter(Some(principal.clone().into()))
                .with_host_filter(Some(acl.host.clone().into()))
                .with_operation(acl.operation)
                .with_permission_type(permission(acl))
        };
        let mut rejections = Rejections::new();
        for some in Vec::from_iter(acls).chunks(WRITTEN_AT_ONCE) {
            let connection = self.controller().await?;
            withdrawn_unless(permit())?;
            let reply =
                connection.call(DeleteAclsRequest::default().with_filters(some.iter().map(filter).collect())).await?;
            let errors = reply
                .filter_results
                .iter()
                .map(|one| check("to remove an ACL", one.error_code, one.error_message.as_ref()).err());
            rejections.extend(some.iter().zip(errors).filter_map(|(acl, error)| Some(((*acl).clone(), error?))));
        }
        Ok(rejections)
    }

    /// Works like [`Self::revoke`], for a cluster where a resource with no ACL is open to everybody. A resource that
    /// would lose its last ACL gets a placeholder first.
    pub async fn revoke_and_keep_closed(
        &mut self,
        acls: &BTreeSet<Grant>,
        permit: Permit<'_>,
    ) -> Result<Rejections, CallError> {
        let closed = self.close_without(acls, permit).await?;
        let rejections = self.revoke(acls, permit).await;
        let is_withdrawn = rejections.as_ref().is_err_and(|error| error.class == ErrorClass::Withdrawn);
        // Another process may have just revoked the ACL that was to keep a resource closed. So check again, and
        // repair that even if the run is stopping.
        if acls.iter().any(|(_, acl)| !closed.contains(&acl.pattern())) && !is_withdrawn {
            self.close_without(acls, &|| true).await?;
        }
        rejections
    }

    /// Adds placeholders where revoking `acls` would leave a pattern open, bar missing topics. Returns those patterns.
    async fn close_without(
        &mut self,
        acls: &BTreeSet<Grant>,
        permit: Permit<'_>,
    ) -> Result<BTreeSet<Pattern>, CallError> {
        let open = acl::left_open(&self.acls().await?, &acls.iter().map(|(principal, acl)| (principal, acl)).collect());
        let is_one_topic =
            |pattern: &&Pattern| pattern.thing == TOPIC && !pattern.is_prefix && pattern.name != acl::ANY;
        let names: BTreeSet<_> = open.iter().filter(is_one_topic).map(|pattern| pattern.name.as_str()).collect();
        let missing = if names.is_empty() { BTreeSet::new() } else { self.missing_topics(names).await? };
        let due = open.iter().filter(|pattern| !is_one_topic(pattern) || !missing.contains(&pattern.name));
        let placeholders = due.map(|pattern| (PLACEHOLDER.to_owned(), Acl::placeholder(pattern.clone()))).collect();
        self.grant(&placeholders, permit).await?.into_values().next().map_or(Ok(open), Err)
    }
}
