//! Typed calls to Kubernetes, and the operator. Internal to brokerkeeper: any release may change it.

mod broker;
pub mod client;
pub mod driver;
pub mod error;
pub mod operator;
