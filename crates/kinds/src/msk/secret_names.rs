//! The names of users' secrets. They are stored in users' accounts, so they cannot change.

/// MSK takes only secrets whose names start with `AmazonMSK_`.
pub const SECRET_PREFIX: &str = "AmazonMSK_brokerkeeper_";

/// With `overlap`, a user's second login and its secret have this suffix. No user's own name has a `+`.
pub const SECOND: &str = "+b";
/// With `overlap`, the secret with this suffix holds the login that clients are to use.
pub const CURRENT: &str = "+current";

/// Returns the name of the user that a login, a principal or a secret belongs to.
pub fn without_suffix(name: &str) -> &str {
    name.strip_suffix(SECOND).or(name.strip_suffix(CURRENT)).unwrap_or(name)
}

/// Returns the prefix of a cluster's secrets. It is unambiguous, since a cluster's name has no underscore.
pub fn secret_prefix(cluster: &str) -> String {
    format!("{SECRET_PREFIX}{cluster}_")
}

/// Returns the cluster and the user in a secret's name.
pub fn names_in(secret: &str) -> Option<(&str, &str)> {
    secret.strip_prefix(SECRET_PREFIX)?.split_once('_')
}

pub fn is_secret_of(arn: &str, cluster: &str) -> bool {
    arn.contains(&format!(":secret:{}", secret_prefix(cluster)))
}

/// Returns the principal that brokerkeeper has with this login, if the secret's name reveals it.
pub fn principal_of(login: Option<&str>, cluster: &str) -> Option<String> {
    let user = login.map_or(Some("ANONYMOUS"), |secret| secret.strip_prefix(&secret_prefix(cluster)))?;
    Some(format!("User:{}", without_suffix(user)))
}
