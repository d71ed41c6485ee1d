//! Calls to the Kubernetes API, each with a time limit and our field manager.

use std::fmt::Debug;
use std::time::Duration;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::manifest::Kind;
use brokerkeeper_kinds::mqtt::kubernetes::MANAGER;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::{ByteString, ClusterResourceScope, NamespaceResourceScope};
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, GetParams, GroupVersionKind, ListParams, LogParams, Patch,
    PatchParams, PostParams, Preconditions,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::KubeError;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Kube(pub kube::Client);

/// The objects of one kind in one namespace.
pub(crate) struct Objects<K> {
    api: Api<K>,
    plural: String,
}

impl Kube {
    /// Connects with `KUBECONFIG`, or with the pod's service account.
    pub async fn connect() -> Result<Self, kube::Error> {
        kube::Client::try_default().await.map(Self)
    }

    /// Returns whether the API server is not ready. One that has just started denies every call until its roles load.
    async fn is_starting(&self) -> bool {
        let Ok(request) = kube::core::Request::new("").get("readyz", &GetParams::default()) else { return false };
        match tokio::time::timeout(TIMEOUT, Box::pin(self.0.request_text(request))).await {
            Ok(Err(kube::Error::Api(status))) => status.code != 401,
            reply => !matches!(reply, Ok(Ok(_))),
        }
    }

    /// Runs `read`, and believes a denial only if it comes from a server that is ready.
    pub(crate) async fn past_start<T, F: Future<Output = Result<T, CallError>>>(
        &self,
        read: impl Fn() -> F,
    ) -> Result<T, CallError> {
        match read().await {
            Err(error) if error.class == ErrorClass::Denied && self.is_starting().await => {
                Err(CallError { class: ErrorClass::Unavailable, ..error })
            }
            // The server may have become ready since the denial, so the read is made again.
            Err(error) if error.class == ErrorClass::Denied => read().await,
            result => result,
        }
    }

    pub(crate) fn typed<K: kube::Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
        &self,
        namespace: &str,
    ) -> Objects<K> {
        Objects { api: Api::namespaced(self.0.clone(), namespace), plural: K::plural(&()).into_owned() }
    }

    pub(crate) fn cluster_wide<K: kube::Resource<Scope = ClusterResourceScope, DynamicType = ()>>(&self) -> Objects<K> {
        Objects { api: Api::all(self.0.clone()), plural: K::plural(&()).into_owned() }
    }

    /// Gives untyped access, for a custom resource or where a type would drop fields that are newer than itself.
    pub(crate) fn dynamic(&self, namespace: &str, resource: &ApiResource) -> Objects<DynamicObject> {
        Objects { api: Api::namespaced_with(self.0.clone(), namespace, resource), plural: resource.plural.clone() }
    }
}

pub(crate) fn custom_resource(kind: &Kind) -> ApiResource {
    let (group, version) = kind.group_and_version();
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind.name), &kind.plural())
}

pub(crate) async fn call<T>(
    call: impl FnOnce() -> String,
    reply: impl Future<Output = kube::Result<T>>,
) -> Result<T, KubeError> {
    match tokio::time::timeout(TIMEOUT, Box::pin(reply)).await {
        Ok(reply) => reply.map_err(|error| KubeError::new(call(), error)),
        Err(_) => {
            Err(KubeError { class: ErrorClass::Unavailable, call: call(), message: "no reply in time".to_owned() })
        }
    }
}

pub(crate) fn secret_data<C: FromIterator<(String, ByteString)>>(
    values: impl IntoIterator<Item = (String, String)>,
) -> C {
    values.into_iter().map(|(key, value)| (key, ByteString(value.into()))).collect()
}

fn as_manager() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() }
}

impl Objects<Pod> {
    /// Reads the last lines of a container's log.
    pub async fn log(&self, name: &str, container: &str, lines: i64) -> Result<String, KubeError> {
        let params =
            LogParams { container: Some(container.to_owned()), tail_lines: Some(lines), ..LogParams::default() };
        self.call("read the log of", name, self.api.logs(name, &params)).await
    }
}

impl<K: Clone + Debug + Serialize + DeserializeOwned> Objects<K> {
    async fn call<T>(
        &self,
        verb: &str,
        name: &str,
        reply: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, KubeError> {
        call(|| format!("{verb} {} {name}", self.plural).trim_end().to_owned(), reply).await
    }

    pub async fn get(&self, name: &str) -> Result<Option<K>, KubeError> {
        match self.call("get", name, self.api.get(name)).await {
            Err(error) if error.class == ErrorClass::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn labelled(&self, label: &str, value: &str) -> Result<Vec<K>, KubeError> {
        let params = ListParams::default().labels(&format!("{label}={value}"));
        Ok(self.call("list", "", self.api.list(&params)).await?.items)
    }

    pub async fn with_fields(&self, selector: &str) -> Result<Vec<K>, KubeError> {
        Ok(self.call("list", "", self.api.list(&ListParams::default().fields(selector))).await?.items)
    }

    pub async fn create(&self, object: &K) -> Result<K, KubeError> {
        let params = PostParams { field_manager: Some(MANAGER.to_owned()), dry_run: false };
        self.call("create", "", self.api.create(&params, object)).await
    }

    /// Sends a merge patch. With `metadata.resourceVersion` in it, the call fails if the object has changed since.
    pub async fn merge(&self, name: &str, patch: impl Serialize + Debug) -> Result<K, KubeError> {
        self.call("patch", name, self.api.patch(name, &as_manager(), &Patch::Merge(patch))).await
    }

    pub async fn merge_status(&self, name: &str, patch: impl Serialize + Debug) -> Result<K, KubeError> {
        self.call("patch the status of", name, self.api.patch_status(name, &as_manager(), &Patch::Merge(patch))).await
    }

    /// Uses server-side apply, so that what others have added stays, and what we no longer list is removed.
    pub async fn apply(&self, name: &str, object: &K) -> Result<K, KubeError> {
        self.call("apply", name, self.api.patch(name, &as_manager().force(), &Patch::Apply(object))).await
    }

    /// Deletes the object with this UID, and never a later one of the same name.
    pub async fn delete(&self, name: &str, uid: Option<String>) -> Result<(), KubeError> {
        let params = DeleteParams::default().preconditions(Preconditions { uid, resource_version: None });
        self.call("delete", name, self.api.delete(name, &params)).await.map(drop)
    }
}
