//! The user data of an instance: the boot script, with a revision's bundle inside it or beside it.
//!
//! No manifest text reaches the shell as code, because all of it travels in one packed JSON document.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use brokerkeeper_core::text::{digest, sha256};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::mqtt::broker::{Broker, Store};
use crate::mqtt::bundle::{Bundle, Inputs, Pin, Pins};
use crate::mqtt::credentials::{Credentials, Secrets};
use crate::mqtt::packing::{gunzip, gzip};
use crate::mqtt::{agent, restarts};

const BOOT_SCRIPT: &str = include_str!("boot.sh");
/// A script that writes the agent's modules. It is too large for user data, so it is stored in a secret.
pub static AGENT: LazyLock<String> = LazyLock::new(|| {
    agent::on_ec2().map(|(name, text)| format!("cat >{name} <<'END_OF_MODULE'\n{text}END_OF_MODULE\n")).collect()
});
pub static AGENT_SHA256: LazyLock<String> = LazyLock::new(|| sha256(&*AGENT));
/// The most base64 characters that fit in user data beside the script. Gzip shrinks base64 by at least a seventh.
static LARGEST_INLINE: LazyLock<usize> =
    LazyLock::new(|| (LARGEST_USER_DATA - gzip(BOOT_SCRIPT).len() - 3 * SLACK) * 7 / 6);
const FORMAT: u32 = 1;
/// EC2 limits user data to this many bytes, before base64 encoding.
const LARGEST_USER_DATA: usize = 16_384;
/// Secrets Manager limits a secret to this many bytes.
const LARGEST_PACKED: usize = 65_536;
/// This many bytes are reserved for values that are known only at launch.
const SLACK: usize = 500;

pub enum Payload {
    Inline(String),
    /// The name of the secret that holds the packed document.
    Secret(String),
}

/// The values that belong to one launch, and are not part of the revision.
pub struct Launch<'a> {
    pub region: &'a str,
    pub private_address: Option<&'a str>,
    pub volume: Option<&'a str>,
    /// The volume may be formatted only until an instance has used it.
    pub may_format: bool,
    /// The launch restores a revision that has served, so a certificate that has since expired must not stop it.
    pub is_repair: bool,
    /// These are the names of the secrets with the agent and, if the revision reloads them, with the credentials.
    pub agent_in: &'a str,
    pub credentials_in: Option<&'a str>,
    /// The update of the credentials that the serving instance was last seen to enforce.
    pub proved: Option<&'a str>,
}

/// Returns a hash of the scripts and the bundle, which changes when a release renders the same manifest differently.
pub fn rendering(bundle: &Bundle) -> String {
    digest(format!("{BOOT_SCRIPT}{}{}", *AGENT_SHA256, json!(bundle)))
}

/// Returns where the agent finds the value of each field that has a pin.
pub fn secrets(broker: &Broker, pins: &Pins) -> Secrets {
    let pinned = broker.secrets().filter_map(|(field, secret)| {
        let (Pin { id, version }, is_parameter) =
            (pins.get(&secret.store)?, matches!(secret.store, Store::Parameter(_)));
        Some((field, json!({"id": id, "version": version, "isParameter": is_parameter, "jsonKey": secret.json_key})))
    });
    pinned.collect()
}

/// Packs a revision. `inputs` are those that name it.
pub fn pack(broker: &Broker, bundle: &Bundle, inputs: &Inputs, pins: &Pins) -> String {
    let mut secrets = secrets(broker, pins);
    secrets.retain(|field, _| !restarts::is_credential(broker, field));
    let mut document = json!({"format": FORMAT, "bundle": bundle, "secrets": secrets, "inputs": inputs});
    let packed = gzip_base64(&document.to_string());
    if packed.len() + SLACK <= LARGEST_PACKED {
        return packed;
    }
    // Drop the inputs to save room. They repeat every secret's version, and only let a later plan list the changes.
    document["inputs"].take();
    gzip_base64(&document.to_string())
}

pub fn fits_inline(packed: &str) -> bool {
    packed.len() <= *LARGEST_INLINE
}

/// Packs credentials for their secret. The values that worked before are left out if there is no room for them.
pub fn pack_credentials(mut credentials: Credentials) -> String {
    let packed = gzip_base64(&json!(credentials).to_string());
    if packed.len() <= LARGEST_PACKED {
        return packed;
    }
    credentials.earlier.clear();
    gzip_base64(&json!(credentials).to_string())
}

/// Checks that the bundle and the credentials each fit in a secret. Its fake pins compress no better than real ones.
pub fn check_size(broker: &Broker, bundle: &Bundle) -> Result<(), String> {
    let stand_in = |field: &str| Pin {
        id: format!("{field}{:.8}", digest(field)),
        version: digest(field.repeat(2)) + &digest(field.repeat(3)),
    };
    let pins = broker.secrets().map(|(field, secret)| (secret.store.clone(), stand_in(&field))).collect();
    let inputs = Inputs::of(broker, &pins);
    let credentials =
        broker.reloads.then(|| pack_credentials(Credentials::declared(broker, &inputs, &secrets(broker, &pins))));
    let revision = pack(broker, bundle, &restarts::of_revision(broker, &inputs), &pins);
    let size = revision.len().max(credentials.unwrap_or_default().len()) + SLACK;
    if size <= LARGEST_PACKED {
        Ok(())
    } else {
        Err(format!("makes a bundle of {size} bytes when compressed, and the limit is {LARGEST_PACKED}"))
    }
}

/// Returns the user data for `RunInstances`, gzipped and in base64. cloud-init unzips it by itself.
pub fn script(payload: &Payload, launch: &Launch) -> String {
    let (inline, secret) = match payload {
        Payload::Inline(packed) => (Some(packed), None),
        Payload::Secret(name) => (None, Some(name)),
    };
    let Launch { region, private_address, volume, may_format, is_repair, agent_in, credentials_in, proved } = launch;
    let launch = json!({
        "region": region,
        "privateAddress": private_address,
        "volume": volume,
        "mayFormat": may_format,
        "isRepair": is_repair,
        "agentIn": agent_in,
        "agentSha256": *AGENT_SHA256,
        "credentialsIn": credentials_in,
        "proved": proved,
        "packed": inline,
        "packedIn": secret,
    });
    gzip_base64(&BOOT_SCRIPT.replace("@LAUNCH@", &launch.to_string()))
}

pub fn payload_of(user_data: &str) -> Option<Payload> {
    let launch: Value = unzip_base64(user_data)?
        .lines()
        .find(|line| line.starts_with("{\"region\":"))
        .and_then(|line| serde_json::from_str(line).ok())?;
    let text = |key: &str| launch[key].as_str().map(str::to_owned);
    text("packed").map(Payload::Inline).or_else(|| text("packedIn").map(Payload::Secret))
}

pub fn inputs_in(document: &Value) -> Option<Inputs> {
    Inputs::deserialize(&document["inputs"]).ok()
}

pub fn unpack_credentials(packed: &str) -> Option<Credentials> {
    serde_json::from_str(&unzip_base64(packed)?).ok()
}

pub fn unpack(packed: &str) -> Option<Value> {
    serde_json::from_str(&unzip_base64(packed)?).ok().filter(Value::is_object)
}

pub(super) fn gzip_base64(text: &str) -> String {
    BASE64_STANDARD.encode(gzip(text))
}

fn unzip_base64(text: &str) -> Option<String> {
    gunzip(&BASE64_STANDARD.decode(text).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_inline_bundle_fits_the_limit_of_ec2() {
        let noise: Vec<u8> = std::iter::repeat_with({
            let mut rng = fastrand::Rng::with_seed(1);
            move || rng.u8(..)
        })
        .take(*LARGEST_INLINE / 4 * 3)
        .collect();
        let name = BASE64_STANDARD.encode(&noise[..384]);
        let launch = Launch {
            region: "ap-southeast-2",
            private_address: Some("172.31.255.254"),
            volume: Some("vol-0123456789abcdef0"),
            may_format: false,
            is_repair: false,
            agent_in: &name,
            credentials_in: Some(&name),
            proved: Some("001767225600-0123456789abcdef-initial"),
        };
        let user_data = script(&Payload::Inline(BASE64_STANDARD.encode(&noise)), &launch);
        let size = BASE64_STANDARD.decode(user_data).unwrap().len();
        assert!(size <= LARGEST_USER_DATA, "{size} bytes, with {} of them inline", *LARGEST_INLINE);
    }
}
