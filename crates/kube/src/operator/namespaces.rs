//! What ACK reads from a resource's Namespace: the region, the account and the deletion policy.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use brokerkeeper_core::error::CallError;
use k8s_openapi::api::core::v1;
use kube::ResourceExt;
use tokio::time::Instant;

use crate::client::Kube;

#[derive(Default, PartialEq)]
pub struct Namespace {
    /// Only ACK's annotations are kept.
    pub annotations: BTreeMap<String, String>,
    pub is_terminating: bool,
}

type Read = Result<Arc<Namespace>, CallError>;

#[derive(Default)]
pub struct Namespaces(HashMap<String, (Instant, Read)>);

impl Namespaces {
    /// Returns the Namespace, which is read again unless `is_fresh` accepts the time of the last read.
    pub async fn get(&mut self, kube: &Kube, name: &str, is_fresh: impl Fn(Instant) -> bool) -> Read {
        if let Some((_, known)) = self.0.get(name).filter(|(at, _)| is_fresh(*at)) {
            return known.clone();
        }
        let (at, objects) = (Instant::now(), kube.cluster_wide::<v1::Namespace>());
        let found = kube.past_start(|| async { Ok(objects.get(name).await?.unwrap_or_default()) }).await.map(|found| {
            let acks = found.annotations().iter().filter(|(key, _)| key.contains("services.k8s.aws/"));
            Arc::new(Namespace {
                annotations: acks.map(|(key, value)| (key.clone(), value.clone())).collect(),
                is_terminating: found.metadata.deletion_timestamp.is_some(),
            })
        });
        self.0.insert(name.to_owned(), (at, found.clone()));
        found
    }

    pub fn keep_only(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.0.retain(|name, _| is_kept(name));
    }
}
