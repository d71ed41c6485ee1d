//! The two clusters of a conformance run.

use brokerkeeper_kinds::msk::cluster::{Cluster, KIND, SERVERLESS_KIND};
use serde_json::json;

use crate::conformance::{Conformance, Scenario, Setup, Stage};

impl Conformance for Cluster {
    fn scenarios(setup: &Setup, stage: Stage) -> Vec<Scenario> {
        let (name, on, zones) = (&setup.run, json!({"enabled": true}), setup.subnets.len());
        let groups = setup.security_group.as_ref().map(|group| [group]);
        let shared = json!({"vpcConnectivity": {"clientAuthentication": {"sasl": {"iam": on}}}});
        let added = setup.second_security_group.iter().filter(|_| stage >= Stage::Edited);
        let of_brokers = groups.map(|first| Vec::from_iter(first.into_iter().chain(added)));
        let mut spec = json!({
            "name": name,
            "kafkaVersion": if stage >= Stage::Migrated && setup.migrates() { "3.9.x.kraft" } else { &setup.kafka_version },
            "numberOfBrokerNodes": stage.pick(zones, zones * 2),
            "brokerNodeGroupInfo": {
                "instanceType": stage.pick("kafka.t3.small", "kafka.m5.large"),
                "clientSubnets": setup.subnets,
                "securityGroups": of_brokers,
                "connectivityInfo": (setup.vpc.is_some() && stage >= Stage::Connected).then_some(shared),
                "storageInfo": {"ebsStorageInfo": {"volumeSize": stage.pick(10, 20)}},
            },
            "clientAuthentication": {"sasl": {"iam": on, "scram": {"enabled": setup.kms_key.is_some()}}},
            "openMonitoring": {"prometheus": {"nodeExporter": {"enabledInBroker": stage == Stage::Busy}}},
            "tags": stage.tags(),
        });
        let mut annotations = json!({
            "brokerkeeper.dev/configuration": name,
            "brokerkeeper.dev/allow-migration": "kraft",
            "brokerkeeper.dev/storage-autoscaling": stage.pick("max=30,target=60", "max=40,target=70"),
        });
        let mut creates = format!("an MSK cluster of up to {} kafka.m5.large brokers with 20 GiB each", zones * 2);
        if setup.express && stage >= Stage::OnExpress {
            let brokers = &mut spec["brokerNodeGroupInfo"];
            (brokers["instanceType"], brokers["storageInfo"]) = (json!("express.m7g.large"), json!(null));
            annotations["brokerkeeper.dev/allow-migration"] = json!("kraft,express");
            annotations["brokerkeeper.dev/storage-autoscaling"] = json!("off");
            annotations["brokerkeeper.dev/approved-plan"] = json!(setup.approval);
            creates += ", and as many express.m7g.large";
        }
        let provisioned = Scenario { annotations, ..setup.scenario(&KIND, &creates, spec) };
        let (name, vpcs) =
            (format!("{name}-serverless"), json!([{"subnetIDs": setup.subnets, "securityGroupIDs": groups}]));
        let serverless = json!({"clientAuthentication": {"sasl": {"iam": on}}, "vpcConfigs": vpcs});
        let spec = json!({"name": name, "serverless": serverless, "tags": stage.tags()});
        vec![provisioned, Scenario { name, ..setup.scenario(&SERVERLESS_KIND, "an MSK Serverless cluster", spec) }]
    }
}
