//! The kinds `Cluster` and `ServerlessCluster`, which are two ways of writing one thing.
//!
//! `manifest` reads what users write, and lays it over the settings that `model` has of the cluster. `order` finds a
//! sequence of operations that AWS allows, and `plan` turns all of that into steps. `advice` sizes a cluster for its load.

pub mod advice;
pub mod manifest;
pub mod model;
pub mod order;
pub mod plan;

use std::sync::OnceLock;

use brokerkeeper_core::manifest::{Kind, schema_of};
use brokerkeeper_core::resource::Home;

pub use manifest::CONFIGURATION;
pub use manifest::resource::{Cluster, Form};
pub use model::client_login::ClientLogin;
pub use model::observation::{ClusterClient, Observation};
pub use model::observed::Observed;
pub use plan::health::Questions;
pub use plan::moves::rebalance::Rebalance;
pub use plan::moves::{has_moves, needs_brokers};
pub use plan::plan;

use super::API_VERSION;
use manifest::spec::{ClusterSpec, ServerlessClusterSpec};

pub static KIND: Kind = Kind {
    api_version: API_VERSION,
    name: "Cluster",
    family: "Cluster",
    home: Home::Region,
    annotations: manifest::ANNOTATIONS,
    spec_schema: schema_of::<ClusterSpec>,
    document_schema: OnceLock::new(),
    read: manifest::read_cluster,
};

pub static SERVERLESS_KIND: Kind = Kind {
    api_version: API_VERSION,
    name: "ServerlessCluster",
    family: "Cluster",
    home: Home::Region,
    annotations: manifest::ANNOTATIONS,
    spec_schema: schema_of::<ServerlessClusterSpec>,
    document_schema: OnceLock::new(),
    read: manifest::read_serverless_cluster,
};
