//! Finds secrets in text bound for an instance's user data, which anyone who may describe the instance can read.
//!
//! The search knows only the usual patterns, so it misses a bare password in a file of its own.

use brokerkeeper_core::manifest::Document;

use super::broker::{Broker, ROLLOUT};

const KEY_ENDINGS: [&str; 10] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "secret_key",
    "psk",
    "token",
    "api_key",
    "secret_access_key",
    "cookie",
];

/// Checks every free-text field. The other fields are names, or have already been checked for credentials.
pub fn check(document: &mut Document, broker: &Broker) {
    let files = broker
        .files
        .iter()
        .filter_map(|(name, content)| Some(("spec.files".to_owned(), format!("{name} "), content.text()?)));
    let topic = broker.acl.iter().flat_map(|rule| &rule.topics).find(|topic| has_shape(topic).is_some());
    let others = [
        ("spec.extraConfig".to_owned(), broker.extra_config.as_str()),
        ("spec.acl".to_owned(), topic.map_or("", String::as_str)),
        (ROLLOUT.field(), broker.rollout.as_deref().unwrap_or_default()),
    ];
    for (field, name, text) in files.chain(others.map(|(field, text)| (field, String::new(), text))) {
        if let Some(what) = text.lines().find_map(secret_in) {
            document.problem(
                &field,
                format!("{name}has {what}, which would be readable in the instance's user data"),
                "Keep that text in Secrets Manager, and name it in extraConfigFrom or in a file's contentFrom.",
            );
        }
    }
}

/// Describes the kind of secret in the line, without quoting the secret.
fn secret_in(line: &str) -> Option<String> {
    has_shape(line).map(str::to_owned).or_else(|| Some(format!("a value for {}", secret_key_in(line)?)))
}

fn has_shape(line: &str) -> Option<&'static str> {
    let has_login = |rest: &str| {
        let authority = rest.split(['/', ' ', '"']).next().unwrap_or_default();
        let password = authority.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
        password.is_some_and(|(_, password)| is_literal(password))
    };
    if line.contains("PRIVATE KEY-----") || line.contains("PRIVATE KEY BLOCK-----") {
        Some("a private key")
    } else if line.split("://").skip(1).any(has_login) {
        Some("an address with a password")
    } else {
        let hash_starts = [":$6$", ":$7$", ":$2a$", ":$2b$", ":$argon2"];
        hash_starts.iter().any(|start| line.contains(start)).then_some("a password hash")
    }
}

/// Finds a secret's key with a value. The key starts the line, as in Mosquitto's files, or precedes `=` or `:`.
fn secret_key_in(line: &str) -> Option<&'static str> {
    let line = line.trim().to_lowercase().replace('-', "_");
    let mut keys = KEY_ENDINGS.iter().flat_map(|ending| line.match_indices(ending).map(move |(at, _)| (at, *ending)));
    let first_gap = line.find(char::is_whitespace).unwrap_or(line.len());
    let has_value = |(at, ending): &(usize, &str)| {
        let after = line[at + ending.len()..].trim_start_matches(['"', '\'']);
        let starts_line = at + ending.len() == first_gap;
        let value = after.trim_start().strip_prefix(['=', ':']).or(starts_line.then_some(after));
        value.is_some_and(|value| is_literal(value.trim_start()))
    };
    keys.find(has_value).filter(|_| !line.starts_with('#')).map(|(_, ending)| ending)
}

/// Returns whether a value could be a secret: it is not empty, a boolean, a placeholder, a block or a file URL.
fn is_literal(value: &str) -> bool {
    let value = value.strip_prefix(['"', '\'']).unwrap_or(value);
    let others = ["\"", "'", "${", "{", "[", "file://", "true", "false", "null"];
    !value.is_empty() && !others.iter().any(|start| value.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_told_from_a_setting_about_one() {
        for line in [
            "remote_password hunter2",
            "password=hunter2",
            r#"{"user": "a", "Password": "hunter2"}"#,
            "  api-key: abc",
            "url = \"mqtts://bridge:hunter2@example.com\"",
            "ssl.key = \"-----BEGIN EC PRIVATE KEY-----\"",
            "# -----BEGIN PRIVATE KEY-----",
            "admin:$7$101$c2FsdA==$aGFzaA==",
        ] {
            assert!(secret_in(line).is_some_and(|what| !what.contains("hunter2")), "{line}");
        }
        for line in [
            "password_file /etc/brokerkeeper/more",
            "mechanism = password_based",
            r#"body {password = "${password}"}"#,
            "password = \"\"",
            "# password: ask the platform team",
            "Change the password every year.",
            "url = \"https://example.com:8443/a@b\"",
            "-----BEGIN CERTIFICATE-----",
        ] {
            assert_eq!(secret_in(line), None, "{line}");
        }
    }
}
