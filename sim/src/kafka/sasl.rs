//! The broker's side of a login: SCRAM-SHA-512 by RFC 5802, and MSK's IAM token in OAUTHBEARER.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use jiff::civil::DateTime;

use crate::world::after;

pub const SALT: &[u8] = b"simulated";
pub const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
const CLOCK_SKEW: Duration = Duration::from_mins(5);

pub fn salted(password: &str) -> Vec<u8> {
    let mut salted = vec![0; digest::SHA512_OUTPUT_LEN];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA512, ITERATIONS, SALT, password.as_bytes(), &mut salted);
    salted
}

fn sign(key: &[u8], text: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA512, key), text.as_bytes())
}

/// Between a client's first message and its last.
pub struct Scram {
    pub user: String,
    password: String,
    /// Both first messages.
    so_far: String,
}

impl Scram {
    /// With the challenge.
    pub fn begin(message: &str, users: &BTreeMap<String, String>) -> Option<(Self, String)> {
        let bare = message.strip_prefix("n,,")?;
        let (user, nonce) = bare.strip_prefix("n=")?.split_once(",r=")?;
        let (user, password) = users.get_key_value(&user.replace("=2C", ",").replace("=3D", "="))?;
        let challenge = format!("r={nonce}sim,s={},i={ITERATIONS}", BASE64_STANDARD.encode(SALT));
        Some((
            Self { user: user.clone(), password: password.clone(), so_far: format!("{bare},{challenge}") },
            challenge,
        ))
    }

    pub fn end(self, message: &str) -> Option<String> {
        let ((unproven, proof), salted) = (message.rsplit_once(",p=")?, salted(&self.password));
        let (whole, client_key) = (format!("{},{unproven}", self.so_far), sign(&salted, "Client Key"));
        let signature = sign(digest::digest(&digest::SHA512, client_key.as_ref()).as_ref(), &whole);
        let expected: Vec<u8> =
            client_key.as_ref().iter().zip(signature.as_ref()).map(|(key, mask)| key ^ mask).collect();
        let verifier = BASE64_STANDARD.encode(sign(sign(&salted, "Server Key").as_ref(), &whole));
        (BASE64_STANDARD.encode(expected) == proof).then(|| format!("v={verifier}"))
    }
}

/// Everything but the signature, which is checked nowhere in the simulator.
pub fn check_token(message: &str, region: &str, now: Timestamp) -> Option<()> {
    let token = message.split('\x01').find_map(|field| field.strip_prefix("auth=Bearer "))?;
    let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let query = url.strip_prefix(&format!("https://kafka.{region}.amazonaws.com/?"))?;
    let fields: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
    let signed_at =
        DateTime::strptime("%Y%m%dT%H%M%SZ", &**fields.get("X-Amz-Date")?).ok()?.in_tz("UTC").ok()?.timestamp();
    let lasts = Duration::from_secs(fields.get("X-Amz-Expires")?.parse().ok()?);
    let is_valid = fields.get("Action")? == "kafka-cluster:Connect"
        && fields.get("X-Amz-Credential")?.ends_with(&format!("/{region}/kafka-cluster/aws4_request"))
        && ["X-Amz-Signature", "User-Agent"].iter().all(|name| fields.contains_key(*name))
        && (signed_at <= after(now, CLOCK_SKEW) && now <= after(signed_at, lasts));
    is_valid.then_some(())
}
