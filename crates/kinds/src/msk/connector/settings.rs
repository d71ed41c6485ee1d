//! A connector's settings, in a form that the manifest and AWS have in common.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::plan::{Change, Item};
use serde_json::{Value, json};

pub use super::spec::LogsSpec as Logs;
use crate::msk::cluster::ClientLogin;
use crate::msk::names::list_value;
use crate::msk::network::Placement;

pub const LOGINS: [(&str, ClientLogin); 3] =
    [("IAM", ClientLogin::Iam), ("TLS", ClientLogin::Tls), ("PLAINTEXT", ClientLogin::Plaintext)];

/// Each field of a manifest has its value here, which is null if it has none.
pub type Fields = Vec<(&'static str, Value)>;

pub fn changes(from: Fields, to: Fields) -> Vec<Change> {
    let pairs = from.into_iter().zip(to).filter(|(from, to)| from != to);
    pairs.map(|((field, from), (_, to))| Change::new(field, from, to)).collect()
}

/// The settings that no call can change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fixed {
    pub description: Option<String>,
    pub version: String,
    pub role: String,
    pub login: ClientLogin,
    pub placement: Placement,
    pub is_dual_stack: bool,
    pub logs: Logs,
}

impl Fixed {
    pub fn fields(&self) -> Fields {
        let Self { description, version, role, login, placement, is_dual_stack, logs } = self;
        let Logs { log_group, delivery_stream, bucket, prefix } = logs;
        vec![
            ("spec.description", json!(description)),
            ("spec.connectVersion", json!(version)),
            ("spec.roleARN", json!(role)),
            ("spec.login", json!(LOGINS.iter().find(|(_, one)| one == login).map(|(name, _)| name))),
            ("spec.subnetIDs", list_value(&placement.subnets)),
            ("spec.securityGroupIDs", list_value(&placement.groups)),
            ("spec.networkType", json!(is_dual_stack.then_some("DUAL"))),
            ("spec.logs.logGroup", json!(log_group)),
            ("spec.logs.deliveryStream", json!(delivery_stream)),
            ("spec.logs.bucket", json!(bucket)),
            ("spec.logs.prefix", json!(prefix)),
        ]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capacity {
    pub mcu: u32,
    /// With autoscaling, this is the least number of workers.
    pub workers: u32,
    pub autoscaling: Option<Autoscaling>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Autoscaling {
    pub most_workers: u32,
    pub scale_in: u32,
    pub scale_out: u32,
    pub most_tasks: Option<u32>,
}

impl Autoscaling {
    pub const SCALE_IN: u32 = 20;
    pub const SCALE_OUT: u32 = 80;
}

impl Capacity {
    pub fn fields(self) -> Fields {
        let Self { mcu, workers, autoscaling: auto } = self;
        vec![
            ("spec.capacity.mcu", json!(mcu)),
            ("spec.capacity.workers", json!(auto.is_none().then_some(workers))),
            ("spec.capacity.minWorkers", json!(auto.map(|_| workers))),
            ("spec.capacity.maxWorkers", json!(auto.map(|auto| auto.most_workers))),
            ("spec.capacity.scaleInCPU", json!(auto.map(|auto| auto.scale_in))),
            ("spec.capacity.scaleOutCPU", json!(auto.map(|auto| auto.scale_out))),
            ("spec.capacity.maxTasks", json!(auto.and_then(|auto| auto.most_tasks))),
        ]
    }

    /// Returns what is billed while autoscaling is at its minimum.
    pub fn billed(self) -> [(Item, i64); 1] {
        [(Item::ConnectUnit, i64::from(self.mcu) * i64::from(self.workers))]
    }

    pub fn most_mcus(self) -> u32 {
        self.mcu.saturating_mul(self.most_workers())
    }

    pub fn most_workers(self) -> u32 {
        self.autoscaling.map_or(self.workers, |auto| auto.most_workers)
    }

    /// Takes over AWS's limit on tasks where the manifest has none, since AWS may fill that in by itself.
    pub fn over(self, current: Self) -> Self {
        let kept = current.autoscaling.and_then(|auto| auto.most_tasks);
        let filled = |auto: Autoscaling| Autoscaling {
            most_tasks: auto.most_tasks.or(kept.filter(|tasks| *tasks >= auto.most_workers)),
            ..auto
        };
        Self { autoscaling: self.autoscaling.map(filled), ..self }
    }
}

/// Returns whether a bootstrap string leads to the cluster that has these endpoints.
///
/// A connector knows only that string, and MSK gives out other brokers each time. So the hosts of a provisioned cluster
/// are compared without their first label, which names the broker.
pub fn leads_to(bootstrap: &str, endpoints: &BTreeMap<String, String>) -> bool {
    fn cluster_of(address: &str) -> &str {
        let address = address.trim();
        let is_of_a_broker = address.starts_with('b') && address.contains(".kafka.");
        let domain = address.split_once('.').and_then(|(_, rest)| rest.split(':').next());
        domain.filter(|_| is_of_a_broker).unwrap_or(address)
    }
    let known: BTreeSet<_> = endpoints.values().flat_map(|hosts| hosts.split(',')).map(cluster_of).collect();
    bootstrap.split(',').any(|address| known.contains(cluster_of(address)))
}
