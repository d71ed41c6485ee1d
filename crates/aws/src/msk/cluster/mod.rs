//! The reads and writes of clusters.

mod advice;
mod contents;
mod express;
mod fleet;
mod from_sdk;
mod health;
mod import;
mod observe;
mod operations;
mod partitions;
mod past;
mod scenarios;
mod send;
mod to_sdk;
mod versions;

pub use advice::advise;
pub use fleet::{fleet, for_policy, host, named};
pub use import::inside as import_inside;
pub use observe::{endpoints, policy, secrets};
pub use partitions::{optional_read, reassignment};
pub use send::{attach, detach};
