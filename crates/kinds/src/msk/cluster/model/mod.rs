//! What a cluster is, in brokerkeeper's own types: its settings, and what is read of it from AWS.

pub mod calls;
pub mod client_login;
pub mod express;
pub mod fields;
pub(super) mod knowledge;
pub mod observation;
pub mod observed;
pub mod policy;
pub mod scaling;
pub mod settings;
pub mod values;
