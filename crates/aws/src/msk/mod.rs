//! The reads and writes of Amazon MSK.

pub mod access;
pub mod acls;
pub mod autoscaling;
pub mod brokers;
pub mod cluster;
pub mod configuration;
pub mod connector;
pub mod login;
mod metrics;
#[cfg_attr(not(feature = "ec2"), path = "network_unchecked.rs")]
mod network;
mod nodes;
pub mod quotas;
pub mod record;
pub mod recorded;
pub mod replicator;
pub mod tags;
pub mod team;
pub mod topic;
pub(crate) mod topic_calls;
mod traffic;
pub mod user;
mod user_import;
mod user_secrets;
pub mod vpc_connection;
