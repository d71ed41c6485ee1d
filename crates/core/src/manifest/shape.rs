//! Reads a YAML tree as the JSON that a schema asks for.
//!
//! The schema, not YAML's guess, decides what a scalar is. What does not fit is reported and left
//! out, so that the rest can still be checked in the same pass.

use serde_json::{Map, Value};

use super::node::{Content, Entry, Node};
use super::problem::{Report, closest, near_miss};

pub struct Shaper<'a, 'file> {
    pub report: &'a mut Report<'file>,
    /// These paths were reported or misspelt, so a later check that finds them absent stays silent.
    pub broken: &'a mut Vec<String>,
}

impl Shaper<'_, '_> {
    pub fn read(&mut self, node: &Node, schema: &Value, path: &str) -> Option<Value> {
        if self.report.is_full() {
            return None;
        }
        let result = match (&node.custom_tag, type_of(schema)) {
            (Some(tag), _) => Err((
                format!("has the tag {tag}, which brokerkeeper cannot resolve"),
                "Write the value itself.".to_owned(),
            )),
            (_, "object") if schema["x-kubernetes-preserve-unknown-fields"] == true && node.entries().is_some() => {
                Ok(free_form(node))
            }
            (_, "object") => node
                .entries()
                .map(|entries| self.object(node, entries, schema, path))
                .ok_or_else(|| mismatch(node, "a map", "Write its fields on the lines below, indented.")),
            (_, "array") => node
                .items()
                .map(|items| self.list(items, &schema["items"], path))
                .ok_or_else(|| mismatch(node, "a list", "Start each item with \"- \" on its own line.")),
            (_, kind) => node
                .text()
                .ok_or_else(|| mismatch(node, "a single value", "Write one value; \"\" is empty text."))
                .and_then(|text| scalar(text, kind, schema)),
        };
        result.map_err(|(message, help)| self.reject(node, path, message, help)).ok()
    }

    fn reject(&mut self, node: &Node, path: &str, message: String, help: String) {
        self.report.add(node.at, path, message, help);
        self.broken.push(path.to_owned());
    }

    fn list(&mut self, items: &[Node], schema: &Value, path: &str) -> Value {
        items
            .iter()
            .enumerate()
            .filter_map(|(index, item)| self.read(item, schema, &format!("{path}[{index}]")))
            .collect()
    }

    fn object(&mut self, node: &Node, entries: &[Entry], schema: &Value, path: &str) -> Value {
        let child = |name: &str| child_path(path, name);
        let mut fields = Map::new();
        for entry in entries {
            let name = entry.name();
            let value = match (schema["properties"].get(name), &schema["additionalProperties"]) {
                // As in Kubernetes, a field with no value is a field left out.
                (Some(field), _) if entry.value.is_null() || is_opaque(field) => None,
                (Some(field), _) => self.read(&entry.value, field, &child(name)),
                (None, Value::Object(_)) if name.is_empty() || name.contains(char::REPLACEMENT_CHARACTER) => {
                    let help = "Write it as text, and save the file as UTF-8.";
                    self.reject(&entry.key, &child(name), "is not usable as a key".into(), help.into());
                    None
                }
                (None, values @ Value::Object(_)) => self.read(&entry.value, values, &child(name)),
                (None, _) if self.report.is_full() => None,
                (None, _) => {
                    let known = field_names(schema);
                    self.broken.extend(near_miss(name, &known).map(child));
                    let help = misplaced(name, schema, path).unwrap_or_else(|| closest(name, &known));
                    self.report.add(entry.key.at, &child(name), "is not a known field", help);
                    None
                }
            };
            fields.extend(value.map(|value| (name.to_owned(), value)));
        }
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !fields.contains_key(name) && !self.broken.contains(&child(name)) {
                self.reject(node, &child(name), "is required".into(), "Add it.".into());
            }
        }
        fields.into()
    }
}

/// Converts YAML that has no schema, because it is passed on to Kubernetes as it is.
fn free_form(node: &Node) -> Value {
    match &*node.content {
        Content::Null => Value::Null,
        Content::Scalar(text) => {
            serde_json::from_str(text).ok().filter(|_| node.is_plain).unwrap_or_else(|| (**text).into())
        }
        Content::List(items) => items.iter().map(free_form).collect(),
        Content::Map(entries) => entries.iter().map(|entry| (entry.name(), free_form(&entry.value))).collect(),
    }
}

/// Returns whether the field is accepted without being read, as `status` is.
fn is_opaque(schema: &Value) -> bool {
    *schema == Value::Bool(true)
}

fn child_path(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

fn field_names(schema: &Value) -> Vec<&str> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect()
}

/// Returns help for a field that exists deeper in the schema, and so is probably indented wrongly.
fn misplaced(name: &str, schema: &Value, path: &str) -> Option<String> {
    schema["properties"].as_object()?.iter().find_map(|(parent, inner)| {
        let path = child_path(path, parent);
        if inner["properties"].get(name).is_some() {
            Some(format!("Did you mean {path}.{name}?"))
        } else {
            misplaced(name, inner, &path)
        }
    })
}

fn type_of(schema: &Value) -> &str {
    schema["type"].as_str().unwrap_or("string")
}

type Mistake = (String, String);

fn mismatch(node: &Node, wanted: &str, help: &str) -> Mistake {
    (
        if node.is_null() { format!("has no value, and must be {wanted}") } else { format!("must be {wanted}") },
        help.to_owned(),
    )
}

fn scalar(text: &str, kind: &str, schema: &Value) -> Result<Value, Mistake> {
    match kind {
        "integer" => integer(text, schema),
        "number" => (text.trim().parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from))
            .ok_or_else(|| (format!("{text:?} is not a number"), "Write digits only, with no unit.".to_owned())),
        "boolean" => boolean(text)
            .map(Value::from)
            .ok_or_else(|| (format!("{text:?} is not true or false"), "Write true or false.".to_owned())),
        _ if text.contains(char::REPLACEMENT_CHARACTER) => {
            Err(("has bytes that are not UTF-8".into(), "Save the file as UTF-8.".into()))
        }
        _ => match schema["enum"].as_array() {
            Some(choices) if !choices.iter().any(|choice| choice == text) => Err((
                format!("{text:?} is not one of the allowed values"),
                closest(text, &choices.iter().filter_map(Value::as_str).collect::<Vec<_>>()),
            )),
            _ => Ok(text.into()),
        },
    }
}

/// Parses a boolean with the spellings of YAML 1.1, which is what kubectl reads.
pub fn boolean(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn integer(text: &str, schema: &Value) -> Result<Value, Mistake> {
    let trimmed = text.trim();
    let digits = trimmed.strip_suffix(".0").unwrap_or(trimmed).replace('_', "");
    let (least, most) =
        (schema["minimum"].as_i64().unwrap_or(0), schema["maximum"].as_i64().unwrap_or(i32::MAX.into()));
    match digits.parse::<i64>() {
        Ok(_) if digits.len() > 1 && digits.starts_with('0') => {
            Err((format!("{text:?} is octal to some tools and decimal to others"), "Remove the leading zero.".into()))
        }
        Ok(number) if (least..=most).contains(&number) => Ok(number.into()),
        Ok(number) => Err((format!("{number} is out of range"), format!("Write a number from {least} to {most}."))),
        Err(_) => Err((format!("{text:?} is not a whole number"), "Write digits only, with no unit.".into())),
    }
}
