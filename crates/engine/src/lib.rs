//! Observe, plan, admit, send the first step, observe again. Nothing here knows a kind's fields, AWS or Kubernetes.
//! Internal to brokerkeeper: any release may change it.

pub mod declared;
pub mod driver;
pub mod engine;
mod fleet;
pub mod forecast;
mod last_write;
pub mod owned;
pub mod password;
pub mod permit;
pub mod prune;
mod reconciler;
pub mod report;
pub mod rules;
pub mod saved_plan;
pub mod scheduler;
pub mod supervise;
pub mod survey;
#[cfg(test)]
mod tests;
mod whole_delete;
