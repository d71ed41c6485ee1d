//! Each kind's spec, model and planner. Nothing here does I/O. Internal to brokerkeeper: any release may change it.

#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod mqtt;
pub mod msk;
#[cfg(test)]
mod planning;

mod registry;

pub use registry::{KINDS, load, salvage};
