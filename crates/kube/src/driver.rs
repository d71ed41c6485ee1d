//! The reads and writes of a broker on Kubernetes. Every other kind is handed on to the driver of AWS.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::plan::{Action, Facts};
use brokerkeeper_core::resource::{Place, Resource, ResourceId};
use brokerkeeper_engine::driver::{Driver, Inventory, Look, Progress, Receipt, Remote, Reply, Search, Sighting};
use brokerkeeper_engine::password::new_password;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_kinds::mqtt;
use brokerkeeper_kinds::mqtt::kubernetes::{BROKER_LABEL, Call, KubernetesBroker, Live, ObjectKind, Observation, plan};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::Instant;

use crate::client::{Kube, Objects, secret_data};

pub struct KubeDriver {
    pub kube: Kube,
    pub aws: Arc<dyn Driver>,
}

impl Driver for KubeDriver {
    fn reach(self: Arc<Self>, resource: &Arc<dyn Resource>) -> Result<Arc<dyn Remote>, CallError> {
        let in_aws = self.aws.clone().reach(resource)?;
        Ok(match (resource.clone() as Arc<dyn Any + Send + Sync>).downcast() {
            Ok(broker) => Arc::new(OnKubernetes { kube: self.kube.clone(), broker, in_aws }),
            Err(_) => in_aws,
        })
    }

    fn resolve(&self, place: &Place) -> Option<Place> {
        self.aws.resolve(place)
    }

    fn reached_places(&self) -> Vec<Place> {
        self.aws.reached_places()
    }

    fn existing<'a>(&'a self, place: &'a Place, search: &'a Search) -> Reply<'a, Inventory> {
        self.aws.existing(place, search)
    }

    /// An operator that may not read StatefulSets has made none.
    fn runs_on_kubernetes<'a>(&'a self, resource: &'a Arc<dyn Resource>) -> Reply<'a, bool> {
        Box::pin(async move {
            let id = &resource.header().id;
            if id.kind != mqtt::KIND.name {
                return Ok(false);
            }
            let sets = self.kube.dynamic(&id.namespace, &api_resource(ObjectKind::StatefulSet));
            match sets.get(&id.name).await {
                Err(error) if error.class == ErrorClass::Denied => Ok(false),
                found => Ok(found?.is_some_and(|set| set.labels().get(BROKER_LABEL) == Some(&id.name))),
            }
        })
    }

    fn is_operator(&self) -> bool {
        true
    }
}

struct OnKubernetes {
    kube: Kube,
    broker: Arc<KubernetesBroker>,
    /// For its clock, so that all windows open together.
    in_aws: Arc<dyn Remote>,
}

fn api_resource(kind: ObjectKind) -> ApiResource {
    match kind {
        ObjectKind::Service => ApiResource::erase::<Service>(&()),
        ObjectKind::PodDisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
        ObjectKind::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
        ObjectKind::Secret => ApiResource::erase::<Secret>(&()),
        ObjectKind::Pod => ApiResource::erase::<Pod>(&()),
    }
}

impl OnKubernetes {
    fn id(&self) -> &ResourceId {
        &self.broker.header().id
    }

    fn objects(&self, kind: ObjectKind) -> Objects<DynamicObject> {
        self.kube.dynamic(&self.id().namespace, &api_resource(kind))
    }

    fn secrets(&self) -> Objects<Secret> {
        self.kube.typed(&self.id().namespace)
    }

    async fn live<T: DeserializeOwned>(&self, kind: ObjectKind, name: &str) -> Result<Option<Live<T>>, CallError> {
        let unreadable =
            |error| CallError::new(ErrorClass::Incomplete, format!("The {kind:?} {name} cannot be read: {error}."));
        self.objects(kind)
            .get(name)
            .await?
            .map(|object| serde_json::from_value(json!(object)).map_err(unreadable))
            .transpose()
    }

    async fn observe(&self) -> Result<Observation, CallError> {
        let name = &self.id().name;
        let (own_secrets, mut named_secrets) = (self.secrets().labelled(BROKER_LABEL, name).await?, BTreeMap::new());
        for name in self.broker.named_secrets() {
            named_secrets.extend(self.secrets().get(&name).await?.map(|secret| (name, secret)));
        }
        Ok(Observation {
            own_secrets,
            named_secrets,
            headless_service: self.live(ObjectKind::Service, &self.broker.headless_name()).await?,
            service: self.live(ObjectKind::Service, name).await?,
            budget: self.live(ObjectKind::PodDisruptionBudget, name).await?,
            stateful_set: self.live(ObjectKind::StatefulSet, name).await?,
            // Last, so that a revision which the StatefulSet has given up is not in a pod that we have missed.
            pods: self.kube.typed::<Pod>(&self.id().namespace).labelled(BROKER_LABEL, name).await?,
        })
    }

    async fn write(&self, call: &Call) -> Result<(), CallError> {
        match call {
            Call::Generate { secret, keys, restored, version } => {
                self.generate(secret, keys, restored, version.clone()).await?
            }
            Call::Create(secret) => drop(self.secrets().create(secret).await?),
            Call::Apply(wanted) => {
                let object =
                    DynamicObject::new(wanted.name(), &api_resource(wanted.kind)).data(json!({"spec": wanted.spec}));
                let object = DynamicObject { metadata: wanted.metadata.clone(), ..object };
                self.objects(wanted.kind).apply(wanted.name(), &object).await?;
            }
            Call::Scale { version, replicas } => {
                let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}});
                self.objects(ObjectKind::StatefulSet).merge(&self.id().name, patch).await?;
            }
            Call::Delete { kind, name, uid, .. } => self.objects(*kind).delete(name, uid.clone()).await?,
        }
        Ok(())
    }

    async fn generate(
        &self,
        secret: &Secret,
        keys: &[String],
        restored: &BTreeMap<String, String>,
        resource_version: Option<String>,
    ) -> Result<(), CallError> {
        let passwords: Result<Vec<_>, _> = keys
            .iter()
            .map(|key| restored.get(key).cloned().map_or_else(new_password, Ok).map(|password| (key.clone(), password)))
            .collect();
        let no_randomness =
            |error| CallError::new(ErrorClass::Setup, format!("The system gives no random numbers: {error}."));
        let data = Some(secret_data(passwords.map_err(no_randomness)?));
        if resource_version.is_some() {
            let patch = Secret {
                metadata: ObjectMeta { resource_version, ..ObjectMeta::default() },
                data,
                ..Secret::default()
            };
            self.secrets().merge(&self.broker.generated_name(), patch).await?;
        } else {
            self.secrets().create(&Secret { data, ..secret.clone() }).await?;
        }
        Ok(())
    }
}

impl Remote for OnKubernetes {
    fn queue(&self) -> &str {
        "Kubernetes"
    }

    fn region(&self) -> &str {
        ""
    }

    fn account(&self, _: Option<Instant>) -> Reply<'_, Option<String>> {
        Box::pin(async { Ok(None) })
    }

    fn now(&self) -> Timestamp {
        self.in_aws.now()
    }

    fn observe_and_plan<'a>(&'a self, look: &'a Look) -> Reply<'a, Sighting> {
        Box::pin(async move {
            let seen = self.kube.past_start(|| self.observe()).await?;
            Ok(plan(&self.broker, &seen, &look.context()).into())
        })
    }

    /// No queue of ours lies between here and the API server.
    fn send<'a>(&'a self, action: &'a dyn Action, permit: &'a Permit) -> Reply<'a, Receipt> {
        let call = (action as &dyn Any).downcast_ref::<Call>();
        Box::pin(async move {
            let not_ours = || {
                CallError::new(
                    ErrorClass::Setup,
                    "This is not a call that may go to Kubernetes. This is a bug in brokerkeeper.",
                )
            };
            if !permit.holds() {
                return Err(CallError::new(ErrorClass::Withdrawn, "Its permit ran out before it was sent."));
            }
            let call = call.filter(|call| permit.may_delete() || !matches!(call, Call::Delete { .. }));
            self.write(call.ok_or_else(not_ours)?).await.map(|()| Receipt::default())
        })
    }

    fn progress<'a>(&'a self, _: &'a str) -> Reply<'a, Progress> {
        Box::pin(async { Ok(Progress::Done) })
    }

    fn endpoints<'a>(&'a self, facts: &'a Facts) -> Reply<'a, BTreeMap<String, String>> {
        Box::pin(async { Ok(facts.endpoints.clone()) })
    }

    fn credentials<'a>(&'a self, _: &'a str, _: &'a Facts) -> Reply<'a, BTreeMap<String, String>> {
        Box::pin(async move {
            let generated = self.secrets().get(&self.broker.generated_name()).await?;
            Ok(mqtt::by_secret_key(self.broker.credentials(&generated.unwrap_or_default())))
        })
    }
}
