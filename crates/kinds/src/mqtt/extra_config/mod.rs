//! Checks of the text that users add to an engine's configuration.

mod checks;
mod hocon;
mod hocon_keys;
mod includes;
mod lookup;
mod mosquitto;

use std::collections::BTreeSet;

use brokerkeeper_core::manifest::Document;

pub use lookup::look_up;

use super::broker::Broker;
use super::bundle::Bundle;
use super::spec::Engine;
use checks::{FIELD, Files};

/// Checks `extraConfig`, and returns notices. `mounts` are the paths of the user's own volumes.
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
