//! What goes into the key of a cluster's step.

use brokerkeeper_core::plan::{Change, Key};
use serde_json::json;

use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::observation::Observation;
use crate::msk::cluster::model::settings::Settings;

/// Returns the changes that a step's key hashes. A configuration counts by its properties, since its ARN and
/// revision number may not be known yet, and the number says nothing of what will be stored under it.
pub fn content(before: &Settings, after: &Settings, seen: &Observation) -> Vec<Change> {
    let rest = Settings { configuration: before.configuration.clone(), ..after.clone() };
    let mut changes: Vec<_> = fields::changes("", before, &rest).map(|(_, change)| change).collect();
    if let Some(next) = after.configuration.as_ref().filter(|_| before.configuration != after.configuration) {
        let from = before.configuration.as_ref().map(|running| json!([running.name, running.number]));
        let properties = seen.properties(next).map_or_else(|| json!(next.number), |found| json!(found.values()));
        changes.push(Change::new(fields::CONFIGURATION, from, json!([next.name, properties])));
    }
    changes
}

/// Returns a key for each value that is set, for [`Spread::values`](brokerkeeper_core::plan::Spread::values).
pub fn values(content: &[Change]) -> Vec<Key> {
    content.iter().map(|change| Key::of((&change.field, &change.to))).collect()
}
