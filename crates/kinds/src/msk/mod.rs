//! Amazon MSK: a folder for each kind, and what they share.

pub mod broker_access;
pub mod cluster;
pub mod configuration;
pub mod connector;
pub mod contents;
mod life_cycle;
pub mod link;
pub mod load;
pub mod names;
pub mod network;
pub mod optional_read;
pub mod partitions;
pub mod quota;
pub mod replicator;
mod retry;
pub mod secret_names;
pub mod state_tags;
pub mod tags;
pub mod team;
pub mod topic;
pub mod user;
pub mod vpc_connection;

pub const API_VERSION: &str = "kafka.services.k8s.aws/v1alpha1";
