//! One field, before and after.

use serde::Serialize;
use serde_json::Value;

/// `Null` is no value.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub field: String,
    pub from: Value,
    pub to: Value,
    /// For a value that is, or names, a document: the lines that go (`-`) and come (`+`), and some around them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
    /// The lines say all that the two values do.
    #[serde(skip)]
    pub is_document: bool,
}

impl Change {
    pub fn new(field: impl Into<String>, from: impl Into<Value>, to: impl Into<Value>) -> Self {
        Self { field: field.into(), from: from.into(), to: to.into(), lines: Vec::new(), is_document: false }
    }

    pub fn of_document(self, lines: Vec<String>) -> Self {
        Self { is_document: !lines.is_empty(), lines, ..self }
    }

    /// What to show above the lines.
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
