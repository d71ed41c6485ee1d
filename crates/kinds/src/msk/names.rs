//! How manifests name things: MSK's names and ARNs, EC2's ids, and ACK's references.

use std::collections::BTreeSet;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::plan::Refusal;
use brokerkeeper_core::resource::{Claim, Header};

pub fn unresolved(field: String) -> Refusal {
    Refusal::invalid(
        field,
        "It names a Kubernetes resource, which cannot be looked up from files.",
        "Write the id or ARN in the field beside it.",
    )
}

/// Returns the name in `arn:PARTITION:kafka:REGION:ACCOUNT:TYPE/NAME/ID`.
pub fn name_in<'a>(arn: &'a str, resource_type: &str) -> Option<&'a str> {
    let ["arn", _, "kafka", _, _, resource] = arn.splitn(6, ':').collect::<Vec<_>>()[..] else { return None };
    let (name, _id) = resource.strip_prefix(resource_type)?.strip_prefix('/')?.split_once('/')?;
    Some(name)
}

pub fn check_arn(document: &mut Document, field: &str, arn: Option<&str>, resource_type: &str) {
    if let Some(arn) = arn.filter(|arn| name_in(arn, resource_type).is_none()) {
        document.problem(
            field,
            format!("{arn:?} is not the ARN of an MSK {resource_type}"),
            format!("It looks like arn:aws:kafka:REGION:ACCOUNT:{resource_type}/NAME/ID."),
        );
    }
}

/// Returns the resource's name in AWS, from `spec.name` or the adoption annotation, and sets the header's claim.
pub fn read_name(
    document: &mut Document,
    header: &mut Header,
    declared: Option<&str>,
    resource_type: &str,
) -> Option<String> {
    check_arn(document, &Annotation::ADOPTION_FIELDS.field(), header.adopts_arn.as_deref(), resource_type);
    let adopted =
        header.adopts_arn.as_deref().and_then(|arn| name_in(arn, resource_type)).or(header.adopts_name.as_deref());
    document.require("spec.name", declared.or(adopted).is_some());
    let name = declared.or(adopted)?.to_owned();
    if let Some(adopted) = adopted.filter(|adopted| *adopted != name) {
        document.problem(
            "spec.name",
            format!("is {name:?}, and the adoption annotation names {adopted:?}"),
            "Make them agree.",
        );
    }
    let is_well_formed = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if !is_well_formed || name.len() > 64 {
        document.problem(
            "spec.name",
            format!("{name:?} is not a name that MSK accepts"),
            "Use up to 64 letters, digits and hyphens, and start with a letter or digit.",
        );
    }
    header.claim = Claim::new(resource_type, &name);
    Some(name)
}

/// Checks that each id starts with `prefix` and is listed once.
pub fn check_ids(document: &mut Document, field: &str, ids: Option<&[String]>, prefix: &str) {
    let mut seen = BTreeSet::new();
    for (index, id) in ids.into_iter().flatten().enumerate() {
        if !id.starts_with(prefix) || id.contains(|c: char| c.is_whitespace() || ",*?".contains(c)) {
            document.problem(
                &format!("{field}[{index}]"),
                format!("{id:?} is not one id that starts with {prefix}"),
                "Write one id in each item.",
            );
        } else if !seen.insert(id) {
            document.problem(&format!("{field}[{index}]"), format!("{id} is listed twice"), "Remove one.");
        }
    }
}

pub fn set_of(list: Option<&[String]>) -> BTreeSet<String> {
    list.into_iter().flatten().cloned().collect()
}

pub fn list_value(set: &BTreeSet<String>) -> serde_json::Value {
    set.iter().map(String::as_str).collect()
}
