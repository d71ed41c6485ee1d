//! The AWS clients, and each kind's reads and writes. Internal to brokerkeeper: any release may change it.

pub mod client;
pub mod conformance;
mod driver;
pub mod import;
mod kind;
mod last_change;
mod mqtt;
mod msk;
pub mod prices;
pub mod probes;
mod secrets;
pub mod webhook;

pub use driver::{scenarios, untagged};
pub use msk::access::{Access, access};
pub use msk::cluster::{advise, reassignment};
pub use msk::connector::policy as connector_policy;
pub use msk::team::policy as team_policy;
pub use msk::user::policy;
