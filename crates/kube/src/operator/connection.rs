//! The Secret in which applications find a resource's endpoints and credentials.

use std::collections::BTreeMap;
use std::sync::Arc;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::error::CallError;
use brokerkeeper_core::plan::State;
use brokerkeeper_core::resource::Resource;
use brokerkeeper_engine::engine::Engine;
use brokerkeeper_engine::report::Report;
use brokerkeeper_kinds::mqtt::kubernetes::secret_text;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::registry::Entry;
use crate::client::{Kube, secret_data};

/// This annotation holds the version that the Secret was written from, so that not every poll fetches credentials.
const SOURCE: &str = "brokerkeeper.dev/source";

/// Writes the Secret, but only when the resource is in sync, so that it never holds a password that does not work yet.
/// A Secret that exists also follows a login that is known to work, since its old one is about to be retired.
pub async fn keep(
    kube: &Kube,
    engine: &Engine,
    entry: &Entry,
    resource: &Arc<dyn Resource>,
    report: &Report,
    endpoints: &BTreeMap<String, String>,
) -> Result<(), String> {
    let is_in_sync = report.state == State::InSync;
    let is_due = (is_in_sync || report.plan.facts.has_working_login) && !endpoints.is_empty();
    let Some(name) = resource.header().connection_secret.as_ref().filter(|_| is_due) else { return Ok(()) };
    let explain = |error| format!("{}: {error}", Annotation::CONNECTION_SECRET.field());
    let secrets = kube.typed::<Secret>(&report.id.namespace);
    let source = report.plan.facts.current_version.clone().unwrap_or_default();
    if let Some(secret) = secrets.get(name).await.map_err(|error| explain(error.to_string()))? {
        if !secret.owner_references().iter().any(|owner| owner.uid == entry.uid) {
            return Err(explain(format!("The Secret {name} exists, and is not this resource's. Choose another name.")));
        }
        let has_endpoints = endpoints.iter().all(|(key, hosts)| secret_text(&secret, key).as_ref() == Some(hosts));
        if has_endpoints && secret.annotations().get(SOURCE) == Some(&source) {
            return Ok(());
        }
    } else if !is_in_sync {
        return Ok(());
    }
    let write = async {
        let credentials = engine.driver.clone().reach(resource)?.credentials(&engine.owner, &report.plan.facts).await?;
        let data = endpoints.clone().into_iter().chain(credentials);
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            annotations: Some([(SOURCE.to_owned(), source)].into()),
            owner_references: Some(vec![entry.as_owner(&report.id)]),
            ..ObjectMeta::default()
        };
        Ok::<_, CallError>(
            secrets.apply(name, &Secret { metadata, data: Some(secret_data(data)), ..Secret::default() }).await?,
        )
    };
    write.await.map(drop).map_err(|error| explain(error.to_string()))
}
