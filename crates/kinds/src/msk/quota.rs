//! Kafka's client quotas, as users and teams declare them. Each counts on every broker separately.

use std::collections::BTreeMap;

use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::plan::{Action, DeleteTarget};
use brokerkeeper_core::spec_types;
use serde_json::Value;

use super::broker_access::BrokerAccess;

/// Each row has a field of a manifest, and Kafka's key for it.
const KEYS: [(&str, &str); 4] = [
    ("producerByteRate", "producer_byte_rate"),
    ("consumerByteRate", "consumer_byte_rate"),
    ("requestPercentage", "request_percentage"),
    ("controllerMutationRate", "controller_mutation_rate"),
];

spec_types! {
    pub struct QuotasSpec {
        /// Bytes a second that each broker takes from it.
        #[schemars(range(min = 1, max = 9_007_199_254_740_991_i64))]
        pub producer_byte_rate: Option<i64>,
        /// Bytes a second that each broker sends to it.
        #[schemars(range(min = 1, max = 9_007_199_254_740_991_i64))]
        pub consumer_byte_rate: Option<i64>,
        /// Its share of each broker's threads, where 100 is one thread.
        pub request_percentage: Option<f64>,
        /// Partitions that it may create or delete in a second.
        pub controller_mutation_rate: Option<f64>,
    }
}

/// Maps Kafka's keys to their values.
pub type Quotas = BTreeMap<String, f64>;

/// A cluster's quotas, as one read found them.
#[derive(Debug, Default)]
pub struct ClientQuotas {
    /// Each principal has its quotas here. `User:*` stands for Kafka's default user.
    pub users: BTreeMap<String, Quotas>,
    /// These entities are a client id, an address, or a user with a client id. No manifest changes them.
    pub others: Vec<String>,
}

pub fn read(document: &mut Document, path: &str, spec: Option<QuotasSpec>) -> Quotas {
    let fields = serde_json::json!(spec);
    let values = KEYS.into_iter().filter_map(|(field, key)| Some((key.to_owned(), fields[field].as_f64()?)));
    let (quotas, wrong): (Quotas, Quotas) = values.partition(|(_, value)| *value > 0.0);
    for key in wrong.keys() {
        document.problem(&format!("{path}.{}", field_of(key)), "must be above 0", "Remove it to have no quota.");
    }
    quotas
}

pub fn field_of(key: &str) -> &str {
    KEYS.iter().find(|(_, known)| *known == key).map_or(key, |(field, _)| field)
}

/// Converts a value to JSON. A whole number gets no decimal point.
pub fn to_json(value: f64) -> Value {
    if value == (value as i64) as f64 { (value as i64).into() } else { value.into() }
}

pub fn as_spec(quotas: &Quotas) -> Value {
    Value::Object(quotas.iter().map(|(key, value)| (field_of(key).to_owned(), to_json(*value))).collect())
}

#[derive(Clone, Debug)]
pub struct Call {
    pub access: BrokerAccess,
    pub principals: Vec<String>,
    /// `None` removes the quota.
    pub values: BTreeMap<String, Option<f64>>,
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        None
    }

    fn is_batched(&self) -> bool {
        true
    }
}
