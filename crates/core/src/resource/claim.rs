//! The thing in AWS that a manifest declares.

use std::fmt;

use serde::{Serialize, Serializer};

/// A claim names a thing that only one manifest may manage, such as `cluster orders` or `topic events of orders`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Claim {
    noun: Box<str>,
    pub name: Box<str>,
    cluster: Option<Box<str>>,
}

impl Claim {
    pub fn new(noun: &str, name: &str) -> Self {
        Self { noun: noun.into(), name: name.into(), cluster: None }
    }

    pub fn inside(self, cluster: &str) -> Self {
        Self { cluster: Some(cluster.into()), ..self }
    }

    /// Returns false only if the ARN is of the same sort of thing, and has another name in it.
    pub fn may_be(&self, arn: &str) -> bool {
        let mut parts = arn.splitn(6, ':').last().unwrap_or_default().split('/');
        let is_same_sort = parts.next() == Some(&self.noun);
        // The ARN of a thing inside a cluster has the cluster's name first, and its own last.
        let name = if self.cluster.is_some() { parts.next_back() } else { parts.next() };
        !is_same_sort || name == Some(&self.name)
    }
}

/// This text goes into the keys that users store as approvals, so it cannot change.
impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.noun, self.name)?;
        self.cluster.iter().try_for_each(|cluster| write!(f, " of {cluster}"))
    }
}

impl Serialize for Claim {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_name_of_the_same_sort_rules_an_arn_out() {
        let arn = |resource: &str| format!("arn:aws:kafka:us-east-1:123456789012:{resource}");
        let (cluster, topic) = (Claim::new("cluster", "orders"), Claim::new("topic", "events").inside("orders"));
        assert!(cluster.may_be(&arn("cluster/orders/1")) && !cluster.may_be(&arn("cluster/other/1")));
        assert!(topic.may_be(&arn("topic/orders/1/events")) && !topic.may_be(&arn("topic/events/1/other")));
        assert!(topic.may_be(&arn("cluster/other/1")));
        assert_eq!(serde_json::json!(topic), "topic events of orders");
    }
}
