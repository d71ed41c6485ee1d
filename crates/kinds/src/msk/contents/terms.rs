//! A team's terms and a topic's shares, as the ownership record stores them. Their fields cannot change.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::msk::quota::Quotas;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terms {
    pub namespaces: BTreeSet<String>,
    pub prefixes: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<u32>,
    /// The next two bound topic configs, by their names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub least_configs: BTreeMap<String, i64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub most_configs: BTreeMap<String, i64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub default_quotas: Quotas,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub most_quotas: Quotas,
    /// The team's connectors may run under these roles. A trailing `*` stands for any rest.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub connector_roles: BTreeSet<String>,
    /// They may be in these security groups, beside the cluster's own.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub connector_groups: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connector_mcus: Option<u32>,
}

impl Terms {
    /// Returns whether a topic, a group or a transactional id of this name is the team's.
    pub fn has_name(&self, name: &str) -> bool {
        self.prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    pub fn has_principal(&self, principal: &str) -> bool {
        is_under(&self.prefixes, principal)
    }

    /// Returns a user's quotas. A ceiling is also the default, or leaving a quota out would get around it.
    pub fn quotas_for(&self, declared: &Quotas) -> Quotas {
        [&self.most_quotas, &self.default_quotas, declared].into_iter().flat_map(Quotas::clone).collect()
    }
}

/// Returns a principal's user name, or the subject of its certificate from the common name on.
pub fn name_of(principal: &str) -> Option<&str> {
    let name = principal.strip_prefix("User:").filter(|name| *name != "ANONYMOUS" && !name.starts_with("arn:"))?;
    Some(name.strip_prefix("CN=").unwrap_or(name))
}

pub fn is_under(prefixes: &BTreeSet<String>, principal: &str) -> bool {
    // A subject such as `O=Shop,CN=a` would otherwise be under the prefix `O`.
    let is_other_subject = principal.contains('=') && !principal.starts_with("User:CN=");
    !is_other_subject && name_of(principal).is_some_and(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
}

/// Reads a config's value as a limit sees it. A retention of -1 keeps everything, so it is above any maximum.
pub fn size_of(name: &str, value: &str) -> Option<f64> {
    let number = value.trim().parse().ok()?;
    Some(if number == -1.0 && name.contains("retention") { f64::INFINITY } else { number })
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema, derive_more::Display,
)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    #[display("read")]
    Read,
    #[display("write")]
    Write,
}

/// What one team may do with another's topic. A share that was taken back stays, with nothing allowed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Share {
    pub allow: BTreeSet<Access>,
    /// The team has had these prefixes, which tell its users even after it is gone.
    pub prefixes: BTreeSet<String>,
}

/// Maps each team's name to its share.
pub type Shares = BTreeMap<String, Share>;
