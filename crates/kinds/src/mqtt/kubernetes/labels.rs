//! The labels and annotations on a broker's objects. They are stored in users' clusters, so they cannot change.

pub const MANAGER: &str = "brokerkeeper";

pub const BROKER_LABEL: &str = "brokerkeeper.dev/broker";

/// In place of that, on the trial pod.
pub const TRIAL_LABEL: &str = "brokerkeeper.dev/trial-of";

pub const REVISION_LABEL: &str = "brokerkeeper.dev/revision";

/// A hash of what we last applied. It shows a field that has left the manifest, which no comparison could.
pub const APPLIED: &str = "brokerkeeper.dev/applied";
