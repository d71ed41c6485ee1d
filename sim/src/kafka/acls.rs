//! The model's ACLs. They decide only who may describe and alter the cluster; it has no records to guard.

use kafka_protocol::messages::*;

use super::Kafka;
use super::answers::{Allowed, code, text};

const ANY: i8 = 1;
const CLUSTER: i8 = 4;
const ALLOW: i8 = 3;
const ALL: i8 = 2;
pub const ALTER: i8 = 7;
pub const DESCRIBE: i8 = 8;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl {
    /// The resource's type, its pattern's type, the operation and the permission.
    codes: [i8; 4],
    /// The resource's name, the principal and the host.
    texts: [String; 3],
}

impl Acl {
    fn matches(&self, codes: [i8; 4], texts: [Option<&str>; 3]) -> bool {
        self.codes.iter().zip(codes).all(|(own, asked)| asked == ANY || asked == *own)
            && self.texts.iter().zip(texts).all(|(own, asked)| asked.is_none_or(|asked| asked == own))
    }
}

impl Kafka {
    pub(super) fn authorizes(&self, principal: &str, operation: i8, requires_acls: bool) -> bool {
        let of_cluster = || self.acls.iter().filter(|acl| acl.codes[0] == CLUSTER);
        let has = |is_allowed: bool, operations: &[i8]| {
            let mut own = of_cluster().filter(|acl| [principal, "User:*"].contains(&acl.texts[1].as_str()));
            own.any(|acl| (acl.codes[3] == ALLOW) == is_allowed && operations.contains(&acl.codes[2]))
        };
        match of_cluster().next() {
            None => !requires_acls,
            Some(_) => !has(false, &[ALL, operation]) && has(true, &[ALL, operation, ALTER]),
        }
    }

    pub(super) fn describe_acls(&self, asked: &DescribeAclsRequest, allowed: Allowed) -> DescribeAclsResponse {
        use describe_acls_response::*;
        let codes = [asked.resource_type_filter, asked.pattern_type_filter, asked.operation, asked.permission_type];
        let texts = [&asked.resource_name_filter, &asked.principal_filter, &asked.host_filter].map(Option::as_deref);
        let resource = |Acl { codes: [kind, pattern, operation, permission], texts: [name, principal, host] }: &Acl| {
            let entry = AclDescription::default().with_principal(text(principal)).with_host(text(host));
            let resource = DescribeAclsResource::default()
                .with_resource_type(*kind)
                .with_resource_name(text(name))
                .with_pattern_type(*pattern);
            resource.with_acls(vec![entry.with_operation(*operation).with_permission_type(*permission)])
        };
        let found = self.acls.iter().filter(|acl| allowed.is_ok() && acl.matches(codes, texts));
        DescribeAclsResponse::default().with_error_code(code(allowed)).with_resources(found.map(resource).collect())
    }

    pub(super) fn create_acls(&mut self, asked: &CreateAclsRequest, allowed: Allowed) -> CreateAclsResponse {
        self.acls.extend(asked.creations.iter().filter(|_| allowed.is_ok()).map(|one| Acl {
            codes: [one.resource_type, one.resource_pattern_type, one.operation, one.permission_type],
            texts: [&one.resource_name, &one.principal, &one.host].map(ToString::to_string),
        }));
        let result = create_acls_response::AclCreationResult::default().with_error_code(code(allowed));
        CreateAclsResponse::default().with_results(vec![result; asked.creations.len()])
    }

    pub(super) fn delete_acls(&mut self, asked: &DeleteAclsRequest, allowed: Allowed) -> DeleteAclsResponse {
        for one in asked.filters.iter().filter(|_| allowed.is_ok()) {
            let codes = [one.resource_type_filter, one.pattern_type_filter, one.operation, one.permission_type];
            self.acls.retain(|acl| {
                !acl.matches(
                    codes,
                    [&one.resource_name_filter, &one.principal_filter, &one.host_filter].map(Option::as_deref),
                )
            });
        }
        let result = delete_acls_response::DeleteAclsFilterResult::default().with_error_code(code(allowed));
        DeleteAclsResponse::default().with_filter_results(vec![result; asked.filters.len()])
    }
}
