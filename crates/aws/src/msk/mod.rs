//! The reads and writes of Amazon MSK.

pub mod acls;
pub mod autoscaling;
pub mod brokers;
pub mod cluster;
pub mod configuration;
#[cfg_attr(not(feature = "ec2"), path = "network_unchecked.rs")]
mod network;
pub mod record;
pub mod recorded;
pub mod replicator;
pub mod tags;
pub mod topic;
pub(crate) mod topic_calls;
pub mod user;
pub mod vpc_connection;
