//! Keeping each entry's manifest read, with what its Namespace and its references say now.

use std::sync::Arc;

use brokerkeeper_core::manifest::Source;
use brokerkeeper_core::resource::{Resource, ResourceId};
use tokio::time::Instant;

use super::{Entry, Registry};
use crate::client::Kube;
use crate::operator::Settings;
use crate::operator::inheritance::inherit;
use crate::operator::intake::{self, Fault};
use crate::operator::namespaces::Namespace;

impl Registry<'_> {
    pub(super) async fn read_manifests(&mut self) {
        let round = Instant::now();
        for (id, entry) in &mut self.entries {
            let is_settled = entry.resource.is_ok() && !entry.is_deleting;
            let pause = if is_settled { self.settings.idle_interval } else { self.engine.poll_interval };
            if entry.read_at.is_some_and(|at| at.elapsed() <= pause) {
                continue;
            }
            // A Namespace is often annotated a moment before its resources are applied or deleted.
            let is_fresh = |at: Instant| at >= round || (entry.read_at.is_some() && at.elapsed() <= pause);
            let resource = match self.namespaces.get(self.kube, &id.namespace, is_fresh).await {
                Ok(namespace) if entry.namespace.as_ref() == Some(&namespace) && !entry.has_references => None,
                Ok(namespace) => Some(entry.read(self.kube, id, namespace, self.settings).await),
                // If the Namespace cannot be read, what it said last time still holds.
                Err(_) if entry.namespace.is_some() => None,
                Err(error) => Some(Err(Fault::Pending(error.text))),
            };
            entry.read_at = Some(Instant::now());
            match resource {
                // If a reference cannot be resolved now, its earlier value holds, and the next round tries again.
                Some(Err(Fault::Pending(_))) if is_settled => entry.namespace = None,
                Some(resource) => entry.replace(resource),
                None => {}
            }
        }
        let entries = &self.entries;
        self.namespaces.keep_only(|name| entries.keys().any(|id| id.namespace == name));
    }
}

impl Entry {
    async fn read(
        &mut self,
        kube: &Kube,
        id: &ResourceId,
        namespace: Arc<Namespace>,
        settings: &Settings,
    ) -> Result<Arc<dyn Resource>, Fault> {
        let mut manifest = serde_json::from_str(&self.manifest).unwrap_or_default();
        inherit(&mut manifest, id, self.kind.home, self.namespace.insert(namespace), settings)?;
        // A resource that was never accepted has no claim to keep, and may name what it has no right to.
        let has_finalizer = self.has_finalizer();
        let source = Source::decode(&id.path(), manifest.to_string().as_bytes());
        let resource = intake::read(kube, self.kind, id, manifest, self.is_deleting, settings).await;
        self.has_references |= match &resource {
            Ok(resource) => resource.secret_key().is_some(),
            Err(fault) => matches!(fault, Fault::Pending(_)),
        };
        if resource.is_err() && self.readable().is_none() {
            self.salvaged =
                source.ok().and_then(|source| brokerkeeper_kinds::salvage(&source)).filter(|_| has_finalizer);
        }
        resource
    }

    fn replace(&mut self, resource: Result<Arc<dyn Resource>, Fault>) {
        self.salvaged = self.readable().filter(|_| resource.is_err()).cloned();
        self.resource = resource;
    }
}
