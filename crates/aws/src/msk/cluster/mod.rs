//! The reads and writes of clusters.

mod fleet;
mod from_sdk;
mod import;
mod observe;
mod operations;
mod partitions;
mod past;
mod send;
mod to_sdk;
mod versions;

pub use fleet::{fleet, is_listed};
pub use import::{existing, manifests as import};
pub use observe::{endpoints, observe_and_plan};
pub use operations::{history, progress};
pub use partitions::reassignment;
pub use send::send;
