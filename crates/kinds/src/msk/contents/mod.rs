//! What topics and principals share: who owns them, and what their cluster means for their steps.
//!
//! Kafka keeps no owner for either, so each cluster has an ownership record in Parameter Store. `record` is what it
//! says, `segment` is how it is stored, and `claim` is what that means for one manifest.

mod claim;
mod gates;
pub mod record;
pub mod segment;
pub mod terms;

pub use claim::RecordedClaim;
pub use gates::{Gates, URGENT, Urgency};
