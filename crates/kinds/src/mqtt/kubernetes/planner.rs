//! The state that the parts of the planner share while they make one plan.

use std::collections::BTreeMap;

use brokerkeeper_core::plan::{Chain, Change, Context, Impact, Plan, Refusal, Step, Wait};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::layout::Layout;
use super::objects::ObjectKind;
use super::observation::Observation;
use super::{Call, KubernetesBroker};
use crate::mqtt::credentials::Credentials;

pub(super) struct Planner<'a> {
    pub broker: &'a KubernetesBroker,
    pub seen: &'a Observation,
    pub context: &'a Context<'a>,
    pub plan: Plan,
    /// The steps that the new pods depend on, followed by the step for the StatefulSet itself.
    pub rollout: Chain,
    /// The pod layout of the wanted revision.
    pub layout: Layout,
    /// A failure or a wait would stop every step, so they enter the plan only once no step can be sent.
    pub failure: Option<Refusal>,
    pub wait: Option<Wait>,
    pub reload_failure: Option<Refusal>,
    pub reload_wait: Option<Wait>,
    /// The stored credentials, keyed by revision.
    pub credentials: &'a BTreeMap<String, Credentials>,
}

pub fn delete(title: &str, impact: Impact, kind: ObjectKind, object: &ObjectMeta) -> Step {
    let name = object.name.clone().unwrap_or_default();
    let change = Change::removing(format!("{kind:?}s").to_lowercase(), name.as_str());
    Step::new(title, "Delete", impact, &object.uid, vec![change]).sending(Some(Call::Delete {
        kind,
        namespace: object.namespace.clone().unwrap_or_default(),
        name,
        uid: object.uid.clone(),
    }))
}
