//! Connectors, through the binary.

mod edits;
mod failures;
mod neighbours;
mod others;

use crate::harness::*;

fn beside_orders(connector: Manifest) -> [Manifest; 2] {
    [with_logins(), connector]
}

/// Takes each call of a connector once, for the test of the IAM policies.
pub fn tour(aws: &Aws, cluster: &Manifest) {
    let (first, sync) = (connector("tour").with("tags.a", "1"), |one: Manifest| aws.sync(&[cluster.clone(), one]));
    aws.upload(PLUGIN, "no archive");
    sync(first.clone()).exits(1);
    aws.upload(PLUGIN, "PK one");
    sync(first).succeeds();
    aws.break_connectors("batch.size", "0", "It is too small.");
    sync(connector("tour").configured("batch.size", "0")).exits(1);
    sync(connector("tour").with("state", "paused")).succeeds();
    sync(connector("tour").annotated(RESTART_CONNECTOR, "1")).succeeds();
    aws.run("delete --yes --only tour", &[cluster.clone(), connector("tour")]).succeeds();
}
