//! The labels and annotations on a broker's objects. They are stored in users' clusters, so they cannot change.

pub const MANAGER: &str = "brokerkeeper";

pub const BROKER_LABEL: &str = "brokerkeeper.dev/broker";

/// The trial pod has this label instead of `BROKER_LABEL`, so that no Service selects it.
pub const TRIAL_LABEL: &str = "brokerkeeper.dev/trial-of";

pub const REVISION_LABEL: &str = "brokerkeeper.dev/revision";

/// A pod gets a new value here with each update of its credentials, since the kubelet then refreshes its volumes.
pub const REFRESH: &str = "brokerkeeper.dev/credentials";

/// This annotation has a hash of what we last applied. It reveals a removed field, which comparing values would miss.
pub const APPLIED: &str = "brokerkeeper.dev/applied";
