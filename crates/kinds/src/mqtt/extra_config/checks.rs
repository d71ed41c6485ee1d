//! The checks of `extraConfig` that every engine shares.

use std::path::Path;

use brokerkeeper_core::manifest::Document;

use crate::mqtt::broker::Broker;
use crate::mqtt::bundle::{Bundle, CONFIG_DIRECTORY};

pub(super) const FIELD: &str = "spec.extraConfig";

/// Returns the text of an included file, if the manifest holds it inline.
pub(super) fn inline_text<'a>(broker: &'a Broker, path: &str) -> Option<&'a str> {
    broker.files.get(path.strip_prefix(CONFIG_DIRECTORY)?.trim_start_matches('/'))?.text()
}

pub(super) fn refuse_override(document: &mut Document, key: &str) {
    document.problem(
        FIELD,
        format!("sets {key}, which would override the manifest's own fields or what brokerkeeper writes"),
        "Remove it, and use listeners, users, acl and allowAnonymous.",
    );
}

/// The files that the broker will find at run time: those of the bundle, and those under the user's mounts.
pub(super) struct Files<'a> {
    pub(super) bundle: &'a Bundle,
    pub(super) mounts: &'a [&'a str],
}

impl Files<'_> {
    pub fn check_key(&self, document: &mut Document, key: &str, value: &str) {
        let value = value.trim_start_matches("file://");
        if self.lacks(key, value) && !self.mounts.iter().any(|mount| Path::new(value).starts_with(mount)) {
            document.problem(
                FIELD,
                format!("names the file {value}, which is not in the bundle"),
                format!("Add it to spec.files, and name it as {CONFIG_DIRECTORY}/NAME."),
            );
        }
    }

    fn lacks(&self, key: &str, value: &str) -> bool {
        if let Some(name) = value.strip_prefix(CONFIG_DIRECTORY).filter(|rest| rest.len() > 1) {
            return !self.bundle.has_file(name.trim_start_matches('/'));
        }
        // A key named just `file` is a log's destination, and the image supplies the certificates in `/etc/ssl/`.
        let reads_a_file = key == "include"
            || (key.ends_with("file") && !["file", "pid_file", "persistence_file", "profile"].contains(&key));
        reads_a_file && value.contains(['/', '.']) && !value.starts_with("/etc/ssl/") && !value.contains("${")
    }
}
