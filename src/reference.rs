//! Generates the manifest reference and the JSON Schema from the spec types.

use std::fmt::Write;

use brokerkeeper_core::annotation::{Annotation, COMMON_ANNOTATIONS};
use brokerkeeper_core::text::joined;
use brokerkeeper_kinds::KINDS;
use serde_json::{Value, json};

/// Returns a schema that accepts a manifest of any of our kinds.
pub fn json_schema() -> Value {
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "brokerkeeper manifest",
        "oneOf": KINDS.iter().map(|kind| kind.schema()).collect::<Vec<_>>(),
    })
}

pub fn markdown() -> String {
    let mut page = String::from(
        "# Manifest reference\n\n\
        This page is the output of `brokerkeeper schema --output markdown`. A field that a manifest leaves out is left\n\
        alone in AWS. [Manifests](manifests.md) has the file formats and limits.\n\n\
        ## Annotations of every kind\n",
    );
    annotation_table(&mut page, COMMON_ANNOTATIONS);
    for kind in KINDS {
        let spec = &kind.schema()["properties"]["spec"];
        let _ = write!(
            page,
            "\n## {}\n\n`apiVersion: {}`. {}\n\n| field under `spec` | type | meaning |\n|---|---|---|\n",
            kind.name,
            kind.api_version,
            description(spec)
        );
        field_rows(&mut page, "", spec);
        annotation_table(&mut page, kind.annotations);
    }
    page
}

fn annotation_table(page: &mut String, annotations: &[Annotation]) {
    if !annotations.is_empty() {
        page.push_str("\n| annotation | values | meaning |\n|---|---|---|\n");
    }
    for Annotation { key, values, about } in annotations {
        let values =
            if values.is_empty() { "text".to_owned() } else { joined(values.iter().map(|value| format!("`{value}`"))) };
        let _ = writeln!(page, "| `{key}` | {values} | {about} |");
    }
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

fn field_rows(page: &mut String, prefix: &str, schema: &Value) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (inner, brackets) = if field["type"] == "array" { (&field["items"], "[]") } else { (field, "") };
        let is_reference = inner["properties"]["from"].is_object();
        let is_leaf = inner["properties"].is_null() || is_reference;
        if is_leaf || !description(field).is_empty() {
            let kind = if is_reference { "`{from: {name, namespace}}`".to_owned() } else { type_name(inner) };
            let _ = writeln!(
                page,
                "| `{prefix}{name}` | {}{kind} | {} |",
                if brackets.is_empty() { "" } else { "list of " },
                description(field)
            );
        }
        // The provisioned form of a ServerlessCluster would repeat the table of Cluster.
        if !is_leaf && name != "provisioned" {
            field_rows(page, &format!("{prefix}{name}{brackets}."), inner);
        }
    }
}

fn type_name(schema: &Value) -> String {
    match (schema["enum"].as_array(), schema["type"].as_str()) {
        (Some(choices), _) => joined(choices.iter().filter_map(Value::as_str).map(|choice| format!("`{choice}`"))),
        (_, Some("object")) => "map".to_owned(),
        (_, Some("string") | None) => "text".to_owned(),
        (_, Some(other)) => other.to_owned(),
    }
}
