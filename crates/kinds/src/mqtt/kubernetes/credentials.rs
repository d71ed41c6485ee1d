//! How a revision's credentials are kept in Secrets, which its pods mount. This is a stored format.
//!
//! The main Secret has an index and the first part of the packed credentials. A Secret holds 1 MiB, so further parts
//! are in spare Secrets. An update fills free ones first and changes the index last, so the stored one is always whole.

use std::collections::BTreeMap;

use brokerkeeper_core::text::digest;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::labels::REVISION_LABEL;
use super::observation::{Observation, label, secret_text};
use crate::mqtt::credentials::Credentials;
use crate::mqtt::packing::{gunzip, gzip};
use crate::mqtt::reloading::UpdateId;

pub const INDEX_KEY: &str = "index.json";
/// Half of these are enough for one update, so that the next has room beside it.
const SPARE_SECRETS: usize = 14;
pub const LARGEST_PART: usize = 1_000_000;
pub const MOST_PARTS: usize = 1 + SPARE_SECRETS / 2;

/// Returns the names of the main Secret and of the spare ones. `revision_name` is that of the revision's own Secret.
pub fn names(revision_name: &str) -> (String, impl Iterator<Item = String> + use<>) {
    let main = format!("{revision_name}-credentials");
    (main.clone(), (0..SPARE_SECRETS).map(move |number| format!("{main}-{number}")))
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Index {
    pub id: String,
    /// The last update that every pod was seen to enforce.
    pub proved: Option<String>,
    /// The keys of the parts, in order. Each is named by its content, so no two Secrets of a pod share a key.
    pub parts: Vec<String>,
}

impl Index {
    pub fn is_proved(&self) -> bool {
        self.proved.as_ref() == Some(&self.id)
    }
}

/// Packs credentials into parts. The values that worked before are left out if there is no room for them.
pub fn pack(mut credentials: Credentials) -> Option<Vec<(String, ByteString)>> {
    let packed = gzip(&json!(credentials).to_string());
    if packed.len() > MOST_PARTS * LARGEST_PART {
        return (!std::mem::take(&mut credentials.earlier).is_empty()).then(|| pack(credentials))?;
    }
    let (name, parts) = (digest(&packed), packed.chunks(LARGEST_PART).enumerate());
    Some(parts.map(|(number, part)| (format!("{name}-{number}"), ByteString(part.to_vec()))).collect())
}

pub struct Stored<'a> {
    pub secret: &'a Secret,
    pub index: Index,
    pub id: UpdateId,
}

impl Observation {
    fn secrets_of(&self, revision: &str) -> impl Iterator<Item = &Secret> {
        self.own_secrets.iter().filter(move |secret| label(&secret.metadata, REVISION_LABEL) == Some(revision))
    }

    pub fn stored_credentials(&self, revision: &str) -> Option<Stored<'_>> {
        let is_main =
            |secret: &&Secret| secret.metadata.name.as_ref().is_some_and(|name| name.ends_with("-credentials"));
        let secret = self.secrets_of(revision).find(is_main)?;
        let index: Index = serde_json::from_str(&secret_text(secret, INDEX_KEY)?).ok()?;
        Some(Stored { secret, id: UpdateId::parse(&index.id)?, index })
    }

    /// Reads the credentials of each revision that has them whole.
    pub fn credentials(&self) -> BTreeMap<String, Credentials> {
        let read = |revision: &str| {
            let part = |key: &String| self.secrets_of(revision).find_map(|secret| secret.data.as_ref()?.get(key));
            let parts = self.stored_credentials(revision)?.index.parts;
            let packed: Option<Vec<&[u8]>> = parts.iter().map(|key| Some(&part(key)?.0[..])).collect();
            serde_json::from_str(&gunzip(&packed?.concat())?).ok()
        };
        let revisions = self.own_secrets.iter().filter_map(|secret| label(&secret.metadata, REVISION_LABEL));
        let revisions = std::collections::BTreeSet::from_iter(revisions).into_iter();
        revisions.filter_map(|revision| Some((revision.to_owned(), read(revision)?))).collect()
    }
}
