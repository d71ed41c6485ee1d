//! The reads and writes of a broker on Kubernetes.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::plan::{Action, Facts};
use brokerkeeper_core::resource::{Resource, ResourceId};
use brokerkeeper_engine::driver::{Look, LookOutcome, Progress, Receipt, Remote, Reply};
use brokerkeeper_engine::password::new_password;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_kinds::mqtt;
use brokerkeeper_kinds::mqtt::kubernetes::{
    AGENT_CONTAINER, BROKER_LABEL, Call, KubernetesBroker, Live, ObjectKind, Observation, TRIAL_LABEL, plan,
};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Event, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::Instant;

use crate::client::{Kube, Objects, secret_data};
use crate::error::KubeError;

const LOG_LINES: i64 = 50;

pub struct OnKubernetes {
    pub kube: Kube,
    pub broker: Arc<KubernetesBroker>,
    /// Only this remote's clock is used, so that all windows open together.
    pub in_aws: Arc<dyn Remote>,
}

pub fn api_resource(kind: ObjectKind) -> ApiResource {
    match kind {
        ObjectKind::Service => ApiResource::erase::<Service>(&()),
        ObjectKind::PodDisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
        ObjectKind::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
        ObjectKind::Secret => ApiResource::erase::<Secret>(&()),
        ObjectKind::Pod => ApiResource::erase::<Pod>(&()),
        ObjectKind::PersistentVolumeClaim => ApiResource::erase::<PersistentVolumeClaim>(&()),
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
        let found = self.objects(kind).get(name).await?;
        found.map(|object| serde_json::from_value(json!(object)).map_err(unreadable)).transpose()
    }

    async fn observe(&self) -> Result<Observation, CallError> {
        let name = &self.id().name;
        let (own_secrets, mut named_secrets) = (self.secrets().labelled(BROKER_LABEL, name).await?, BTreeMap::new());
        for name in self.broker.named_secrets() {
            named_secrets.extend(self.secrets().get(&name).await?.map(|secret| (name, secret)));
        }
        let (pods, trial) = (self.kube.typed::<Pod>(&self.id().namespace), self.broker.trial_name());
        let trial = self.live(ObjectKind::StatefulSet, &trial).await?;
        let mut seen = Observation {
            trial_pods: if trial.is_some() { pods.labelled(TRIAL_LABEL, name).await? } else { Vec::new() },
            trial,
            config_maps: self.config_maps().await?,
            claims: self.kube.typed(&self.id().namespace).labelled(BROKER_LABEL, name).await?,
            rejections: BTreeMap::new(),
            logs: BTreeMap::new(),
            own_secrets,
            named_secrets,
            headless_service: self.live(ObjectKind::Service, &self.broker.headless_name()).await?,
            service: self.live(ObjectKind::Service, name).await?,
            internal_service: self.internal_service().await?,
            budget: self.live(ObjectKind::PodDisruptionBudget, name).await?,
            stateful_set: self.live(ObjectKind::StatefulSet, name).await?,
            // Pods are read last, so that no pod is missed which still uses a revision that the StatefulSet gave up.
            pods: pods.labelled(BROKER_LABEL, name).await?,
        };
        seen.rejections = self.rejections(&seen).await?;
        // A log comes from its node. One that cannot be reached must not keep the other pods from being looked after.
        let read = async |name: String| {
            let log = pods.log(&name, AGENT_CONTAINER, LOG_LINES).await;
            (name, log.map_err(|error| error.message))
        };
        seen.logs = futures::future::join_all(seen.reloading_pods().into_iter().map(read)).await.into_iter().collect();
        Ok(seen)
    }

    /// Reads the internal Service. Another broker's Service of that name is ignored, unless this one needs the name.
    async fn internal_service(&self) -> Result<Option<Live<Service>>, CallError> {
        let live = self.live::<Service>(ObjectKind::Service, &self.broker.internal_name()).await?;
        Ok(live.filter(|live| {
            self.broker.hides_a_port() || live.object.labels().get(BROKER_LABEL) == Some(&self.id().name)
        }))
    }

    async fn config_maps(&self) -> Result<BTreeMap<String, ConfigMap>, KubeError> {
        let mut maps = BTreeMap::new();
        for name in self.broker.mounted_config_maps() {
            maps.extend(self.kube.typed(&self.id().namespace).get(&name).await?.map(|map| (name, map)));
        }
        Ok(maps)
    }

    /// Reads why pods could not be created, which a StatefulSet tells only in its events.
    async fn rejections(&self, seen: &Observation) -> Result<BTreeMap<String, String>, KubeError> {
        let mut rejections = BTreeMap::new();
        for uid in seen.short_of_pods().filter_map(ResourceExt::uid) {
            let fields = format!("involvedObject.uid={uid}");
            let events = self.kube.typed::<Event>(&self.id().namespace).with_fields(&fields).await?;
            let is_rejection = |event: &Event| event.reason.as_deref() == Some("FailedCreate");
            let last = events.into_iter().max_by_key(|event| (event.last_timestamp.clone(), !is_rejection(event)));
            let message = last.filter(is_rejection).and_then(|event| event.message);
            // "Already exists" is no rejection: the old pod of that name is still terminating.
            rejections.extend(message.filter(|text| !text.contains("already exists")).map(|text| (uid, text)));
        }
        Ok(rejections)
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
            Call::Patch { kind, name, patch } => drop(self.objects(*kind).merge(name, patch).await?),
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

    /// Asks for a look at each poll, since nothing tells us of a Secret that revokes access or of a pod that has failed.
    fn polls_between_looks(&self) -> Option<u32> {
        Some(1)
    }

    fn now(&self) -> Timestamp {
        self.in_aws.now()
    }

    fn observe_and_plan<'a>(&'a self, look: &'a Look) -> Reply<'a, LookOutcome> {
        Box::pin(async move {
            let seen = self.kube.past_start(|| self.observe()).await?;
            Ok(plan(&self.broker, &seen, &look.context()).into())
        })
    }

    /// Checks the permit only once, since no queue of ours lies between here and the API server.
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
