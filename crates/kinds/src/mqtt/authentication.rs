//! Reads `spec.authentication`.

use std::collections::BTreeMap;

use brokerkeeper_core::manifest::Document;

use super::broker::{Content, JWT_SECRET_FIELD, Jwt, JwtKey};
use super::fields::{check_file, read_secret};
use super::spec::{HttpSpec, JwtSpec};

const JWT: &str = "spec.authentication.jwt";
const LONGEST_TEXT: usize = 1024;

pub fn read_jwt(document: &mut Document, spec: JwtSpec, files: &BTreeMap<String, Content>) -> Jwt {
    let JwtSpec { public_key, secret_from, jwks_url, issuer, audience } = spec;
    check_file(document, &format!("{JWT}.publicKey"), &public_key, files);
    let key = match (public_key, secret_from, jwks_url) {
        (Some(file), None, None) => JwtKey::Public(file),
        (None, Some(source), None) => JwtKey::Shared(read_secret(document, JWT_SECRET_FIELD, source)),
        (None, None, Some(address)) => JwtKey::Jwks(url(document, &format!("{JWT}.jwksURL"), address, &["https://"])),
        _ => {
            document.problem(
                JWT,
                "needs exactly one of publicKey, secretFrom and jwksURL",
                "Say what signs the tokens.",
            );
            JwtKey::Public(String::new())
        }
    };
    let claims = [("iss", "issuer", issuer), ("aud", "audience", audience)];
    let read =
        |(claim, name, value): (_, _, Option<String>)| Some((claim, plain(document, &format!("{JWT}.{name}"), value?)));
    Jwt { key, claims: claims.into_iter().filter_map(read).collect() }
}

pub fn read_http(document: &mut Document, HttpSpec { url: address }: HttpSpec) -> String {
    url(document, "spec.authentication.http.url", address.unwrap_or_default(), &["https://", "http://"])
}

fn url(document: &mut Document, field: &str, address: String, schemes: &[&str]) -> String {
    let rest = schemes.iter().find_map(|scheme| address.strip_prefix(scheme));
    if rest.is_none_or(|rest| rest.is_empty() || rest.contains(['@', '?', '#'])) {
        let message = format!("must start with {}, and have no credentials or query", schemes.join(" or "));
        document.problem(field, message, "It is not kept as a secret.");
        return address;
    }
    plain(document, field, address)
}

/// Checks that the text can stand between double quotes in any engine's files without escaping.
fn plain(document: &mut Document, field: &str, text: String) -> String {
    let is_plain = |c: char| c.is_ascii_graphic() && !"\"\\${}".contains(c);
    if text.is_empty() || text.len() > LONGEST_TEXT || !text.chars().all(is_plain) {
        let help = format!("Use up to {LONGEST_TEXT} ASCII characters, with no space and none of \" \\ $ {{ }}.");
        document.problem(field, "is empty or too long, or has a character that is not allowed here", help);
    }
    text
}
