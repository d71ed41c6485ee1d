//! The kind `Connector`, with the plugin and the worker configuration that are made for it. Those two are its *parts*.
//!
//! `target` lays the manifest over what AWS has. `plan` then leaves the difference to `updates`, or to `replacement` if
//! no call can make it.

mod calls;
pub mod iam;
mod manifest;
pub mod mqtt;
pub mod observation;
pub mod parts;
mod plan;
mod planner;
pub mod properties;
mod replacement;
mod resource;
mod restart;
pub mod settings;
mod spec;
mod target;
mod team_rules;
#[cfg(test)]
mod tests;
mod topics;
mod updates;

pub use calls::{Call, New, Update};
pub use manifest::{KIND, spec_of};
pub use plan::plan;
pub use resource::Connector;
