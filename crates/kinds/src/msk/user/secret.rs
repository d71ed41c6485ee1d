//! A SCRAM user's secret, and the tags and labels that are stored on it.

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::Key;
use jiff::Timestamp;

/// This staging label marks the last version that we wrote. Somebody else's rotation does not move it.
pub const LABEL: &str = "brokerkeeper";

/// This tag holds the origin of the first version, which `CreateSecret` cannot label.
pub(super) const FIRST_ORIGIN: &str = "brokerkeeper.dev/first-password";

/// This tag holds the alias by which the manifest named the key. The secret itself has the key's ARN.
pub(super) const KEY_ALIAS: &str = "brokerkeeper.dev/key-alias";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Secret {
    pub arn: String,
    pub name: String,
    pub key: Option<String>,
    pub version: Option<String>,
    pub labelled_version: Option<String>,
    pub created: Option<Timestamp>,
    /// The current version was written at this time. It is read only while two logins take turns.
    pub written: Option<Timestamp>,
    pub is_deleted: bool,
    pub tags: Tags,
}

impl Secret {
    pub fn login_for_acls(&self) -> Option<String> {
        login_in(&self.tags)
    }

    pub fn origin(&self) -> &str {
        self.labelled_version.as_ref().or(self.tags.get(FIRST_ORIGIN)).map_or("", String::as_str)
    }
}

pub(super) fn login_in(tags: &Tags) -> Option<String> {
    tags.get(ACLS_TAG).or(tags.get(LOGIN_TAG)).filter(|login| *login != NO_LOGIN).cloned()
}

/// Returns whether the password was copied from another secret, and not generated.
pub fn is_copied(secret: &Secret) -> bool {
    secret.origin().starts_with(['c', 'k'])
}

/// Returns whether the password may go into a connection Secret. One that is from Secrets Manager may not, or a
/// manifest could have any secret written into its namespace.
pub fn may_be_shown(secret: &Secret) -> bool {
    !secret.origin().trim_start_matches(['A', 'B']).starts_with('c')
}

/// A password that the operator has read from a Kubernetes Secret.
#[derive(Clone, derive_more::Debug)]
#[debug("{hash}")]
pub struct Supplied {
    pub value: String,
    pub hash: Key,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub id: String,
    pub json_key: Option<String>,
}

pub fn is_alias(key: &str) -> bool {
    key.contains("alias/")
}

/// This tag marks a user that has had ACLs. It holds the login that writes them, or `default`, for a prune.
pub(super) const ACLS_TAG: &str = "brokerkeeper.dev/acls";

/// This tag lists the keys of the quotas that the manifest has set at some time, with spaces between.
pub(super) const QUOTAS_TAG: &str = "brokerkeeper.dev/quotas";

/// This tag holds the login that writes the quotas of a user that has had no ACL.
pub(super) const LOGIN_TAG: &str = "brokerkeeper.dev/kafka-login";

pub(super) const NO_LOGIN: &str = "default";

/// This tag holds the value of an [`Urgency`](crate::msk::contents::Urgency).
pub(super) const URGENT_TAG: &str = "brokerkeeper.dev/urgent";
