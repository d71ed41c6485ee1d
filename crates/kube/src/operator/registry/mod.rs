//! The custom resources as last seen, and what the engine is given of them.

mod duplicates;
mod listings;
mod reading;
mod write_back;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::lock::lock;
use brokerkeeper_core::manifest::{Kind, Manifests};
use brokerkeeper_core::resource::{Goal, Home, Reach, Resource, ResourceId, Unusable, parse_wave};
use brokerkeeper_engine::declared::Declared;
use brokerkeeper_engine::engine::Engine;
use brokerkeeper_engine::report::Observer;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

use super::crds::Installed;
use super::intake::{self, ACK_FINALIZER_PREFIX, Fault};
use super::namespaces::{Namespace, Namespaces};
use super::watch::{Change, Changes};
use super::{Relay, Settings};
use crate::client::Kube;
use listings::Listings;

const FINALIZER: &str = "brokerkeeper.dev/cleanup";

pub struct Entry {
    pub kind: &'static Kind,
    watch: usize,
    pub uid: String,
    version: String,
    pub generation: Option<i64>,
    created: Option<Time>,
    finalizers: Vec<String>,
    is_deleting: bool,
    /// The status is kept as JSON text, which is a tenth of the size of a tree.
    status: Box<str>,
    /// The digest covers the manifest, the UID, and whether the resource is being deleted.
    digest: u64,
    /// The manifest is kept as JSON text too.
    manifest: Box<str>,
    /// The manifest names other objects, so it is read again from time to time.
    has_references: bool,
    /// The Namespace is as it was when the manifest was read.
    pub namespace: Option<Arc<Namespace>>,
    read_at: Option<Instant>,
    resource: Result<Arc<dyn Resource>, Fault>,
    /// This other resource has the better claim to the same thing.
    duplicate_of: Option<ResourceId>,
    /// An invalid resource keeps its claim through its last valid form, or through what could be read of it.
    salvaged: Option<Arc<dyn Resource>>,
}

pub struct Registry<'a> {
    kube: &'a Kube,
    engine: &'a Engine,
    relay: &'a Relay,
    settings: &'a Settings,
    installed: &'a [Installed],
    entries: BTreeMap<ResourceId, Entry>,
    namespaces: Namespaces,
    /// Maps each watch that is relisting to the entries that it has not listed again yet.
    unconfirmed: HashMap<usize, HashSet<ResourceId>>,
    listings: Listings,
    declared: watch::Sender<Declared>,
    /// The engine was last given this set, so an unchanged one is not sent again.
    given: (Vec<(ResourceId, Offer)>, Vec<Unlisted>),
}

type Unlisted = (&'static str, Home);

/// An offer is a resource's digest and goal, or its entry's digest if it cannot be used.
type Offer = Result<(u64, Goal), u64>;

impl Entry {
    fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| is_ours(name) && (self.is_deleting || name == FINALIZER))
    }

    /// Returns the resource for the engine, but only once the finalizer is on, so that nothing it creates is orphaned.
    fn managed(&self) -> Option<&Arc<dyn Resource>> {
        self.resource.as_ref().ok().filter(|_| self.duplicate_of.is_none() && self.has_finalizer())
    }

    fn readable(&self) -> Option<&Arc<dyn Resource>> {
        self.resource.as_ref().ok().or(self.salvaged.as_ref())
    }

    /// Describes an entry that the engine does not get. One that will go without any cleanup claims nothing.
    fn as_unusable(&self, id: &ResourceId) -> Unusable {
        let is_leaving = self.is_deleting && (self.duplicate_of.is_some() || !self.has_finalizer());
        Unusable {
            id: id.clone(),
            wave: self.wave(),
            is_inside_a_cluster: matches!(self.kind.home, Home::InsideCluster { .. }),
            salvaged: self.readable().filter(|_| !is_leaving).cloned(),
        }
    }

    /// Returns the fault that keeps the resource from the engine.
    fn fault(&self) -> Option<Fault> {
        let of_duplicate = |duplicate_of: &ResourceId| {
            Fault::Invalid(format!(
                "spec.name: {duplicate_of} is older or has it already, and declares the same thing in AWS. To hand it over, annotate that one with {} and {}.",
                Annotation::HAND_OVER_TO.key,
                Annotation::HAND_OVER_AS.key
            ))
        };
        self.resource.as_ref().err().cloned().or_else(|| self.duplicate_of.as_ref().map(of_duplicate))
    }

    /// Returns whether the spec has any field other than `name`.
    pub fn has_spec(&self) -> bool {
        let manifest: Value = serde_json::from_str(&self.manifest).unwrap_or_default();
        manifest["spec"].as_object().is_some_and(|spec| spec.keys().any(|field| field != "name"))
    }

    /// Reads the wave annotation alone, for a manifest that cannot be read as a whole.
    fn wave(&self) -> Option<i32> {
        let manifest: Value = serde_json::from_str(&self.manifest).ok()?;
        parse_wave(manifest["metadata"]["annotations"][Annotation::WAVE.key].as_str()?.trim()).ok()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.status).unwrap_or_default()
    }

    pub fn as_owner(&self, id: &ResourceId) -> OwnerReference {
        let (api_version, kind) = (self.kind.api_version.to_owned(), self.kind.name.to_owned());
        OwnerReference { api_version, kind, name: id.name.clone(), uid: self.uid.clone(), ..OwnerReference::default() }
    }

    fn reference(&self, id: &ResourceId) -> ObjectReference {
        let OwnerReference { api_version, kind, name, uid, .. } = self.as_owner(id);
        let [api_version, kind, name, uid, namespace] = [api_version, kind, name, uid, id.namespace.clone()].map(Some);
        ObjectReference { api_version, kind, name, uid, namespace, ..ObjectReference::default() }
    }
}

/// Returns whether we remove this finalizer. ACK's counts too, since its controller is no longer there to do so.
fn is_ours(finalizer: &str) -> bool {
    finalizer == FINALIZER || finalizer.starts_with(ACK_FINALIZER_PREFIX)
}

fn id_of(kind: &Kind, object: &DynamicObject) -> ResourceId {
    ResourceId { kind: kind.name, namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
}

impl<'a> Registry<'a> {
    pub fn new(
        kube: &'a Kube,
        engine: &'a Engine,
        relay: &'a Relay,
        settings: &'a Settings,
        installed: &'a [Installed],
    ) -> (Self, watch::Receiver<Declared>) {
        let (declared, receiver) = watch::channel(Declared::new(Manifests::default()));
        let registry = Self {
            kube,
            engine,
            relay,
            settings,
            installed,
            entries: BTreeMap::new(),
            namespaces: Namespaces::default(),
            unconfirmed: HashMap::new(),
            listings: Listings::default(),
            declared,
            given: Default::default(),
        };
        (registry, receiver)
    }

    pub async fn run(mut self, mut changes: Changes) {
        loop {
            tokio::select! {
                Some((watch, change)) = changes.stream.next() => self.take(watch, change),
                () = self.relay.news.notified() => {}
                () = tokio::time::sleep(self.engine.poll_interval) => {}
            }
            // A short pause makes a burst of changes one edit to the engine, and one listing of AWS.
            tokio::time::sleep(Duration::from_millis(20)).await;
            while let Some(Some((watch, change))) = changes.stream.next().now_or_never() {
                self.take(watch, change);
            }
            // Until every kind is listed, a resource could seem to be alone with its claim, or to lack a referent.
            if self.listings.are_known(changes.watches) {
                self.read_manifests().await;
                self.declare();
                self.report_trouble();
                if self.settings.dry_run {
                    lock(&self.relay.reports).clear();
                    continue;
                }
                self.write_back().await;
                self.declare();
            }
        }
    }

    fn take(&mut self, watch: usize, change: Change) {
        match change {
            Change::Relisting => drop(self.unconfirmed.insert(
                watch,
                self.entries.iter().filter(|(_, entry)| entry.watch == watch).map(|(id, _)| id.clone()).collect(),
            )),
            Change::Relisted => {
                self.unconfirmed.remove(&watch).into_iter().flatten().for_each(|id| drop(self.entries.remove(&id)));
                self.listings.succeed(watch);
            }
            Change::Failed(kind, error) => self.listings.fail(watch, kind.name, error),
            Change::Gone(kind, object) => drop(self.entries.remove(&id_of(kind, &object))),
            Change::Present(kind, object) => self.update(watch, kind, *object),
        }
    }

    fn update(&mut self, watch: usize, kind: &'static Kind, object: DynamicObject) {
        let (id, uid, version) =
            (id_of(kind, &object), object.uid().unwrap_or_default(), object.resource_version().unwrap_or_default());
        let is_relisting = self.unconfirmed.get_mut(&watch).is_some_and(|unconfirmed| unconfirmed.remove(&id));
        // The watch can be behind the replies to our own writes.
        let is_newer = |known: &Entry| (known.version.len(), &known.version) > (version.len(), &version);
        if !is_relisting && self.entries.get(&id).is_some_and(is_newer) {
            return;
        }
        let (manifest, is_deleting) =
            (intake::manifest_of(kind, &id, &object), object.metadata.deletion_timestamp.is_some());
        let mut hasher = DefaultHasher::new();
        (&manifest, is_deleting, &uid).hash(&mut hasher);
        let mut entry = Entry {
            kind,
            watch,
            uid,
            version,
            generation: object.metadata.generation,
            created: object.creation_timestamp(),
            finalizers: object.finalizers().to_vec(),
            is_deleting,
            status: object.data["status"].to_string().into(),
            digest: hasher.finish(),
            manifest: manifest.to_string().into(),
            has_references: intake::has_references(&manifest),
            namespace: None,
            read_at: None,
            resource: Err(Fault::Pending("It has not been read yet.".to_owned())),
            duplicate_of: None,
            salvaged: None,
        };
        if let Some(known) = self.entries.remove(&id).filter(|known| known.uid == entry.uid) {
            entry.salvaged = known.readable().cloned();
            if known.digest == entry.digest {
                let Entry { namespace, read_at, resource, has_references, .. } = known;
                entry = Entry { namespace, read_at, resource, has_references, ..entry };
            }
        }
        self.entries.insert(id, entry);
    }

    /// Returns what the engine gets of an entry. A dry run adds no finalizer, so it offers the resource without one.
    fn offered<'e>(&self, entry: &'e Entry) -> Option<(&'e Arc<dyn Resource>, Goal)> {
        let skips_finalizer = self.settings.dry_run && !entry.is_deleting && entry.duplicate_of.is_none();
        let on_trial = entry.resource.as_ref().ok().filter(|_| skips_finalizer);
        let goal = if entry.is_deleting { Goal::Absent } else { Goal::Present };
        Some((entry.managed().or(on_trial)?, goal))
    }

    fn reach(&self) -> Reach {
        self.settings.platform.clone().map_or(Reach::ByArn, Reach::Platform)
    }

    fn declare(&mut self) {
        self.find_duplicates();
        let withheld: Vec<_> = self.entries.iter().filter(|(_, entry)| self.offered(entry).is_none()).collect();
        let faulty = withheld.iter().copied().filter(|(_, entry)| entry.fault().is_some());
        *lock(&self.relay.unusable) = faulty.map(|(id, _)| id.clone()).collect();
        let version = |entry| self.offered(entry).map(|(resource, goal)| (resource.header().digest, goal));
        let summary: Vec<_> =
            self.entries.iter().map(|(id, entry)| (id.clone(), version(entry).ok_or(entry.digest))).collect();
        let (errors, kinds) = (self.listings.unlisted(), self.installed.iter().map(|installed| installed.kind));
        let unlisted: Vec<_> =
            kinds.filter(|kind| errors.contains_key(kind.name)).map(|kind| (kind.name, kind.home)).collect();
        if (&summary, &unlisted) == (&self.given.0, &self.given.1) {
            return;
        }
        let leaving = summary.iter().filter(|(_, version)| matches!(version, Ok((_, Goal::Absent))));
        let resources = self.entries.values().filter_map(|entry| Some(self.offered(entry)?.0.clone())).collect();
        let unusable = withheld.into_iter().map(|(id, entry)| entry.as_unusable(id)).collect();
        let manifests =
            Manifests { resources, unusable, unlisted: unlisted.clone(), reach: self.reach(), ..Manifests::default() };
        self.declared.send_replace(Declared::new(manifests).deleting(leaving.map(|(id, _)| id.clone()).collect()));
        self.given = (summary, unlisted);
    }

    /// Reports unlisted kinds and faulty resources, since the engine reports nothing about what it is not given.
    fn report_trouble(&self) {
        self.relay.unlisted(&self.listings.unlisted());
        for (id, entry) in self.entries.iter().filter(|(_, entry)| !entry.is_deleting || entry.has_finalizer()) {
            if let Some(fault) = entry.fault() {
                self.relay.tell_unmanaged(id, entry.wave(), fault);
            }
        }
    }
}
