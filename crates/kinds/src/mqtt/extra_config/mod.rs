//! Checks of the text that users add to an engine's configuration.

mod hocon;
mod hocon_keys;
mod includes;
mod lookup;
mod mosquitto;

use std::collections::BTreeSet;
use std::path::Path;

use brokerkeeper_core::manifest::Document;

pub use lookup::look_up;

use super::broker::{Broker, Content};
use super::bundle::{Bundle, CONFIG_DIRECTORY};
use super::spec::Engine;

const FIELD: &str = "spec.extraConfig";

/// `mounts` are the paths of the user's own volumes. Gives notices.
pub fn check(document: &mut Document, broker: &Broker, bundle: &Bundle, mounts: &[&str]) -> BTreeSet<String> {
    if broker.extra_config.is_empty() {
        return BTreeSet::new();
    }
    check_has_no_secret(document, &broker.extra_config);
    let files = Files { bundle, mounts };
    match broker.engine {
        Engine::Mosquitto => mosquitto::check(document, broker, &files),
        Engine::Nanomq | Engine::Emqx => hocon_keys::check(document, broker, &files),
    }
}

fn check_has_no_secret(document: &mut Document, text: &str) {
    let is_secret =
        |key: &str| ["password", "secret", "secret_key", "bridge_psk"].iter().any(|word| key.ends_with(word));
    for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
        let words =
            line.split(|c: char| c.is_whitespace() || "=:\"'{}[](),".contains(c)).filter(|word| !word.is_empty());
        for key in words.rev().skip(1).filter(|key| is_secret(key)) {
            document.problem(
                FIELD,
                format!("has a value for {key}, and the configuration is readable in the instance's user data"),
                "Keep those lines in a secret, and name it in extraConfigFrom.",
            );
        }
    }
}

/// The text of an included file, where the manifest holds it.
fn inline_text<'a>(broker: &'a Broker, path: &str) -> Option<&'a str> {
    match broker.files.get(path.strip_prefix(CONFIG_DIRECTORY)?.trim_start_matches('/'))? {
        Content::Text(text) => Some(text),
        _ => None,
    }
}

fn refuse_override(document: &mut Document, key: &str) {
    document.problem(
        FIELD,
        format!("sets {key}, which would override the manifest's own fields or what brokerkeeper writes"),
        "Remove it, and use listeners, users, acl and allowAnonymous.",
    );
}

/// Those that the broker will find.
struct Files<'a> {
    bundle: &'a Bundle,
    mounts: &'a [&'a str],
}

impl Files<'_> {
    fn check_key(&self, document: &mut Document, key: &str, value: &str) {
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
            return !self.bundle.files.contains_key(name.trim_start_matches('/'));
        }
        // A bare `file` is where a log goes, and the image has the system's certificates.
        let reads_a_file = key == "include"
            || (key.ends_with("file") && !["file", "pid_file", "persistence_file", "profile"].contains(&key));
        reads_a_file && value.contains(['/', '.']) && !value.starts_with("/etc/ssl/") && !value.contains("${")
    }
}
