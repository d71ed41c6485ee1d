//! The dispatch tables for every kind and every call, generated from the one list of kinds.

use std::any::{Any, TypeId};
use std::sync::Arc;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::manifest::Kind;
use brokerkeeper_core::plan::Action;
use brokerkeeper_core::resource::Resource;
use brokerkeeper_engine::driver::{Existing, Receipt, Remote, Reply, Search};
use brokerkeeper_kinds::msk::cluster::ClusterClient;
use brokerkeeper_kinds::{mqtt, msk};
use tokio::time::Instant;

use super::remote::InAws;
use crate::client::{Aws, Session, Writer};
use crate::conformance::{Scenario, Setup, Stage};
use crate::kind::{AwsCall, Imported, Importer, ManagedKind, Untagged};

type Reach = fn(Arc<dyn Resource>, Arc<Aws>, Arc<Session>) -> Option<Arc<dyn Remote>>;
type Sender = for<'a> fn(&'a dyn Action, &'a Writer<'a>) -> Option<Reply<'a, Receipt>>;

/// The functions of one [`ManagedKind`], with its type erased.
pub struct Entry {
    pub resource: TypeId,
    pub manifests: &'static [&'static Kind],
    pub reach: Reach,
    pub is_listed: fn(&Aws) -> bool,
    pub existing: for<'a> fn(&'a Aws, &'a Search) -> Reply<'a, Vec<Existing>>,
    pub import: for<'a> fn(&'a mut Importer) -> Reply<'a, Vec<Imported>>,
    scenarios: fn(&Setup, Stage) -> Vec<Scenario>,
    untagged: for<'a> fn(&'a Aws, &'a str) -> Reply<'a, Untagged>,
    clients_of: for<'a> fn(&'a Aws, &'a str, Instant) -> Reply<'a, Vec<ClusterClient>>,
}

const fn entry<K: ManagedKind>(manifests: &'static [&'static Kind]) -> Entry {
    Entry {
        resource: TypeId::of::<K>(),
        manifests,
        reach: |resource, aws, session| {
            let resource = (resource as Arc<dyn Any + Send + Sync>).downcast::<K>().ok()?;
            Some(Arc::new(InAws { aws, session, resource }))
        },
        is_listed: K::is_listed,
        existing: |aws, search| Box::pin(K::existing(aws, search)),
        import: |importer| Box::pin(K::import(importer)),
        scenarios: K::scenarios,
        untagged: |aws, owner| Box::pin(K::untagged(aws, owner)),
        clients_of: |aws, cluster, since| Box::pin(K::clients_of(aws, cluster, since)),
    }
}

const fn sender<C: AwsCall>() -> (TypeId, Sender) {
    (TypeId::of::<C>(), |action, aws| Some(Box::pin((action as &dyn Any).downcast_ref::<C>()?.send(aws))))
}

macro_rules! tables {
    ($($resource:ty: [$($kind:path),*], [$($call:ty),*];)*) => {
        pub static KINDS: &[Entry] = &[$(entry::<$resource>(&[$(&$kind),*])),*];
        static SENDERS: &[(TypeId, Sender)] = &[$($(sender::<$call>(),)*)*];
    };
}

brokerkeeper_kinds::with_every_kind!(tables);

pub fn unregistered() -> CallError {
    CallError::new(ErrorClass::Setup, "This is not in the list of kinds. This is a bug in brokerkeeper.")
}

pub fn send<'a>(action: &'a dyn Action, aws: &'a Writer<'a>) -> Reply<'a, Receipt> {
    let sender = SENDERS.iter().find(|(call, _)| *call == (action as &dyn Any).type_id());
    sender.and_then(|(_, send)| send(action, aws)).unwrap_or_else(|| Box::pin(async { Err(unregistered()) }))
}

pub fn clients_of<'a>(aws: &'a Aws, cluster: &'a str, since: Instant) -> Reply<'a, Vec<ClusterClient>> {
    let reads = futures::future::try_join_all(KINDS.iter().map(|kind| (kind.clients_of)(aws, cluster, since)));
    Box::pin(async { Ok(reads.await?.into_iter().flatten().collect()) })
}

/// Lists what the owner has of the kinds that take no tags. A family that cannot be listed is added to `unlisted`.
pub async fn untagged(aws: &Aws, owner: &str, unlisted: &mut Vec<(&str, CallError)>) -> Untagged {
    let mut found = Vec::new();
    for kind in KINDS {
        match (kind.untagged)(aws, owner).await {
            Ok(more) => found.extend(more),
            Err(error) => unlisted.extend(kind.manifests.first().map(|first| (first.family, error))),
        }
    }
    found
}

pub fn scenarios(setup: &Setup, stage: Stage) -> impl Iterator<Item = Scenario> {
    KINDS.iter().flat_map(move |kind| (kind.scenarios)(setup, stage))
}
