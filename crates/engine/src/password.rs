//! Passwords are made as their call is sent, so that no plan ever holds one.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

/// Returns a password of 192 random bits, in characters that need no quoting in a shell or a configuration file.
pub fn new_password() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)?;
    Ok(format!("p{}", BASE64_URL_SAFE_NO_PAD.encode(bytes)))
}
