//! Reads manifests into resources, or into every problem that they have.

mod annotations;
mod document;
mod kind;
mod limits;
mod node;
mod problem;
mod reference;
mod shape;
mod source;
mod yaml;

use std::collections::HashMap;
use std::sync::Arc;

pub use document::Document;
pub use kind::{API_VERSION, Kind, schema_of};
pub use limits::MAX_FILE_BYTES;
pub use problem::{Problem, Problems, near_miss};
pub use reference::{Reference, references_in};
pub use source::{Source, digest_of, gather};

use crate::resource::{Header, Home, Reach, Resource, Unusable};
use limits::{MAX_PROBLEMS, MAX_VALUES, MAX_VALUES_IN_A_MANIFEST, VALUES_IN_A_HEADER};
use node::Node;
use problem::{Report, closest};

/// What a set of files declares.
#[derive(Default)]
pub struct Manifests {
    pub resources: Vec<Arc<dyn Resource>>,
    /// This many documents were skipped because they belong to other API groups.
    pub skipped: usize,
    /// These skipped documents have a kind or an API group that resembles one of ours.
    pub look_alikes: Vec<LookAlike>,
    /// The operator lists here the custom resources that exist but cannot be used as they stand.
    pub unusable: Vec<Unusable>,
    /// The operator records here the kinds that it cannot list.
    pub unlisted: Vec<(&'static str, Home)>,
    pub reach: Reach,
    /// These files have no document at all, which is also how a file looks while it is being written.
    pub empty_files: Vec<String>,
    /// These problems are about specs that are well formed but must not be created.
    pub contradictions: Vec<Problem>,
}

/// A document that was skipped, and may be one of ours with a mistake in its `apiVersion`.
pub struct LookAlike {
    pub origin: String,
    /// The names are the document's `metadata.name` and its `spec.name`.
    pub names: [Option<String>; 2],
}

pub fn load(
    kinds: &'static [&'static Kind],
    sources: impl IntoIterator<Item = Result<Source, Problem>>,
) -> Result<Manifests, Problems> {
    let mut loader = Loader { kinds, ..Loader::default() };
    for source in sources {
        match source {
            Ok(source) => loader.read_file(&source),
            Err(problem) => loader.problems.push(problem),
        }
        if loader.problems.len() >= MAX_PROBLEMS || loader.values > MAX_VALUES {
            break;
        }
    }
    let Loader { manifests, mut problems, .. } = loader;
    if problems.is_empty() && manifests.resources.is_empty() && manifests.skipped == 0 {
        let file = manifests.empty_files.first().map_or("input", String::as_str);
        problems.push(Problem::of_file(
            file,
            "there is no manifest here",
            "Point -f at files that hold YAML or JSON manifests.",
        ));
    }
    if problems.is_empty() { Ok(manifests) } else { Err(Problems(problems)) }
}

/// Reads what it can of a manifest that has problems. The result is fit only to tell what it claims and refers to.
pub fn salvage(kinds: &'static [&'static Kind], source: &Source) -> Option<Arc<dyn Resource>> {
    let mut loader = Loader { kinds, ..Loader::default() };
    loader.read_file(source);
    loader.manifests.resources.pop()
}

#[derive(Default)]
struct Loader {
    kinds: &'static [&'static Kind],
    manifests: Manifests,
    problems: Vec<Problem>,
    /// Maps each id and each claim to the indexes of the resources that have it.
    taken: HashMap<String, Vec<usize>>,
    /// The manifests read so far hold this many values.
    values: usize,
    /// The YAML tree of the current document holds this many values.
    values_in_tree: usize,
}

impl Loader {
    fn read_file(&mut self, source: &Source) {
        let mut report = Report::new(&source.name);
        let kinds = self.kinds;
        let is_our_api = |api: &str| kinds.iter().any(|kind| kind.api_version == api);
        let mut documents = yaml::Documents::new(&source.text, &is_our_api);
        let mut is_empty = true;
        while !self.has_had_enough(&report)
            && let Some(root) = documents.next(self.values, &mut report)
        {
            if !root.is_null() {
                (is_empty, self.values_in_tree) = (false, root.weight as usize);
                self.read_document(&root, &mut report);
            }
        }
        if is_empty {
            self.manifests.empty_files.push(source.name.clone());
        }
        let (problems, contradictions) = report.finish();
        self.problems.extend(problems);
        self.manifests.contradictions.extend(contradictions);
        self.manifests.contradictions.truncate(MAX_PROBLEMS);
    }

    fn has_had_enough(&self, report: &Report) -> bool {
        report.is_full() || self.values > MAX_VALUES
    }

    fn hold(&mut self, values: usize, root: &Node, report: &mut Report) {
        self.values += VALUES_IN_A_HEADER + values;
        if self.values + self.values_in_tree > MAX_VALUES {
            self.values += self.values_in_tree;
            let message = format!("the manifests up to this one have more than the limit of {MAX_VALUES} values");
            report.add(root.at, "", message, "Split the fleet over several runs, each with its own owner.");
        }
    }

    fn read_document(&mut self, root: &Node, report: &mut Report) {
        if self.has_had_enough(report) {
            return;
        }
        let text = |key: &str| root.get(key).and_then(Node::text);
        let (Some(api_version), Some(kind)) = (text("apiVersion"), text("kind")) else {
            let field = if text("apiVersion").is_none() { "apiVersion" } else { "kind" };
            return report.add(
                root.at,
                field,
                "is missing",
                "Every document needs apiVersion and kind. Move other YAML out of the paths given to -f.",
            );
        };
        if let Some(items) = root.get("items").and_then(Node::items).filter(|_| kind.ends_with("List")) {
            return items.iter().for_each(|item| self.read_document(item, report));
        }
        match self.kinds.iter().find(|ours| ours.is(api_version, kind)) {
            Some(kind) => self.read_resource(kind, root, report),
            None => self.skip_unless_misspelt(api_version, kind, root, report),
        }
    }

    /// Skips a foreign document. A misspelt one of ours is reported instead, or `--prune` would delete what it names.
    fn skip_unless_misspelt(&mut self, api_version: &str, kind: &str, root: &Node, report: &mut Report) {
        let group_of = |api_version: &str| api_version.split('/').next().unwrap_or_default().to_lowercase();
        let group = group_of(api_version.trim());
        // A group is near ours if it is a small typo, or begins with our own labels, as `kafka.services.k8s.io` does.
        let is_near = |ours: &Kind| {
            let ours = group_of(ours.api_version);
            let own_labels = ours.split('.').count().div_ceil(2);
            group.split('.').take(own_labels).eq(ours.split('.').take(own_labels))
                || (group.len() < 64 && strsim::damerau_levenshtein(&group, &ours) <= 2)
        };
        let is_groupless = !api_version.contains('/') && !api_version.contains('.');
        let at = |key: &str| root.get(key).map_or(root.at, |node| node.at);
        let is_near_any = self.kinds.iter().any(|ours| is_near(ours));
        if let Some(ours) = self.kinds.iter().find(|ours| ours.name == kind && (is_groupless || is_near_any)) {
            report.add(
                at("apiVersion"),
                "apiVersion",
                format!("{api_version:?} is not the API version of {kind}"),
                format!("Write {}.", ours.api_version),
            );
        } else if self.kinds.iter().any(|ours| group == group_of(ours.api_version)) {
            let names: Vec<&str> = self.kinds.iter().filter(|ours| is_near(ours)).map(|ours| ours.name).collect();
            report.add(at("kind"), "kind", format!("{kind:?} is not a kind of {group}"), closest(kind, &names));
        } else if kind == "List" {
            report.add(at("items"), "items", "is missing, or is not a list", "A List holds its documents under items.");
        } else {
            self.manifests.skipped += 1;
            let names: Vec<&str> = self.kinds.iter().map(|ours| ours.name).collect();
            if near_miss(kind, &names).is_some() || is_near_any {
                let name_in = |key: &str| Some(root.get(key)?.get("name")?.text()?.chars().take(256).collect());
                let origin = format!("{}:{}", report.file, root.at.line);
                self.manifests.look_alikes.push(LookAlike { origin, names: [name_in("metadata"), name_in("spec")] });
                self.hold(0, root, report);
            }
        }
    }

    fn read_resource(&mut self, kind: &'static Kind, root: &Node, report: &mut Report) {
        let read = [root.get("spec"), root.get("metadata").and_then(|metadata| metadata.get("annotations"))];
        let values: usize = read.into_iter().flatten().map(|node| node.weight as usize).sum();
        if values > MAX_VALUES_IN_A_MANIFEST {
            let message = format!("has more than the limit of {MAX_VALUES_IN_A_MANIFEST} values");
            return report.add(root.position_of("spec"), "spec", message, "Make it smaller.");
        }
        let mut document = Document::new(kind, root, report);
        let Some(resource) = (kind.read)(&mut document) else { return };
        let header = resource.header();
        let keys = [(header.id.to_string(), "metadata.name"), (header.claim.to_string(), "spec.name")];
        for (key, field) in &keys {
            let mut earlier =
                self.taken.get(key).into_iter().flatten().map(|&index| self.manifests.resources[index].header());
            // A read-only manifest may declare the same thing as the manifest that owns it.
            let both_write = |other: &Header| !other.read_only && !header.read_only;
            let is_duplicate =
                |other: &&Header| other.id == header.id || (other.place.may_be(&header.place) && both_write(other));
            if let Some(duplicate_of) = earlier.find(is_duplicate) {
                let message = format!("this is a second manifest for {key}; the first is at {}", duplicate_of.origin);
                let help = "Remove or rename one. If they are in two regions, give each a region annotation \
                    and its own metadata.name.";
                return document.problem(field, message, help);
            }
        }
        for (key, _) in keys {
            self.taken.entry(key).or_default().push(self.manifests.resources.len());
        }
        self.manifests.resources.push(resource);
        let derived = document.derived_values;
        self.hold(values + derived, root, report);
    }
}

/// Declares the structs of a spec: camel case, and every field may be left out.
#[macro_export]
macro_rules! spec_types {
    ($($item:item)*) => {
        $(
            #[derive(Clone, Debug, Default, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
            #[serde(default, rename_all = "camelCase")]
            $item
        )*
    };
}
