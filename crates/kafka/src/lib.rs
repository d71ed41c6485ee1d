//! The Kafka admin client: topics, ACLs, sizes, reassignments, throttles and elections. Internal to brokerkeeper: any release may
//! change it.
//!
//! The messages come from `kafka-protocol`. No connection outlives the look or the write that opened it.

mod acls;
mod admin;
mod connection;
mod error;
mod login;
mod network;
mod read;
mod topics;
mod write;

pub use admin::{Admin, Route};
pub use login::Login;
pub use network::{Network, Stream};
