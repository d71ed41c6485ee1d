//! One manifest of ours, as its kind reads it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Kind;
use super::limits::BYTES_IN_A_VALUE;
use super::node::Node;
use super::problem::Report;
use super::shape::Shaper;
use crate::key::Key;
use crate::resource::{Header, Location, ResourceId};

pub struct Document<'a, 'file> {
    pub(super) kind: &'static Kind,
    root: &'a Node,
    report: &'a mut Report<'file>,
    broken: Vec<String>,
    /// The JSON has only the parts of the manifest that fit the schema.
    json: Value,
    /// This counts what the resource keeps in memory beside its spec, in the unit of `MAX_VALUES`.
    pub(super) derived_values: usize,
}

impl<'a, 'file> Document<'a, 'file> {
    pub(super) fn new(kind: &'static Kind, root: &'a Node, report: &'a mut Report<'file>) -> Self {
        let mut broken = Vec::new();
        let json = Shaper { report, broken: &mut broken }.read(root, kind.schema(), "").unwrap_or_default();
        Self { kind, root, report, broken, json, derived_values: 0 }
    }

    /// Returns the spec, without the fields that were reported as problems.
    pub fn spec<T: DeserializeOwned + Default>(&mut self) -> T {
        if self.json["spec"].is_null() {
            return T::default();
        }
        T::deserialize(&self.json["spec"]).unwrap_or_else(|error| {
            if self.broken.is_empty() {
                self.problem("spec", error.to_string(), "Compare it with the manifest reference.");
            }
            // The default spec is not what the user wrote, so later problems with it are suppressed.
            self.broken.push("spec".to_owned());
            T::default()
        })
    }

    /// Reports a problem, unless that field has one already.
    pub fn problem(&mut self, field: &str, message: impl Into<String>, help: impl Into<String>) {
        let is_within = |broken: &String| {
            field.strip_prefix(broken.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        // A list that lost an invalid item has the wrong length, so checks on the list would mislead.
        let lost_an_item = |broken: &String| broken.strip_prefix(field).is_some_and(|rest| rest.starts_with('['));
        if !self.report.is_full() && !self.broken.iter().any(|broken| is_within(broken) || lost_an_item(broken)) {
            self.report.add(self.root.position_of(field), field, message, help);
        }
    }

    /// Records a spec that is well formed but must not be created. `validate` reports it. The
    /// other commands leave it to the planner, which knows what exists and stops only that resource.
    pub fn contradiction(&mut self, field: &str, message: &str, help: &str) {
        self.report.add_contradiction(self.root.position_of(field), field, message, help);
    }

    /// Counts text that was made from the spec toward the limit of a run.
    pub fn keeps(&mut self, bytes: usize) {
        self.derived_values += bytes / BYTES_IN_A_VALUE;
    }

    pub fn require(&mut self, field: &str, is_present: bool) {
        if !is_present {
            self.problem(field, "is required", "Add it.");
        }
    }

    pub fn annotations(&self) -> BTreeMap<String, String> {
        let annotations = self.json["metadata"]["annotations"].as_object().into_iter().flatten();
        annotations.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.trim().to_owned()))).collect()
    }

    /// Reads the header, which all kinds have in common. The kind adds the claim.
    pub fn header(&mut self) -> Header {
        let metadata = |key: &str| self.json["metadata"][key].as_str().map(str::to_owned);
        let namespace =
            metadata("namespace").filter(|namespace| !namespace.is_empty()).unwrap_or_else(|| "default".to_owned());
        let id = ResourceId { kind: self.kind.name, namespace, name: metadata("name").unwrap_or_default() };
        for (field, name) in [("metadata.name", &id.name), ("metadata.namespace", &id.namespace)] {
            if !is_name(name) {
                self.problem(field, format!("{name:?} is not a valid name"), "Use letters, digits, hyphens and dots.");
            }
        }
        if id.path().len() > 255 {
            self.problem(
                "metadata.name",
                "is too long: with its namespace it must fit a tag of 255 characters",
                "Shorten it.",
            );
        }
        let status_arn = ["status", "ackResourceMetadata", "arn"].iter().try_fold(self.root, |node, key| node.get(key));
        let status_arn = status_arn.and_then(Node::text).filter(|arn| Location::of(arn).is_some());
        let mut hasher = DefaultHasher::new();
        (&self.json["spec"], self.annotations()).hash(&mut hasher);
        let mut header = Header {
            origin: format!("{}:{}", self.report.file, self.root.at.line),
            family: self.kind.family,
            digest: hasher.finish(),
            fingerprint: Some(Key::of((&self.json["spec"], self.reviewed_annotations()))),
            status_arn: status_arn.map(str::to_owned),
            uid: self.root.get("metadata").and_then(|metadata| metadata.get("uid")?.text()).map(str::to_owned),
            ..Header::new(id)
        };
        self.read_annotations(&mut header);
        header
    }
}

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}
