//! Java properties. Two sets are equal when they give the same values, whatever their order, spacing and comments.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use brokerkeeper_core::plan::Change;

/// A configuration has no tags, so each revision names its owner in comments. This is a stored format.
pub const OWNER_LINE: &str = "# brokerkeeper.dev/owner=";
const RESOURCE_LINE: &str = "# brokerkeeper.dev/resource=";

#[derive(Clone, Debug)]
pub struct Properties {
    /// Only a revision that brokerkeeper stored has an owner.
    pub owner: Option<String>,
    /// Holds `NAMESPACE/NAME` of the manifest that stored the revision.
    pub resource: Option<String>,
    /// The text leaves out the owner and resource comments.
    pub text: String,
    values: BTreeMap<String, String>,
}

impl PartialEq for Properties {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl Properties {
    /// Parses base64, as ACK takes, or plain text. They cannot be confused: each name has a dot, and base64 has none.
    pub fn from_manifest(field: &str) -> Result<Self, String> {
        let decoded = BASE64_STANDARD
            .decode(field.split_whitespace().collect::<String>())
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        let properties = Self::parse(decoded.as_deref().unwrap_or(field));
        let is_name =
            |name: &str| name.contains('.') && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        // A folded YAML block (`>`) joins its lines with spaces.
        let holds_another = |value: &str| {
            value.split(' ').skip(1).any(|word| word.split_once('=').is_some_and(|(name, _)| is_name(name)))
        };
        match properties.values.iter().find(|(name, value)| !is_name(name) || value.is_empty() || holds_another(value))
        {
            Some((name, _)) if !is_name(name) => Err("is neither Kafka properties nor base64 of them".to_owned()),
            Some((name, value)) if value.is_empty() => Err(format!("has no value for {name}")),
            Some((name, _)) => {
                Err(format!("has a second property on the line of {name}; start the block with | and not >"))
            }
            None => Ok(properties),
        }
    }

    pub fn parse(text: &str) -> Self {
        let text = text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n");
        let after = |start| text.lines().find_map(|line| line.strip_prefix(start)).map(|rest| rest.trim().to_owned());
        let (owner, resource) = (after(OWNER_LINE), after(RESOURCE_LINE));
        let is_ours = |line: &str| line.starts_with(OWNER_LINE) || line.starts_with(RESOURCE_LINE);
        let text: String = text.split_inclusive('\n').filter(|line| !is_ours(line)).collect();
        let mut values = BTreeMap::new();
        let mut lines = text.lines().map(str::trim);
        while let Some(first) = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '!'])) {
            let mut line = first.to_owned();
            while line.ends_with('\\') {
                line.pop();
                line.push_str(lines.next().unwrap_or_default());
            }
            let (name, rest) = line.split_at(line.find(['=', ':', ' ', '\t']).unwrap_or(line.len()));
            let rest = rest.trim_start();
            let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim();
            // Kafka reads booleans in any case.
            let boolean = ["true", "false"].into_iter().find(|word| value.eq_ignore_ascii_case(word));
            values.insert(name.to_owned(), boolean.unwrap_or(value).to_owned());
        }
        Self { owner, resource, text, values }
    }

    /// Returns the text to store, with the ownership comments in front.
    pub fn signed_by(&self, owner: &str, resource: &str) -> String {
        format!("{OWNER_LINE}{owner}\n{RESOURCE_LINE}{resource}\n{}", self.text)
    }

    pub fn values(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// Returns whether a resource with no ACL is closed to every client that does not use IAM.
    pub fn requires_acls(&self) -> bool {
        self.get("allow.everyone.if.no.acl.found") == Some("false")
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }

    /// Returns each property that differs, with its old and new value. Secret values are hidden.
    fn differences<'a>(&'a self, earlier: Option<&'a Self>) -> impl Iterator<Item = (&'a str, [Option<&'a str>; 2])> {
        let names: BTreeSet<&String> =
            earlier.into_iter().chain([self]).flat_map(|properties| properties.values.keys()).collect();
        names.into_iter().filter_map(move |name| {
            let (from, to) = (earlier.and_then(|earlier| earlier.get(name)), self.get(name));
            let is_secret =
                ["password", "secret", "jaas", "keystore.key"].iter().any(|word| name.to_lowercase().contains(word));
            let shown = [from, to].map(|value| value.map(|value| if is_secret { "(hidden)" } else { value }));
            (from != to).then_some((name.as_str(), shown))
        })
    }

    pub fn changes_from(&self, earlier: Option<&Self>) -> Vec<Change> {
        let changes = self.differences(earlier);
        changes.map(|(name, [from, to])| Change::new(format!("spec.serverProperties.{name}"), from, to)).collect()
    }

    pub fn lines_changed_from(&self, earlier: Option<&Self>) -> Vec<String> {
        let line = |sign: char, name: &str, value: Option<&str>| Some(format!("{sign} {name}={}", value?));
        let lines =
            self.differences(earlier).flat_map(|(name, [from, to])| [line('-', name, from), line('+', name, to)]);
        lines.flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "auto.create.topics.enable=false\nlog.cleanup.policy=compact,delete\n";

    #[test]
    fn spelling_is_not_a_difference() {
        let untidy = "# why\r\nlog.cleanup.policy : compact,\\\r\n   delete  \r\n\r\n! old\r\nauto.create.topics.enable=true\r\nauto.create.topics.enable FALSE";
        let wrapped = format!("{}\n{}\n", &BASE64_STANDARD.encode(CLEAN)[..40], &BASE64_STANDARD.encode(CLEAN)[40..]);
        for text in [untidy, &wrapped] {
            assert_eq!(Properties::from_manifest(text).unwrap(), Properties::parse(CLEAN), "{text}");
        }
    }

    #[test]
    fn what_is_not_properties_is_refused() {
        for text in ["num.partitions=", "YXV0by5jcmVhdGUud=", "num.partitions=1 num.io.threads=8"] {
            assert!(Properties::from_manifest(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_password_is_not_shown() {
        let changes =
            Properties::parse("ssl.key.password=new").changes_from(Some(&Properties::parse("ssl.key.password=old")));
        assert_eq!(changes, [Change::new("spec.serverProperties.ssl.key.password", "(hidden)", "(hidden)")]);
    }
}
