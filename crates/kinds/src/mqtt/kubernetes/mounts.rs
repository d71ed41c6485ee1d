//! Copies the ConfigMaps and Secrets that a user mounts, so that an edit to one reaches pods only as a new revision.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::plan::Refusal;
use brokerkeeper_core::text::digest;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::KubernetesBroker;
use super::layout::{CONFIG_MAP_KEYS, SECRET_KEYS, Source, Template};
use super::planner::Planner;

#[derive(Clone)]
pub struct Copy {
    pub source: Source,
    pub data: BTreeMap<String, ByteString>,
    pub version: String,
}

impl KubernetesBroker {
    fn of_volumes(&self) -> impl Iterator<Item = (Source, bool)> {
        let volumes = self.spec.volumes.iter().flatten().map(|volume| &volume.0);
        let holders =
            volumes.flat_map(|volume| volume["projected"]["sources"].as_array().into_iter().flatten().chain([volume]));
        holders.filter_map(Source::in_holder)
    }

    /// Returns each ConfigMap and Secret that the volumes and variables refer to, with whether it is optional.
    fn sources(&self) -> BTreeMap<Source, bool> {
        let variables = self.spec.pod_template.env.iter().flatten().map(|variable| &variable.0["valueFrom"]);
        let mut sources = BTreeMap::new();
        for (source, is_optional) in self.of_volumes().chain(variables.filter_map(Source::in_holder)) {
            *sources.entry(source).or_insert(true) &= is_optional;
        }
        sources
    }

    pub fn mounted_config_maps(&self) -> BTreeSet<String> {
        let name = |source| if let Source::ConfigMap(name) = source { Some(name) } else { None };
        self.sources().into_keys().filter_map(name).collect()
    }

    pub(super) fn mounted_secrets(&self) -> BTreeSet<String> {
        let name = |source| if let Source::Secret(name) = source { Some(name) } else { None };
        self.sources().into_keys().filter_map(name).collect()
    }

    pub(super) fn copy_name(&self, template: &Template, source: &Source) -> Option<String> {
        let index = template.copied.iter().position(|copied| copied == source)?;
        Some(format!("{}-{index}", self.revision_name(&template.revision)))
    }

    pub(super) fn mount_copies(&self, volume: &mut Value, template: &Template) {
        match volume.pointer_mut("/projected/sources").and_then(Value::as_array_mut) {
            Some(sources) => sources.iter_mut().for_each(|source| self.redirect(source, template, "secret", "name")),
            None => self.redirect(volume, template, "secret", "secretName"),
        }
    }

    pub(super) fn refer_to_copies(&self, variable: &mut Value, template: &Template) {
        if let Some(holder) = variable.get_mut("valueFrom") {
            self.redirect(holder, template, "secretKeyRef", "name");
        }
    }

    /// Rewrites a reference so that it points at the copy, whose name goes in `holder[key][name_key]`.
    fn redirect(&self, holder: &mut Value, template: &Template, key: &str, name_key: &str) {
        let copy = Source::in_holder(holder).and_then(|(source, _)| self.copy_name(template, &source));
        let Some((copy, holder)) = copy.zip(holder.as_object_mut()) else { return };
        let mut removed = CONFIG_MAP_KEYS.into_iter().chain(SECRET_KEYS).filter_map(|key| holder.shift_remove(key));
        let mut options = removed.find(Value::is_object).unwrap_or_default();
        options.get_mut("name").map(Value::take);
        options[name_key] = json!(copy);
        holder.insert(key.to_owned(), options);
    }
}

impl Planner<'_> {
    /// Reads the data to copy. A Secret's uid salts the hash of its data, so that the hash reveals nothing.
    pub fn copies(&self) -> Result<Vec<Copy>, Refusal> {
        let mut copies = Vec::new();
        for (source, is_optional) in self.broker.sources() {
            let found = match &source {
                Source::ConfigMap(name) => self.seen.config_maps.get(name).map(|map| {
                    let texts =
                        map.data.iter().flatten().map(|(key, text)| (key.clone(), ByteString(text.clone().into())));
                    (None, texts.chain(map.binary_data.clone().into_iter().flatten()).collect())
                }),
                Source::Secret(name) => (self.seen.named_secrets.get(name))
                    .map(|secret| (secret.metadata.uid.as_ref(), secret.data.clone().unwrap_or_default())),
            };
            let Some((salt, data)) = found.or(is_optional.then(Default::default)) else {
                let reason = format!("This namespace lacks {}.", source.field());
                let is_mounted = self.broker.of_volumes().any(|(mounted, _)| mounted == source);
                let field = if is_mounted { "spec.kubernetes.volumes" } else { "spec.kubernetes.podTemplate.env" };
                return Err(Refusal::invalid(field, reason, "Create it, or correct the name."));
            };
            copies.push(Copy { source, version: digest(json!([salt, data]).to_string()), data });
        }
        Ok(copies)
    }
}
