//! The checks that many fields of a broker's manifest share.

use std::collections::BTreeMap;

use brokerkeeper_core::manifest::Document;

use super::broker::{Content, Secret, Store};
use super::spec::{SecretKeyRef, SecretSpec};

pub(super) const MOST_ITEMS: usize = 500;

pub fn limited<T>(document: &mut Document, field: &str, items: Option<Vec<T>>) -> Vec<T> {
    let mut items = items.unwrap_or_default();
    if items.len() > MOST_ITEMS {
        document.problem(
            field,
            format!("has more than the limit of {MOST_ITEMS} items"),
            "Split them over several brokers.",
        );
        items.truncate(MOST_ITEMS);
    }
    items
}

/// Reads a required name of ASCII letters, digits and `punctuation`. It must start with a letter, digit or slash.
pub fn word(document: &mut Document, field: &str, value: Option<String>, punctuation: &str, longest: usize) -> String {
    document.require(field, value.is_some());
    let Some(value) = value else { return String::new() };
    let is_word = value.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && value.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c));
    if !is_word || value.len() > longest {
        document.problem(
            field,
            "has a character that is not allowed here, or is too long",
            format!("Use up to {longest} letters, digits and {punctuation}, and start with a letter or digit."),
        );
    }
    value
}

pub fn check_file(document: &mut Document, field: &str, name: &Option<String>, files: &BTreeMap<String, Content>) {
    if name.as_ref().is_some_and(|name| !files.contains_key(name)) {
        document.problem(field, "names a file that is not in the bundle", "Give the name of an item of spec.files.");
    }
}

pub fn read_secret(document: &mut Document, field: &str, spec: SecretSpec) -> Secret {
    let SecretSpec { secrets_manager, parameter, secret_key_ref, json_key } = spec;
    let mut word = |name: &str, value, punctuation, longest| {
        word(document, &format!("{field}.{name}"), value, punctuation, longest)
    };
    let store = match (secrets_manager, parameter, secret_key_ref) {
        (id @ Some(_), None, None) => Store::SecretsManager(word("secretsManager", id, "/_+=.@:!-", 2048)),
        (None, name @ Some(_), None) => Store::Parameter(word("parameter", name, "/_.-", 1011)),
        (None, None, Some(SecretKeyRef { name, key })) => Store::Kubernetes {
            name: word("secretKeyRef.name", name, ".-", 253),
            key: word("secretKeyRef.key", key, "._-", 253),
        },
        _ => {
            document.problem(
                field,
                "needs exactly one of secretsManager, parameter and secretKeyRef",
                "Name the place where the value is kept.",
            );
            Store::Generated(String::new())
        }
    };
    Secret { store, json_key }
}

pub fn insert_once<K: Ord, V>(document: &mut Document, field: &str, map: &mut BTreeMap<K, V>, key: K, value: V) {
    if map.insert(key, value).is_some() {
        document.problem(field, "is there twice", "Remove one.");
    }
}
