//! Histories in which manifests come, go and move, and several processes each know another version of them.
//!
//! `files` plays overlapping runs of `sync --prune`, or one `run --prune` whose source goes quiet. `operator` plays
//! custom resources on `api_server`. Each judges the creates and deletes that `account` shows it.

pub mod account;
mod api_server;
mod files;
mod operator;

use std::sync::Arc;

use fastrand::Rng;

use super::script::Outcome;
use crate::harness::{Manifest, Value, json, orders, serverless, telemetry};
use account::Account;

const NAMES: [&str; 3] = ["orders", "events", "telemetry"];
const NAMESPACES: [&str; 2] = ["shop", "fleet"];
/// The first is the default.
const REGIONS: [&str; 2] = ["us-east-1", "eu-west-1"];
const OWNERS: [&str; 2] = ["platform", "default"];

fn manifest(name: &str) -> Manifest {
    match name {
        "orders" => orders(),
        "events" => serverless(name),
        _ => telemetry().with("ec2.elasticIP", false).with("acl", Value::Null).with("users", json!([{"name": "one"}])),
    }
}

fn other(current: &str, [first, second]: [&'static str; 2]) -> &'static str {
    if current == first { second } else { first }
}

pub async fn play(mut rng: Rng, is_traced: bool) -> Outcome {
    let account = Arc::new(Account::new(rng.fork(), is_traced));
    let verdict = match rng.u8(..3) {
        0 => files::overlapping_syncs(&account, rng).await,
        1 => files::one_daemon(&account, rng).await,
        _ => tokio::task::LocalSet::new().run_until(operator::play(&account, rng)).await,
    };
    account.outcome(verdict)
}
