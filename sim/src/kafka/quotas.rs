//! The model's client quotas, as KIP-546 describes them. It stores them, and has no traffic to slow.

use std::collections::BTreeMap;

use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::*;

use super::Kafka;
use super::answers::{Allowed, code, text};

/// Each type with its name. No name is the default.
type Entity = BTreeMap<String, Option<String>>;
pub type Quotas = BTreeMap<Entity, BTreeMap<String, f64>>;

fn check(entity: &Entity, op: &alter_client_quotas_request::OpData) -> Allowed {
    let types = Vec::from_iter(entity.keys().map(String::as_str));
    let is_whole = match (&types[..], op.key.as_str()) {
        (["ip"], "connection_creation_rate") => true,
        (["user"] | ["client-id"] | ["client-id", "user"], "producer_byte_rate" | "consumer_byte_rate") => true,
        (["user"] | ["client-id"] | ["client-id", "user"], "request_percentage" | "controller_mutation_rate") => false,
        _ => return Err(ResponseError::InvalidRequest),
    };
    let is_valid = op.remove || (op.value > 0.0 && (!is_whole || op.value.fract() == 0.0));
    is_valid.then_some(()).ok_or(ResponseError::InvalidRequest)
}

impl Kafka {
    pub(super) fn describe_quotas(
        &self,
        asked: &DescribeClientQuotasRequest,
        allowed: Allowed,
    ) -> DescribeClientQuotasResponse {
        use describe_client_quotas_response::*;
        let matches = |entity: &Entity| {
            // The types of match are an exact name, the default, and any.
            let has = |part: &describe_client_quotas_request::ComponentData| {
                entity
                    .get(part.entity_type.as_str())
                    .is_some_and(|name| part.match_type == 2 || name.as_deref() == part._match.as_deref())
            };
            asked.components.iter().all(has) && (!asked.strict || entity.len() == asked.components.len())
        };
        let entry = |(entity, values): (&Entity, &BTreeMap<String, f64>)| {
            let parts = entity.iter().map(|(kind, name)| {
                EntityData::default().with_entity_type(text(kind)).with_entity_name(name.as_deref().map(text))
            });
            let values = values.iter().map(|(key, value)| ValueData::default().with_key(text(key)).with_value(*value));
            EntryData::default().with_entity(parts.collect()).with_values(values.collect())
        };
        let entries =
            allowed.ok().map(|()| self.quotas.iter().filter(|(entity, _)| matches(entity)).map(entry).collect());
        DescribeClientQuotasResponse::default().with_error_code(code(allowed)).with_entries(entries)
    }

    pub(super) fn alter_quotas(
        &mut self,
        asked: AlterClientQuotasRequest,
        allowed: Allowed,
    ) -> AlterClientQuotasResponse {
        use alter_client_quotas_response::*;
        let replies = asked.entries.into_iter().map(|one| {
            let entity: Entity = one
                .entity
                .iter()
                .map(|part| (part.entity_type.to_string(), part.entity_name.as_deref().map(str::to_owned)))
                .collect();
            let result = allowed.and_then(|()| one.ops.iter().try_for_each(|op| check(&entity, op)));
            let values = self.quotas.entry(entity).or_default();
            for op in one.ops.iter().filter(|_| result.is_ok() && !asked.validate_only) {
                if op.remove {
                    values.remove(op.key.as_str())
                } else {
                    values.insert(op.key.to_string(), op.value)
                };
            }
            let parts = one.entity.into_iter().map(|part| {
                EntityData::default().with_entity_type(part.entity_type).with_entity_name(part.entity_name)
            });
            EntryData::default().with_error_code(code(result)).with_entity(parts.collect())
        });
        let reply = AlterClientQuotasResponse::default().with_entries(replies.collect());
        self.quotas.retain(|_, values| !values.is_empty());
        reply
    }
}
