//! The operator's driver. Every kind but a broker on Kubernetes is handed on to the driver of AWS.

use std::any::Any;
use std::sync::Arc;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::resource::{Place, Resource};
use brokerkeeper_engine::driver::{Driver, Inventory, Remote, Reply, Search};
use brokerkeeper_kinds::mqtt;
use brokerkeeper_kinds::mqtt::kubernetes::{BROKER_LABEL, ObjectKind};
use kube::ResourceExt;

use crate::broker::{OnKubernetes, api_resource};
use crate::client::Kube;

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

    /// Checks for the broker's StatefulSet. A denial means no, since an operator that may not read them has made none.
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
