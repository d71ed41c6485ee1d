//! A fuzz check that a user's text stays one value in an engine's files: it cannot end its quotes or line, or expand.

use std::any::Any;

use brokerkeeper_core::manifest::Source;
use serde_json::json;

use super::acl_rule::{CLIENT_ID, USERNAME};
use super::broker::Broker;
use super::bundle::Piece;
use super::ec2::Ec2Broker;
use super::render;
use crate::load;

const PLAIN: &str = "plainmarker";
/// The default value of each field under test. The user's name sorts before any device's, because Mosquitto's ACL
/// is ordered by name.
const VALUES: [&str; 12] =
    ["0", "topic", "certificate", "plugin", "ca", "list", "device", "level", "issuer", "audience", "jwks", "server"];

/// Runs one case. The first byte picks the engine and field, and the rest is the text. Returns false if it is refused.
pub fn check_rendering(bytes: &[u8]) -> bool {
    let Some((&choice, Ok(text))) = bytes.split_first().map(|(choice, rest)| (choice, str::from_utf8(rest))) else {
        return false;
    };
    let (engine, field) =
        (["mosquitto", "nanomq", "emqx"][usize::from(choice) % 3], usize::from(choice) / 3 % VALUES.len());
    // A text that equals another field's value, or holds a placeholder, is expected to change more than one place.
    let is_taken = VALUES.contains(&text)
        || ["key", USERNAME, CLIENT_ID].iter().any(|word| text.split('/').any(|level| level == *word));
    if is_taken || !has_field(engine, VALUES[field]) {
        return false;
    }
    let Some(plain) = render(engine, field, PLAIN) else { panic!("{engine} refuses a plain {}", VALUES[field]) };
    let Some(found) = render(engine, field, text) else { return false };
    assert!(plain.contains(PLAIN));
    assert_eq!(found, plain.replace(PLAIN, text), "the text changed more than its own place");
    // A level is only the last part of its topic, so it may be empty or begin with a space.
    let text = if VALUES[field] == "level" { &format!("a/{text}") } else { text };
    for line in plain.lines().filter(|line| line.contains(PLAIN)) {
        let breaks_out = match line.split(PLAIN).next().unwrap_or_default().matches('"').count() % 2 {
            1 => text.contains(['"', '\\']) || text.contains("${"),
            _ if line.starts_with(PLAIN) => text.contains(':') || text.starts_with('#'),
            _ => text.trim() != text,
        };
        assert!(!breaks_out && !text.is_empty() && !text.contains(char::is_control), "{text:?} breaks out of {line:?}");
    }
    true
}

fn has_field(engine: &str, field: &str) -> bool {
    match field {
        "plugin" | "issuer" | "audience" | "jwks" => engine == "emqx",
        "list" => engine == "mosquitto",
        "ca" | "device" => engine != "nanomq",
        "server" => engine != "mosquitto",
        _ => true,
    }
}

/// Renders a broker with `text` in one field, and returns the engine's files joined together.
fn render(engine: &str, field: usize, text: &str) -> Option<String> {
    let mut values = VALUES;
    values[field] = text;
    let [user, topic, certificate, plugin, ca, list, device, level, issuer, audience, jwks, server] = values;
    let (is_emqx, is_mosquitto, is_nanomq) = (engine == "emqx", engine == "mosquitto", engine == "nanomq");
    // NanoMQ supports an authentication server only when there are no users.
    let has_users = !is_nanomq || VALUES[field] != "server";
    let clients = json!({"ca": ca, "revocationList": is_mosquitto.then_some(list)});
    let tls = json!({"protocol": "tls", "certificate": certificate, "key": "key", "clientCertificates": (!is_nanomq).then_some(clients)});
    let jwt = json!({"jwksURL": format!("https://{jwks}"), "issuer": issuer, "audience": audience});
    let http = json!({"url": format!("http://{server}")});
    let plugins = json!([{"name": plugin, "url": "https://example.com/p", "sha256": "0".repeat(64)}]);
    let names = [certificate, "key", ca, list];
    let spec = json!({
        "engine": engine,
        "version": "5.8.9",
        "listeners": [{"protocol": "tcp"}, tls],
        "users": has_users.then(|| json!([{"name": user}])),
        "authentication": {"jwt": is_emqx.then_some(jwt), "http": (is_emqx || !has_users).then_some(http)},
        "acl": [
            {"user": if VALUES[field] == "device" { device } else { user }, "allow": "all", "topics": [topic]},
            {"allow": "publish", "topics": [format!("a/{level}")]},
        ],
        "files": names.map(|name| json!({"name": name, "content": "-"})),
        "emqx": is_emqx.then(|| json!({"plugins": plugins})),
        "ec2": {"instanceType": "t3.small", "subnetID": "subnet-a", "instanceProfile": "p"},
    });
    let metadata = json!({"name": "b"});
    let manifest =
        json!({"apiVersion": super::KIND.api_version, "kind": super::KIND.name, "metadata": metadata, "spec": spec});
    let resource = load([Source::decode("input", manifest.to_string().as_bytes())]).ok()?.resources.pop()?;
    let broker = &(resource.as_ref() as &dyn Any).downcast_ref::<Ec2Broker>()?.broker;
    // Without reloads, the bundle has the ACL's files too.
    let files = &render::bundle(&Broker { reloads: false, ..broker.clone() }).files;
    let pieces = files.iter().filter(|(name, _)| !names.contains(&name.as_str())).flat_map(|(_, file)| file);
    Some(pieces.map(|piece| if let Piece::Text(text) = piece { text.as_str() } else { "SECRET" }).collect())
}
