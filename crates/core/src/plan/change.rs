//! One field, before and after.

use serde::Serialize;
use serde_json::Value;

/// A change sets one field. `Null` on either side means that the field has no value.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub field: String,
    pub from: Value,
    pub to: Value,
    /// If the value is or names a document, these lines are its diff: removed (`-`), added (`+`) and context.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
    /// When this is set, the diff says everything, so the two values are not shown.
    #[serde(skip)]
    pub is_document: bool,
}

impl Change {
    pub fn new(field: impl Into<String>, from: impl Into<Value>, to: impl Into<Value>) -> Self {
        Self { field: field.into(), from: from.into(), to: to.into(), lines: Vec::new(), is_document: false }
    }

    /// Describes a field that had no value before.
    pub fn setting(field: impl Into<String>, to: impl Into<Value>) -> Self {
        Self::new(field, Value::Null, to)
    }

    pub fn removing(field: impl Into<String>, from: impl Into<Value>) -> Self {
        Self::new(field, from, Value::Null)
    }

    pub fn of_document(self, lines: Vec<String>) -> Self {
        Self { is_document: !lines.is_empty(), lines, ..self }
    }

    /// Returns the text to show above the diff, if any is needed.
    pub fn heading(&self) -> Option<String> {
        (!self.is_document).then(|| self.values())
    }

    pub fn values(&self) -> String {
        match &self.from {
            Value::Null => Self::show(&self.to),
            from => format!("{} -> {}", Self::show(from), Self::show(&self.to)),
        }
    }

    pub fn show(value: &Value) -> String {
        match value {
            Value::Null => "(none)".to_owned(),
            Value::String(text) if !text.is_empty() => text.clone(),
            Value::Array(items) => format!("[{}]", crate::text::joined(items.iter().map(Self::show))),
            other => other.to_string(),
        }
    }

    pub fn in_short(&self) -> String {
        format!("{} {}", self.short_field(), self.values())
    }

    fn short_field(&self) -> &str {
        let field = self.field.trim_start_matches("spec.").trim_start_matches("provisioned.");
        field.trim_start_matches("brokerNodeGroupInfo.").trim_start_matches("storageInfo.ebsStorageInfo.")
    }
}
