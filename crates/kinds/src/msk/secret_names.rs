//! The names of users' secrets. They are stored in users' accounts, so they cannot change.

/// MSK takes no secret whose name starts otherwise. These names are stored in users' accounts, so they cannot change.
pub const SECRET_PREFIX: &str = "AmazonMSK_brokerkeeper_";

/// A cluster's name has no underscore.
pub fn secret_prefix(cluster: &str) -> String {
    format!("{SECRET_PREFIX}{cluster}_")
}

/// The cluster and the user in a secret's name.
pub fn names_in(secret: &str) -> Option<(&str, &str)> {
    secret.strip_prefix(SECRET_PREFIX)?.split_once('_')
}

pub fn is_secret_of(arn: &str, cluster: &str) -> bool {
    arn.contains(&format!(":secret:{}", secret_prefix(cluster)))
}

/// That brokerkeeper has with this login, where its name tells.
pub fn principal_of(login: Option<&str>, cluster: &str) -> Option<String> {
    let user = login.map_or(Some("ANONYMOUS"), |secret| secret.strip_prefix(&secret_prefix(cluster)))?;
    Some(format!("User:{user}"))
}
