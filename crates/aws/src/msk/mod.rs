//! The reads and writes of Amazon MSK.

pub mod brokers;
pub mod cluster;
pub mod configuration;
mod network;
pub mod tags;
mod topics;
pub mod vpc_connection;
