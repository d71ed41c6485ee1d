//! Finds where a live object differs from what we applied, and who changed it. Defaults and additions are not drift.

use k8s_openapi::Metadata;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::{Map, Value, json};

use super::labels::MANAGER;
use super::objects::Applied;
use super::observation::Live;

pub const REPLICAS: &str = "spec.replicas";
/// A list item is identified by the first of these fields that it has.
const ITEM_KEYS: [&str; 4] = ["mountPath", "containerPort", "port", "name"];

/// Who changed a field. If several field managers own it, the greatest in this order is taken to be the author.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Author<'a> {
    /// We still own the field, so admission rewrote it during our apply. Applying it again would change nothing.
    Admission,
    Person,
    /// A controller changed the field, under this field manager name.
    Controller(&'a str),
}

pub struct Difference<'a> {
    pub path: String,
    pub author: Author<'a>,
}

/// A field manager, with the part of its `managedFields` set that lies at the path being compared.
type Holder<'a> = (Author<'a>, &'a Value);

pub fn between<'a, T: Metadata<Ty = ObjectMeta>>(wanted: &Applied, live: &'a Live<T>) -> Vec<Difference<'a>> {
    let [ours, theirs] =
        [json!(wanted.annotations), json!(live.object.metadata().annotations)].map(|all| json!({"annotations": all}));
    let mut differences = compare("spec", &wanted.spec, &live.spec, &holders(live, "f:spec"));
    differences.extend(compare("metadata", &ours, &theirs, &holders(live, "f:metadata")));
    differences
}

/// Returns whether another controller, such as an autoscaler, owns the number of replicas.
pub fn is_scaled_by_another(live: &Live<StatefulSet>) -> bool {
    holders(live, "f:spec")
        .iter()
        .any(|(author, fields)| matches!(author, Author::Controller(_)) && fields["f:replicas"].is_object())
}

fn holders<'a, T: Metadata<Ty = ObjectMeta>>(live: &'a Live<T>, part: &str) -> Vec<Holder<'a>> {
    let holder = |entry: &'a ManagedFieldsEntry| {
        let author = match entry.manager.as_deref()? {
            MANAGER if entry.operation.as_deref() == Some("Apply") => Author::Admission,
            name if name == MANAGER || name.starts_with("kubectl") => Author::Person,
            name => Author::Controller(name),
        };
        Some((author, entry.fields_v1.as_ref()?.0.get(part)?))
    };
    live.object.metadata().managed_fields.iter().flatten().filter_map(holder).collect()
}

/// Descends one level in each manager's field set. An empty set owns everything below it.
fn below<'a>(holders: &[Holder<'a>], is_meant: impl Fn(&str) -> bool) -> Vec<Holder<'a>> {
    let descend = |&(author, fields): &Holder<'a>| {
        let entries = fields.as_object()?;
        let part = entries.iter().find(|(key, _)| is_meant(key)).map(|(_, part)| part);
        Some((author, part.or(entries.is_empty().then_some(fields))?))
    };
    holders.iter().filter_map(descend).collect()
}

fn compare<'a>(path: &str, wanted: &Value, live: &Value, holders: &[Holder<'a>]) -> Vec<Difference<'a>> {
    match wanted {
        Value::Object(fields) => {
            let of_field = |(name, field): (&String, &Value)| {
                let holders = below(holders, |key| key.strip_prefix("f:") == Some(name));
                compare(&format!("{path}.{name}"), field, &live[name], &holders)
            };
            fields.iter().flat_map(of_field).collect()
        }
        Value::Array(items) if items.iter().all(Value::is_object) => {
            items.iter().flat_map(|item| compare_item(path, item, live, holders)).collect()
        }
        _ if is_same(path, wanted, live) => Vec::new(),
        _ => vec![difference(path.to_owned(), holders)],
    }
}

/// Compares one list item with its closest live match. Others may have added items, so its position means nothing.
fn compare_item<'a>(list: &str, item: &Value, live: &Value, holders: &[Holder<'a>]) -> Vec<Difference<'a>> {
    let is_its_key = |key: &str| {
        let key = key.strip_prefix("k:").and_then(|key| serde_json::from_str::<Map<String, Value>>(key).ok());
        key.is_some_and(|key| key.iter().all(|(name, value)| item[name] == *value || item[name].is_null()))
    };
    let (holders, id) = (below(holders, is_its_key), ITEM_KEYS.into_iter().find(|key| !item[key].is_null()));
    let name = id.map(|id| item[id].to_string()).unwrap_or_default();
    let path = format!("{list}[{}]", name.trim_matches('"'));
    let candidates = live.as_array().into_iter().flatten().filter(|other| id.is_none_or(|id| other[id] == item[id]));
    let closest = candidates.map(|candidate| compare(&path, item, candidate, &holders)).min_by_key(Vec::len);
    closest.unwrap_or_else(|| vec![difference(path, &holders)])
}

/// Attributes a difference to its author. A field with no manager was removed, which is blamed on a person.
fn difference<'a>(path: String, holders: &[Holder<'a>]) -> Difference<'a> {
    Difference { path, author: holders.iter().map(|(author, _)| *author).max().unwrap_or(Author::Person) }
}

fn is_same(path: &str, wanted: &Value, live: &Value) -> bool {
    // The API server leaves out what is empty, false or zero.
    if live.is_null() {
        return *wanted == false || *wanted == 0 || *wanted == "";
    }
    let is_close = |(ours, theirs): (f64, f64)| (ours - theirs).abs() < 0.0009 + ours * 1e-12;
    wanted == live || (is_quantity(path) && quantity(wanted).zip(quantity(live)).is_some_and(is_close))
}

fn is_quantity(path: &str) -> bool {
    path.contains(".resources.") || path.ends_with(".sizeLimit")
}

/// Parses a Kubernetes quantity, such as `1000m`, `1.5Gi` or `2`.
pub fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    let number = text.trim_end_matches(char::is_alphabetic);
    let prefixes = ["k", "M", "G", "T", "P", "E"];
    let power = |letter: &str| {
        prefixes.iter().zip(1..).find_map(|(prefix, power)| prefix.eq_ignore_ascii_case(letter).then_some(power))
    };
    let scale = match &text[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        unit if let Some(letter) = unit.strip_suffix('i') => 1024_f64.powi(power(letter)?),
        unit => 1000_f64.powi(power(unit)?),
    };
    Some(number.parse::<f64>().ok()? * scale)
}
