//! Reads and writes client quotas.

use std::collections::BTreeMap;

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::text::joined;
use brokerkeeper_kinds::msk::quota::{Call, ClientQuotas};
use brokerkeeper_kinds::msk::user::acl::EVERYBODY;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};

use crate::admin::Admin;
use crate::error::check;
use crate::write::{Permit, withdrawn_unless};

const USER: &str = "user";
/// A KRaft controller accepts at most 10,000 records from one request, and a user has up to four.
const WRITTEN_AT_ONCE: usize = 2000;

/// A user with no name is Kafka's default one.
fn principal_of(user: Option<&str>) -> String {
    user.map_or(EVERYBODY.to_owned(), |name| format!("User:{name}"))
}

impl Admin {
    pub async fn quotas(&mut self) -> Result<ClientQuotas, CallError> {
        let reply = self.controller().await?.call(DescribeClientQuotasRequest::default()).await?;
        check(
            "to list the quotas, which needs DescribeConfigs on the cluster",
            reply.error_code,
            reply.error_message.as_ref(),
        )?;
        let mut all = ClientQuotas::default();
        for entry in reply.entries.into_iter().flatten() {
            let parts: Vec<_> =
                entry.entity.iter().map(|part| (&*part.entity_type, part.entity_name.as_deref())).collect();
            match parts[..] {
                [(USER, name)] if name != Some("*") => {
                    let quotas = entry.values.iter().map(|one| (one.key.to_string(), one.value));
                    all.users.insert(principal_of(name), quotas.collect());
                }
                _ => all
                    .others
                    .push(joined(parts.iter().map(|(kind, name)| format!("{kind} {}", name.unwrap_or("(default)"))))),
            }
        }
        Ok(all)
    }

    /// Returns the errors by principal, since Kafka accepts or rejects each separately.
    pub async fn alter_quotas(
        &mut self,
        calls: &[&Call],
        permit: Permit<'_>,
    ) -> Result<BTreeMap<String, CallError>, CallError> {
        let entry = |(principal, call): (&String, &Call)| {
            let name =
                principal.strip_prefix("User:").filter(|_| principal != EVERYBODY).map(|name| name.to_owned().into());
            let change = |(key, value): (&String, &Option<f64>)| {
                OpData::default()
                    .with_key(key.clone().into())
                    .with_value(value.unwrap_or(0.0))
                    .with_remove(value.is_none())
            };
            EntryData::default()
                .with_entity(vec![EntityData::default().with_entity_type(USER.into()).with_entity_name(name)])
                .with_ops(call.values.iter().map(change).collect())
        };
        let entries: Vec<_> =
            calls.iter().flat_map(|call| call.principals.iter().map(|name| (name, *call))).map(entry).collect();
        let mut rejections = BTreeMap::new();
        for some in entries.chunks(WRITTEN_AT_ONCE) {
            let connection = self.controller().await?;
            withdrawn_unless(permit())?;
            for result in
                connection.call(AlterClientQuotasRequest::default().with_entries(some.to_vec())).await?.entries
            {
                let principal = principal_of(result.entity.first().and_then(|user| user.entity_name.as_deref()));
                let what = "a quota, which needs AlterConfigs on the cluster";
                rejections.extend(
                    check(what, result.error_code, result.error_message.as_ref()).err().map(|error| (principal, error)),
                );
            }
        }
        Ok(rejections)
    }
}
