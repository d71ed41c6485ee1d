//! Regions and roles.

/// A place says where a manifest points. A field that is `None` means the session's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub region: Option<String>,
    /// The role is the ARN of an IAM role to assume.
    pub role: Option<String>,
}

impl Place {
    /// Returns whether the two could be one place. Offline, the default region and account could be any.
    pub fn may_be(&self, other: &Self) -> bool {
        let may_agree =
            |ours: Option<&str>, theirs: Option<&str>| ours.zip(theirs).is_none_or(|(ours, theirs)| ours == theirs);
        may_agree(self.region.as_deref(), other.region.as_deref()) && may_agree(self.account(), other.account())
    }

    pub fn account(&self) -> Option<&str> {
        account_of(self.role.as_deref()?)
    }
}

/// Where the resources of a kind live. The rules that hold across kinds go by this, and never by a kind's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    /// The kind is an MSK resource that needs no cluster.
    Region,
    /// The kind is an MSK resource that connects to a cluster, and so is deleted before the cluster.
    BesideCluster { has_teams: bool },
    /// The kind exists only in Kafka. If it holds data, it is deleted only when its own manifest says so.
    InsideCluster { holds_data: bool },
    /// The kind runs on instances or pods of its own. `kubectl scale` sets the field at this path.
    OwnMachines { replicas_path: &'static str },
}

impl Home {
    pub fn needs_a_cluster(self) -> bool {
        matches!(self, Self::BesideCluster { .. } | Self::InsideCluster { .. })
    }

    /// Returns whether a team can admit a manifest of the kind to a cluster of another namespace.
    pub fn has_teams(self) -> bool {
        matches!(self, Self::BesideCluster { has_teams: true } | Self::InsideCluster { .. })
    }
}

/// Where a thing is, or was, known to be.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub region: String,
    pub account: Option<String>,
    /// The ARN is `None` until the thing has been seen there.
    pub arn: Option<String>,
}

impl Location {
    pub fn of(arn: &str) -> Option<Self> {
        let ["arn", _, _, region, account, _] = arn.splitn(6, ':').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            region: parse_region(region).ok()?,
            account: parse_account(account).ok(),
            arn: Some(arn.to_owned()),
        })
    }

    pub fn may_be(&self, other: &Self) -> bool {
        let accounts = self.account.as_ref().zip(other.account.as_ref());
        self.region == other.region && accounts.is_none_or(|(ours, theirs)| ours == theirs)
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.account {
            _ if self.region.is_empty() => f.write_str("Kubernetes"),
            Some(account) => write!(f, "the region {} of the account {account}", self.region),
            None => write!(f, "the region {}", self.region),
        }
    }
}

pub fn parse_account(text: &str) -> Result<String, String> {
    let is_account = text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit());
    is_account.then(|| text.to_owned()).ok_or_else(|| format!("{text:?} is not the twelve digits of an account"))
}

/// Checks the name of a region. It becomes part of a host name, so nothing else may pass for one.
pub fn parse_region(text: &str) -> Result<String, String> {
    let is_label = text.contains('-') && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if is_label && text.ends_with(|c: char| c.is_ascii_digit()) {
        Ok(text.to_owned())
    } else {
        Err(format!("{text:?} is not the name of a region"))
    }
}

/// Returns the account in a role's ARN, or `None` if the text is no such ARN.
fn account_of(arn: &str) -> Option<&str> {
    let ["arn", _, "iam", "", account, name] = arn.splitn(6, ':').collect::<Vec<_>>()[..] else { return None };
    (parse_account(account).is_ok() && name.starts_with("role/") && !name.contains(char::is_whitespace))
        .then_some(account)
}

pub fn parse_role(text: &str) -> Result<String, String> {
    account_of(text).map(|_| text.to_owned()).ok_or_else(|| format!("{text:?} is not the ARN of a role"))
}
