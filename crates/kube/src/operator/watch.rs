//! One stream of what happens to the custom resources of every kind.

use std::time::Duration;

use brokerkeeper_core::manifest::Kind;
use futures::stream::{self, BoxStream, StreamExt};
use kube::api::{Api, DynamicObject};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, Error, Event, watcher};

use super::Settings;
use super::crds::Installed;
use crate::client::{Kube, custom_resource};

const LONGEST_PAUSE_SECONDS: u64 = 15;

pub enum Change {
    /// All objects of the watch are about to be listed anew. One that is not among them is gone.
    Relisting,
    Relisted,
    /// The kind could not be listed or watched. It is listed anew after a pause.
    Failed(&'static Kind, String),
    Present(&'static Kind, Box<DynamicObject>),
    Gone(&'static Kind, Box<DynamicObject>),
}

pub struct Changes {
    /// Each change comes with the number of its watch.
    pub stream: BoxStream<'static, (usize, Change)>,
    pub watches: usize,
}

pub fn changes(Kube(client): &Kube, installed: &[Installed], settings: &Settings) -> Changes {
    let config = Config::default().page_size(100).labels(settings.selector.as_deref().unwrap_or_default());
    let mut streams = Vec::new();
    for Installed { kind, .. } in installed {
        let resource = custom_resource(kind);
        let in_namespace = |namespace: &String| Api::namespaced_with(client.clone(), namespace, &resource);
        let mut apis: Vec<Api<DynamicObject>> = settings.namespaces.iter().map(in_namespace).collect();
        apis.extend(apis.is_empty().then(|| Api::all_with(client.clone(), &resource)));
        for api in apis {
            let number = streams.len();
            streams.push(watch(kind, api, config.clone()).map(move |change| (number, change)).boxed());
        }
    }
    Changes { watches: streams.len(), stream: stream::select_all(streams).boxed() }
}

/// Watches one kind. A watcher that recovers says nothing, so a failed one is replaced and its listing shows that.
fn watch(kind: &'static Kind, api: Api<DynamicObject>, config: Config) -> BoxStream<'static, Change> {
    let start = move || watcher(api.clone(), config.clone()).default_backoff().boxed();
    let next = move |(events, failures): (Option<BoxStream<'static, _>>, u64)| {
        let start = start.clone();
        async move {
            let mut events = match events {
                Some(events) => events,
                None => {
                    tokio::time::sleep(Duration::from_secs(failures.min(LONGEST_PAUSE_SECONDS))).await;
                    start()
                }
            };
            let change = loop {
                match events.next().await? {
                    Ok(Event::Init) => break Change::Relisting,
                    Ok(Event::InitDone) => break Change::Relisted,
                    Ok(Event::InitApply(object)) => break Change::Present(kind, object.into()),
                    // Only an update ends the failures, since the watch that follows a listing may be denied.
                    Ok(Event::Apply(object)) => return Some((Change::Present(kind, object.into()), (Some(events), 0))),
                    Ok(Event::Delete(object)) => break Change::Gone(kind, object.into()),
                    Err(error @ (Error::InitialListFailed(_) | Error::WatchStartFailed(_))) => {
                        return Some((Change::Failed(kind, error.to_string()), (None, failures + 1)));
                    }
                    Err(error) => tracing::warn!(kind = kind.name, %error, "the watch failed, and starts again"),
                }
            };
            Some((change, (Some(events), failures)))
        }
    };
    stream::unfold((None, 0), next).boxed()
}
