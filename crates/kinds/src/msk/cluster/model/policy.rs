//! An IAM policy document. Two are equal when they mean the same, since AWS rewrites what it is given.

use std::collections::BTreeMap;

use serde_json::Value;
use similar::TextDiff;

/// A diff takes quadratic time, so it is skipped above three times the size that AWS stores.
const LONGEST_TO_COMPARE: usize = 64 * 1024;

#[derive(Clone, Debug)]
pub struct Policy(Value);

impl Policy {
    pub fn parse(text: &str) -> Result<Self, String> {
        let document: Value =
            serde_json::from_str(text).map_err(|error| format!("is not JSON: {error} of the policy"))?;
        if document["Statement"].is_null() { Err("has no Statement".to_owned()) } else { Ok(Self(document)) }
    }

    /// Reads a policy from AWS. One that does not parse is kept as text, and then differs from every manifest.
    pub fn stored(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|_| Self(text.into()))
    }

    pub fn compact(&self) -> String {
        self.0.to_string()
    }

    pub fn pretty(&self) -> String {
        format!("{:#}\n", self.0)
    }

    /// Returns whether a statement allows every principal, with no condition.
    pub fn lets_everyone_in(&self) -> bool {
        members(&meaning("", &self.0)["Statement"]).iter().any(|statement| {
            let is_for_all =
                members(&statement["Principal"]["AWS"]).contains(&"*".into()) || !statement["NotPrincipal"].is_null();
            let has_condition = statement["Condition"].as_object().is_some_and(|tests| !tests.is_empty());
            statement["Effect"] == "Allow" && is_for_all && !has_condition
        })
    }

    /// Returns the actions that this service is not allowed. A deny with a condition may not apply, so it is ignored.
    pub fn withholds<'a>(&self, service: &str, actions: &[&'a str]) -> Vec<&'a str> {
        let statements = members(&meaning("", &self.0)["Statement"]);
        let has = |effect: &str, action: &str| {
            let covers =
                |pattern: &str| pattern.strip_suffix('*').map_or(pattern == action, |to| action.starts_with(to));
            statements.iter().any(|statement| {
                let names = |key: &str, name: &str| members(&statement["Principal"][key]).contains(&name.into());
                statement["Effect"] == effect
                    && (effect == "Allow" || statement["Condition"].is_null())
                    && (names("Service", service) || names("AWS", "*"))
                    && members(&statement["Action"]).iter().filter_map(Value::as_str).any(covers)
            })
        };
        let is_allowed = |action: &str| has("Allow", action) && !has("Deny", action);
        actions.iter().copied().filter(|action| !is_allowed(&action.to_lowercase())).collect()
    }

    /// Returns a diff of two policies. Both are normalised first, so that only a change of meaning shows.
    pub fn lines_between(from: Option<&Self>, to: Option<&Self>) -> Vec<String> {
        let [from, to] =
            [from, to].map(|policy| policy.map(|policy| format!("{:#}\n", meaning("", &policy.0))).unwrap_or_default());
        if from.len().max(to.len()) > LONGEST_TO_COMPARE {
            return Vec::new();
        }
        let difference = TextDiff::from_lines(&from, &to);
        let hunks = difference.grouped_ops(2).into_iter().map(|hunk| {
            let lines = hunk.iter().flat_map(|operation| difference.iter_changes(operation));
            lines.map(|line| format!("{} {}", line.tag(), line.value().trim_end())).collect::<Vec<_>>()
        });
        hunks.collect::<Vec<_>>().join(&"  ...".to_owned())
    }
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        meaning("", &self.0) == meaning("", &other.0)
    }
}

/// Returns the items of a policy's list, which may be written without brackets if it has only one.
fn members(list: &Value) -> Vec<Value> {
    list.as_array().cloned().unwrap_or_else(|| vec![list.clone()])
}

/// Normalises a part of a policy. `key` is the name of the field that holds `value`.
fn meaning(key: &str, value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let is_default = |name: &str, field: &Value| {
                (name == "Sid" && field == "") || (name == "Version" && field == "2008-10-17")
            };
            let sorted: BTreeMap<_, _> = fields
                .iter()
                .filter(|(name, field)| !is_default(name, field))
                .map(|(name, field)| (name.clone(), meaning(name, field)))
                .collect();
            sorted.into_iter().collect()
        }
        // Every list in a policy is a set, and a set of one may lose its brackets.
        Value::Array(items) => {
            let mut set: BTreeMap<String, Value> =
                items.iter().map(|item| meaning(key, item)).map(|item| (item.to_string(), item)).collect();
            if set.len() == 1 { set.pop_first().unwrap_or_default().1 } else { set.into_values().collect() }
        }
        Value::String(text) => match key {
            "Action" | "NotAction" => text.to_lowercase().into(),
            "Principal" | "NotPrincipal" if text == "*" => serde_json::json!({"AWS": "*"}),
            "AWS" => text.strip_suffix(":root").and_then(|account| account.rsplit(':').next()).unwrap_or(text).into(),
            _ => value.clone(),
        },
        other => other.to_string().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRITTEN: &str = r#"{"Version": "2012-10-17", "Statement": [{"Sid": "", "Effect": "Allow", "Principal": {"AWS": ["111122223333"]},
        "Action": ["kafka:GetBootstrapBrokers", "kafka:CreateVpcConnection"], "Condition": {"Bool": {"aws:SecureTransport": true}}}]}"#;
    const STORED: &str = r#"{"Statement":{"Action":["kafka:createvpcconnection","kafka:GetBootstrapBrokers"],"Effect":"Allow",
        "Condition":{"Bool":{"aws:SecureTransport":"true"}},"Principal":{"AWS":"arn:aws:iam::111122223333:root"}},"Version":"2012-10-17"}"#;

    #[test]
    fn spelling_is_not_a_difference() {
        assert_eq!(Policy::stored(WRITTEN), Policy::stored(STORED));
    }

    #[test]
    fn everyone_is_a_star_that_is_allowed_on_no_condition() {
        let is_open =
            |statement: &str| Policy::stored(&format!(r#"{{"Statement": [{{{statement}}}]}}"#)).lets_everyone_in();
        for principal in
            [r#""Principal": "*""#, r#""Principal": {"AWS": ["1", "*"]}"#, r#""NotPrincipal": {"AWS": "1"}"#]
        {
            assert!(is_open(&format!(r#""Effect": "Allow", {principal}"#)), "{principal}");
            assert!(!is_open(&format!(r#""Effect": "Deny", {principal}"#)), "{principal}");
            assert!(
                !is_open(&format!(r#""Effect": "Allow", {principal}, "Condition": {{"Bool": {{}}}}"#)),
                "{principal}"
            );
        }
        assert!(!is_open(r#""Effect": "Allow", "Principal": {"AWS": "1"}"#));
    }

    #[test]
    fn meaning_is() {
        for (from, to) in [
            ("Allow", "Deny"),
            ("111122223333", "111122223334"),
            ("\"Action", "\"NotAction"),
            ("true", "false"),
            ("GetBootstrapBrokers", "*"),
        ] {
            assert_ne!(Policy::stored(&WRITTEN.replace(from, to)), Policy::stored(STORED), "{to}");
        }
    }
}
