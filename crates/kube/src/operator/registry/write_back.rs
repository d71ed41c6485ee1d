//! What is written to the custom resources: finalizers, status and events.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_core::lock::lock;
use brokerkeeper_core::plan::{Cause, State};
use brokerkeeper_core::resource::{Resource, ResourceId};
use brokerkeeper_engine::report::Report;
use brokerkeeper_kinds::mqtt::kubernetes::KubernetesBroker;
use futures::{FutureExt, StreamExt, stream};
use kube::api::DynamicObject;
use serde_json::json;
use tokio::time::timeout;

use super::{Entry, FINALIZER, Registry, is_ours};
use crate::client::custom_resource;
use crate::error::KubeError;
use crate::operator::events::{self, Announcement};
use crate::operator::{connection, status};

const WRITES_AT_ONCE: usize = 16;

impl Registry<'_> {
    /// Writes the events, finalizers and statuses that are due. A failed update waits for the next round or report.
    pub(super) async fn write_back(&mut self) {
        let (reports, events) =
            (std::mem::take(&mut *lock(&self.relay.reports)), std::mem::take(&mut *lock(&self.relay.announcements)));
        let this = &*self;
        let announce = |(id, event): (ResourceId, Announcement)| async move { this.announce(&id, event).await };
        stream::iter(events).for_each_concurrent(WRITES_AT_ONCE, announce).await;
        let due = self.entries.iter().filter(|(id, entry)| {
            reports.contains_key(id)
                || entry.managed().is_none()
                || (entry.is_deleting && goes_with_its_namespace(entry))
        });
        let writes = due.map(|(id, entry)| {
            this.write(id, entry, reports.get(id)).map(move |result| (entry.watch, entry.kind, id, result))
        });
        let mut results = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE);
        let mut written = Vec::new();
        while let Some((watch, kind, id, result)) = results.next().await {
            match result {
                // The object is kept as JSON text, which is a tenth of the size of a tree.
                Ok(object) => {
                    written.extend(object.and_then(|object| Some((watch, kind, serde_json::to_string(&object).ok()?))))
                }
                Err(error) if matches!(error.class, ErrorClass::NotFound | ErrorClass::TooSoon) => {}
                Err(error) => tracing::warn!(resource = %id, %error, "the resource could not be updated"),
            }
        }
        drop(results);
        for (watch, kind, object) in written {
            serde_json::from_str(&object).into_iter().for_each(|object| self.update(watch, kind, object));
        }
    }

    async fn announce(&self, id: &ResourceId, announcement: Announcement) {
        let Some(entry) = self.entries.get(id) else { return };
        if let Err(error) = events::publish(self.kube, &entry.reference(id), announcement).await {
            tracing::warn!(resource = %id, %error, "the event could not be recorded");
        }
    }

    /// Makes at most one write to the object, and returns its new state.
    async fn write(
        &self,
        id: &ResourceId,
        entry: &Entry,
        report: Option<&Report>,
    ) -> Result<Option<DynamicObject>, KubeError> {
        let report = entry.managed().zip(report).filter(|(resource, report)| resource.header().digest == report.digest);
        let objects = self.kube.dynamic(&id.namespace, &custom_resource(entry.kind));
        let set_finalizers = async |names: Vec<&str>| {
            let patch = json!({"metadata": {"resourceVersion": entry.version, "finalizers": names}});
            objects.merge(&id.name, patch).await.map(Some)
        };
        let names = entry.finalizers.iter().map(String::as_str);
        if entry.is_deleting {
            if !entry.has_finalizer() {
                return Ok(None);
            } else if entry.duplicate_of.is_some()
                || goes_with_its_namespace(entry)
                || report.is_some_and(|(_, report)| may_be_forgotten(report))
            {
                return set_finalizers(names.filter(|name| !is_ours(name)).collect()).await;
            }
        } else if entry.resource.is_ok() && entry.duplicate_of.is_none() && !entry.has_finalizer() {
            return set_finalizers(names.chain([FINALIZER]).collect()).await;
        }
        let Some(installed) = self.installed.iter().find(|installed| installed.kind.name == id.kind) else {
            return Ok(None);
        };
        let wanted = match (report, entry.fault()) {
            (Some((resource, report)), ..) => {
                let endpoints = self.endpoints(entry, resource, report).await;
                let fault = connection::keep(self.kube, self.engine, entry, resource, report, &endpoints).await.err();
                status::of_report(entry, resource.header(), report, &endpoints, fault, &installed.status_schema)
            }
            (None, Some(fault)) => status::of_fault(entry, &fault),
            (None, None) => return Ok(None),
        };
        let Some(patch) = status::patch(&entry.status(), wanted, &installed.status_schema) else { return Ok(None) };
        objects.merge_status(&id.name, json!({"metadata": {"uid": entry.uid}, "status": patch})).await.map(Some)
    }

    /// Returns the endpoints. AWS is asked once for each version, since a large cluster names other hosts each time.
    async fn endpoints(
        &self,
        entry: &Entry,
        resource: &Arc<dyn Resource>,
        report: &Report,
    ) -> BTreeMap<String, String> {
        let written = entry.status();
        let (facts, known) = (&report.plan.facts, status::endpoints_in(&written));
        if !facts.endpoints.is_empty() || facts.arn.is_none() {
            return facts.endpoints.clone();
        }
        if !known.is_empty() && written["currentVersion"].as_str() == facts.current_version.as_deref() {
            return known;
        }
        let read = async { self.engine.driver.clone().reach(resource)?.endpoints(facts).await };
        timeout(Duration::from_secs(5), read).await.ok().and_then(Result::ok).unwrap_or_default()
    }
}

/// Returns whether this is a broker in a terminating namespace, which takes all of it and may deny us access already.
fn goes_with_its_namespace(entry: &Entry) -> bool {
    let is_in_pods = |resource: &Arc<dyn Resource>| {
        (resource.as_ref() as &dyn Any).is::<KubernetesBroker>() && resource.header().status_arn.is_none()
    };
    entry.namespace.as_ref().is_some_and(|namespace| namespace.is_terminating)
        && entry.resource.as_ref().is_ok_and(is_in_pods)
}

/// Returns whether a delete is over. What was never ours is not deleted, and must not keep its finalizer for ever.
fn may_be_forgotten(report: &Report) -> bool {
    let is_not_ours = report.plan.refusals.iter().any(|refusal| refusal.cause == Cause::NotOurs);
    matches!(report.state, State::Deleted | State::Retained) || is_not_ours
}
