//! What is inside a cluster: where its partitions are, where they should go, and how they get there.

pub mod calls;
mod layout;
pub mod mover;
pub mod throttle;

pub use layout::{Broker, BrokerId, Layout, Partition, is_canary};

use throttle::Throttles;

/// As AWS lists it.
#[derive(Debug)]
pub struct Topic {
    pub name: String,
    pub replication_factor: u32,
    pub is_in_sync: bool,
    /// `None` where it was not read.
    pub min_in_sync: Option<u32>,
}

/// What the brokers themselves say.
#[derive(Debug, Default)]
pub struct Inside {
    pub layout: Layout,
    pub reassignments: Vec<Reassignment>,
    pub throttles: Throttles,
    /// Those that AWS lists, and that did not answer.
    pub silent_brokers: Vec<BrokerId>,
    /// Those that are on a disk, and that the login may not describe.
    pub hidden_topics: Vec<String>,
    /// Whether the login may reassign partitions and set throttles.
    pub may_alter: bool,
}

/// One that is running.
#[derive(Debug)]
pub struct Reassignment {
    pub topic: String,
    pub index: i32,
    pub adding: Vec<BrokerId>,
    /// In bytes, of all the new replicas together.
    pub left_to_copy: u64,
}
