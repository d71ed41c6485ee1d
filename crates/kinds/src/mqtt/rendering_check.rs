//! A user's text in an engine's files is one whole value: it cannot end its quotes or its line, or be expanded.

use std::any::Any;

use brokerkeeper_core::manifest::Source;
use serde_json::json;

use super::bundle::Piece;
use super::ec2::Ec2Broker;
use crate::load;

const PLAIN: &str = "plainmarker";

/// The first byte picks the engine and the field, and the rest is the text. False if the text is refused.
pub fn check_rendering(bytes: &[u8]) -> bool {
    let Some((&choice, Ok(text))) = bytes.split_first().map(|(choice, rest)| (choice, str::from_utf8(rest))) else {
        return false;
    };
    let (engine, field) = (["mosquitto", "nanomq", "emqx"][usize::from(choice) % 3], usize::from(choice) / 3 % 4);
    let (Some(plain), Some(found)) = (render(engine, field, PLAIN), render(engine, field, text)) else { return false };
    assert!(plain.contains(PLAIN));
    assert_eq!(found, plain.replace(PLAIN, text), "the text changed more than its own place");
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

/// The files that the engine reads, one after the other.
fn render(engine: &str, field: usize, text: &str) -> Option<String> {
    let mut values = ["user", "topic", "certificate", "plugin"];
    values[field] = text;
    let [user, topic, certificate, plugin] = values;
    if field == 3 && engine != "emqx" || field == 2 && text == "key" {
        return None;
    }
    let plugins = json!([{"name": plugin, "url": "https://example.com/p", "sha256": "0".repeat(64)}]);
    let spec = json!({
        "engine": engine,
        "version": "5.8.9",
        "listeners": [{"protocol": "tcp"}, {"protocol": "tls", "certificate": certificate, "key": "key"}],
        "users": [{"name": user}],
        "acl": [{"user": user, "allow": "all", "topics": [topic]}],
        "files": [{"name": certificate, "content": "-"}, {"name": "key", "content": "-"}],
        "emqx": (engine == "emqx").then(|| json!({"plugins": plugins})),
        "ec2": {"instanceType": "t3.small", "subnetID": "subnet-a", "instanceProfile": "p"},
    });
    let metadata = json!({"name": "b"});
    let manifest =
        json!({"apiVersion": super::KIND.api_version, "kind": super::KIND.name, "metadata": metadata, "spec": spec});
    let resource = load([Source::decode("input", manifest.to_string().as_bytes())]).ok()?.resources.pop()?;
    let files = &(resource.as_ref() as &dyn Any).downcast_ref::<Ec2Broker>()?.bundle.files;
    let pieces =
        files.iter().filter(|(name, _)| ![certificate, "key"].contains(&name.as_str())).flat_map(|(_, file)| file);
    Some(pieces.map(|piece| if let Piece::Text(text) = piece { text.as_str() } else { "SECRET" }).collect())
}
