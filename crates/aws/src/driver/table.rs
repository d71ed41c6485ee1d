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
use crate::kind::{AwsCall, Imported, Importer, ManagedKind};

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
    clients_of: for<'a> fn(&'a Aws, &'a str, Instant) -> Reply<'a, Vec<ClusterClient>>,
}

const fn entry<K: ManagedKind>(manifests: &'static [&'static Kind]) -> Entry {
    Entry {
        resource: TypeId::of::<K>(),
        manifests,
        reach: |resource, aws, session| {
            let resource = (resource as Arc<dyn Any + Send + Sync>).downcast::<K>().ok()?;
            Some(Arc::new(InAws { aws, session, resource, send, clients_of }))
        },
        is_listed: K::is_listed,
        existing: |aws, search| Box::pin(K::existing(aws, search)),
        import: |importer| Box::pin(K::import(importer)),
        clients_of: |aws, cluster, since| Box::pin(K::clients_of(aws, cluster, since)),
    }
}

macro_rules! tables {
    ($($resource:ty: [$($kind:path),*], [$($call:ty),*];)*) => {
        pub static KINDS: &[Entry] = &[$(entry::<$resource>(&[$(&$kind),*])),*];
        static SENDERS: &[Sender] =
            &[$($(|action, aws| Some(Box::pin((action as &dyn Any).downcast_ref::<$call>()?.send(aws))),)*)*];
    };
}

brokerkeeper_kinds::with_every_kind!(tables);

pub fn unregistered() -> CallError {
    CallError::new(ErrorClass::Setup, "This is not in the list of kinds. This is a bug in brokerkeeper.")
}

fn send<'a>(action: &'a dyn Action, aws: &'a Writer<'a>) -> Reply<'a, Receipt> {
    SENDERS.iter().find_map(|sender| sender(action, aws)).unwrap_or_else(|| Box::pin(async { Err(unregistered()) }))
}

fn clients_of<'a>(aws: &'a Aws, cluster: &'a str, since: Instant) -> Reply<'a, Vec<ClusterClient>> {
    let reads = futures::future::try_join_all(KINDS.iter().map(|kind| (kind.clients_of)(aws, cluster, since)));
    Box::pin(async { Ok(reads.await?.into_iter().flatten().collect()) })
}
