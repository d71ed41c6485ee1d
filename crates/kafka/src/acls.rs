//! Reads and writes ACLs.

use brokerkeeper_core::error::CallError;
use brokerkeeper_kinds::msk::user::AclCall;
use brokerkeeper_kinds::msk::user::acl::{Acl, Acls};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};

use crate::admin::Admin;
use crate::error::check;
use crate::write::{Permit, withdrawn_unless};

/// Kafka's codes.
const ANY: i8 = 1;
const DENY: i8 = 2;
const ALLOW: i8 = 3;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;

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
        let (reply, mut acls) = (self.controller()?.call(request).await?, Acls::new());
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

    /// A filter has every field, so that it matches its own ACL and no other.
    pub async fn write_acls(
        &mut self,
        AclCall { principal, acls, is_removal, .. }: &AclCall,
        permit: Permit<'_>,
    ) -> Result<(), CallError> {
        let connection = self.controller()?;
        withdrawn_unless(permit())?;
        if *is_removal {
            let filter = |acl: &Acl| {
                DeleteAclsFilter::default()
                    .with_resource_type_filter(acl.thing)
                    .with_resource_name_filter(Some(acl.name.clone().into()))
                    .with_pattern_type_filter(pattern(acl))
                    .with_principal_filter(Some(principal.clone().into()))
                    .with_host_filter(Some(acl.host.clone().into()))
                    .with_operation(acl.operation)
                    .with_permission_type(permission(acl))
            };
            let reply =
                connection.call(DeleteAclsRequest::default().with_filters(acls.iter().map(filter).collect())).await?;
            return reply
                .filter_results
                .iter()
                .try_for_each(|one| check("to remove an ACL", one.error_code, one.error_message.as_ref()));
        }
        let creation = |acl: &Acl| {
            AclCreation::default()
                .with_resource_type(acl.thing)
                .with_resource_name(acl.name.clone().into())
                .with_resource_pattern_type(pattern(acl))
                .with_principal(principal.clone().into())
                .with_host(acl.host.clone().into())
                .with_operation(acl.operation)
                .with_permission_type(permission(acl))
        };
        let reply =
            connection.call(CreateAclsRequest::default().with_creations(acls.iter().map(creation).collect())).await?;
        reply.results.iter().try_for_each(|one| check("an ACL", one.error_code, one.error_message.as_ref()))
    }
}
