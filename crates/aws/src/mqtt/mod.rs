//! The AWS driver's support for MQTT brokers.

#[cfg(feature = "ec2")]
mod ec2;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::plan::{Context, Plan, Refusal};
use brokerkeeper_engine::driver::{Existing, Look, Receipt, Search};
use brokerkeeper_kinds::mqtt;
#[cfg(not(feature = "ec2"))]
use brokerkeeper_kinds::msk::connector::{mqtt::Resolved, observation::BrokerLogin};
use serde_json::json;

use crate::client::{Aws, Writer};
use crate::conformance::{Conformance, Scenario, Setup, Stage};
use crate::kind::{AwsCall, Detail, Imported, Importer, ManagedKind, Reader};

#[cfg(feature = "ec2")]
pub use ec2::login_of;

/// Without EC2 no broker is read, and its own manifest is refused.
#[cfg(not(feature = "ec2"))]
pub async fn login_of(_: &Resolved<'_>, _: &Aws, _: &Look<'_>) -> Result<BrokerLogin, CallError> {
    Ok(BrokerLogin::default())
}

/// Registers a placement that this driver cannot reach. Every manifest of it is refused, and none is pruned.
macro_rules! unreachable_placement {
    ($resource:ty, $call:ty, $field:literal, $reason:literal, $help:literal) => {
        impl ManagedKind for $resource {
            type Observation<'a> = ();

            async fn observe<'a>(&'a self, _: Reader<'a>) -> Result<(), CallError> {
                Ok(())
            }

            fn plan(&self, (): &(), _: &Context) -> Plan {
                Plan::default().refused(Refusal::invalid($field, $reason, $help))
            }

            fn detail(&self, (): &(), _: &Plan, _: &Look) -> Detail {
                Detail::NotNeeded
            }

            async fn read_more(
                &self,
                _: Reader<'_>,
                _: &Plan,
                (): &mut Self::Observation<'_>,
            ) -> Result<(), CallError> {
                Ok(())
            }

            fn is_listed(_: &Aws) -> bool {
                false
            }

            async fn existing(_: &Aws, _: &Search<'_>) -> Result<Vec<Existing>, CallError> {
                Err(CallError::new(ErrorClass::Setup, $reason))
            }

            async fn import(_: &mut Importer<'_>) -> Result<Vec<Imported>, CallError> {
                Ok(Vec::new())
            }
        }

        impl AwsCall for $call {
            async fn send(&self, _: &Writer<'_>) -> Result<Receipt, CallError> {
                Err(CallError::new(ErrorClass::Setup, $reason))
            }
        }
    };
}

unreachable_placement!(
    mqtt::kubernetes::KubernetesBroker,
    mqtt::kubernetes::Call,
    "spec.kubernetes",
    "Only the operator places a broker on Kubernetes.",
    "Apply this manifest with kubectl."
);

#[cfg(not(feature = "ec2"))]
unreachable_placement!(
    mqtt::ec2::Ec2Broker,
    mqtt::ec2::calls::Call,
    "spec.ec2",
    "This brokerkeeper was built without the feature ec2.",
    "Use a build with the default features."
);

impl Conformance for mqtt::ec2::Ec2Broker {
    fn scenarios(setup: &Setup, stage: Stage) -> Vec<Scenario> {
        let Some(profile) = &setup.instance_profile else { return Vec::new() };
        let ec2 = json!({
            "instanceType": "t4g.small",
            "subnetID": setup.subnets.first(),
            "instanceProfile": profile,
            "elasticIP": true,
            "dataVolume": {"size": 1, "retain": false},
        });
        let users = stage.pick(json!([{"name": "first"}]), json!([{"name": "first"}, {"name": "second"}]));
        let spec =
            json!({"engine": "mosquitto", "version": "2.0.20", "users": users, "ec2": ec2, "tags": stage.tags()});
        let creates = "an MQTT broker: up to two t4g.small instances, a security group with no ingress, \
            an Elastic IP, a 1 GiB volume and two secrets";
        vec![setup.scenario(&mqtt::KIND, creates, spec)]
    }
}

impl Conformance for mqtt::kubernetes::KubernetesBroker {
    fn scenarios(_: &Setup, _: Stage) -> Vec<Scenario> {
        Vec::new()
    }
}
