//! Refuses the keys that `extraConfig` may not set in EMQX and NanoMQ, however they are spelt.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::manifest::Document;

use super::checks::{FIELD, Files, refuse_override};
use super::hocon::{self, Item};
use super::includes::{self, Entry, MOST_INCLUDES, Reach};
use crate::mqtt::broker::Broker;
use crate::mqtt::bundle::{Bundle, Piece};
use crate::mqtt::spec::Engine;

struct Guard<'a> {
    broker: &'a Broker,
    files: &'a Files<'a>,
    /// The settings that brokerkeeper writes itself, keyed by path.
    rendered: BTreeMap<Vec<String>, String>,
    notices: BTreeSet<String>,
}

/// Reports a problem for each forbidden key, and returns notices about what cannot be checked.
pub fn check(document: &mut Document, broker: &Broker, files: &Files) -> BTreeSet<String> {
    let mut guard = Guard { broker, files, rendered: rendered(broker, files.bundle), notices: BTreeSet::new() };
    includes::walk(broker, &mut |entry| match entry {
        Entry::Setting(path, value) => guard.check_setting(document, path, value),
        Entry::Include(file, reach) => guard.check_include(document, file, reach),
        Entry::Fault(fault) => {
            let message = format!("{fault}, or a file that it includes does");
            document.problem(FIELD, message, "Write plain HOCON, one key a line.");
        }
    });
    guard.notices
}

fn rendered(broker: &Broker, bundle: &Bundle) -> BTreeMap<Vec<String>, String> {
    let pieces = bundle.files.get(&format!("{}.conf", broker.engine)).into_iter().flatten();
    let text: String = pieces.map(|piece| if let Piece::Text(text) = piece { text.as_str() } else { "?" }).collect();
    let mut settings = BTreeMap::new();
    let mut note = |item: Item| {
        if let Item::Setting(path, value) = item {
            settings.insert(path.to_vec(), value.to_owned());
        }
    };
    // Our own text fails to parse only if it holds a name that has already been refused, so ignore the error.
    hocon::walk(text.rsplit_once(&broker.extra_config).unwrap_or_default().0, &[], &mut note).ok();
    settings
}

impl Guard<'_> {
    fn check_include(&mut self, document: &mut Document, file: &str, reach: Reach) {
        self.files.check_key(document, "include", file);
        match reach {
            Reach::Read => {}
            Reach::PastTheLimit => {
                let message = format!("includes more than the limit of {MOST_INCLUDES} files");
                document.problem(FIELD, message, "Join some, and let none include itself.");
            }
            Reach::NotInManifest => {
                _ = self.notices.insert(format!(
                    "{FIELD} includes {file}, which is not read here and could override the users and the ACL."
                ))
            }
        }
    }

    fn check_setting(&mut self, document: &mut Document, path: &[String], value: &str) {
        let keys: Vec<&str> = path.iter().map(|key| if key == "enabled" { "enable" } else { key }).collect();
        let Some(last) = keys.last() else {
            return document.problem(FIELD, "has a value with no key", "Write key = value.");
        };
        self.files.check_key(document, last, value);
        let fails_boot_check = match keys[..] {
            ["listeners", kind, name, ref rest @ ..] if self.is_declared(kind, name) => match rest {
                ["proxy_protocol"] => value != "false",
                ["websocket", "mqtt_path"] => value != "/mqtt",
                _ => false,
            },
            _ => false,
        };
        if fails_boot_check {
            let message = format!("sets {}, with which the check at boot could not connect", path.join("."));
            document.problem(FIELD, message, "Remove it.");
        } else if self.overrides(&keys, value) {
            refuse_override(document, &path.join("."));
        } else if keys.first() == Some(&"exhook") {
            self.notices.insert(format!("{FIELD}: the server of an exhook can overrule the users and the ACL."));
        }
    }

    fn is_declared(&self, kind: &str, name: &str) -> bool {
        self.rendered.contains_key(&["listeners", kind, name, "bind"].map(str::to_owned)[..])
    }

    /// Returns whether a setting changes a rendered key, replaces a block around one, or sets something inside one.
    fn collides(&self, keys: &[&str], value: &str) -> bool {
        let path: Vec<String> = keys.iter().copied().map(str::to_owned).collect();
        let at_or_below = self.rendered.range(path.clone()..).next().filter(|(ours, _)| ours.starts_with(&path));
        at_or_below.is_some_and(|(ours, our_value)| *ours != path || our_value != value)
            || (1..path.len()).any(|length| self.rendered.contains_key(&path[..length]))
    }

    fn overrides(&self, keys: &[&str], value: &str) -> bool {
        let (has_users, has_acl) = (!self.broker.allow_anonymous, !self.broker.acl.is_empty());
        match (self.broker.engine, keys) {
            (Engine::Nanomq, ["http_server", ..]) => self.broker.metrics_port.is_some(),
            (Engine::Nanomq, [first, ..]) => ["auth", "listeners"].contains(first),
            (_, ["authentication", ..] | ["listeners", _, _, "authentication", ..]) => true,
            (_, ["authorization", "cache" | "deny_action", ..]) => false,
            (_, ["retainer", "backend", "storage_type"] | ["force_shutdown", "max_heap_size"]) => false,
            (_, ["mqtt", "max_mqueue_len"]) => self.broker.queue.is_declared,
            (_, ["authorization", ..]) => has_acl,
            (_, ["listeners", _, _, "enable_authn"]) => has_users && value != "true",

            // A value at these paths would define a whole listener through a substitution.
            (_, ["listeners"] | ["listeners", _] | ["listeners", _, _]) => !value.is_empty(),
            // A gateway has its own authentication, which is off by default.
            (_, ["gateway", ..]) => has_users,
            (_, ["dashboard", "listeners", "http", "bind"]) => !value.ends_with("18083"),
            _ => self.collides(keys, value),
        }
    }
}
