//! Plans, from a cluster as one manifest would have made it to another manifest.

use std::sync::Arc;

use brokerkeeper_core::ownership::{Tags, wanted_tags};
use brokerkeeper_core::plan::{Cause, Plan};

use crate::msk::cluster::model::observed::Shape;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::model::values::KafkaVersion;
use crate::msk::cluster::order::rules::Operation;
use crate::msk::cluster::*;
use crate::planning::{REQUIRED, WINDOW, lines, plan_of};

const SECRET: &str = "arn:aws:secretsmanager:us-east-1:123456789012:secret:AmazonMSK_old";

fn manifest(annotations: &str, edits: &[(&str, &str)]) -> String {
    let text = format!(
        "{{apiVersion: {API_VERSION}, kind: Cluster, metadata: {{name: orders, annotations: {{{annotations}}}}}, spec: {{
          name: orders, kafkaVersion: 3.7.x, numberOfBrokerNodes: 6, associatedSCRAMSecrets: ['{SECRET}'],
          clientAuthentication: {{sasl: {{scram: {{enabled: true}}}}}},
          brokerNodeGroupInfo: {{instanceType: kafka.m5.xlarge, clientSubnets: [subnet-a, subnet-b, subnet-c],
            storageInfo: {{ebsStorageInfo: {{volumeSize: 100}}}}}}}}}}"
    );
    edits.iter().fold(text, |text, (from, to)| text.replace(from, to))
}

fn plan_in(adjust: impl FnOnce(&mut Observed, &mut Observation), annotations: &str, edits: &[(&str, &str)]) -> Plan {
    let mut settings = Settings::default();
    plan_of(&manifest("", &[]), |before: &Cluster, _| {
        settings = before.start_and_target(&Observation::default()).unwrap().1;
        Plan::default()
    });
    plan_of(&manifest(annotations, edits), |cluster: &Cluster, context| {
        let mut found = Observed {
            arn: "arn:production".into(),
            name: "orders".into(),
            state: "ACTIVE".into(),
            version: Some("K1".into()),
            operation: None,
            failure: None,
            asked_action: None,
            created: None,
            zookeeper: Default::default(),
            tags: wanted_tags(&Tags::new(), &cluster.header, context.owner),
            shape: Shape::Provisioned(Box::new(settings)),
        };
        let mut seen = Observation { secrets: [SECRET.to_owned()].into(), ..Observation::default() };
        seen.knowledge.upgrades.insert(KafkaVersion("3.7.x".into()), [KafkaVersion("3.9.x".into())].into());
        adjust(&mut found, &mut seen);
        plan(cluster, &Observation { cluster: Some(Arc::new(found)), ..seen }, context)
    })
}

fn planned(annotations: &str, edits: &[(&str, &str)]) -> Vec<String> {
    lines(&plan_in(|_, _| (), annotations, edits))
}

const UPGRADE: (&str, &str) = ("3.7.x", "3.9.x");
const MORE_BROKERS: (&str, &str) = ("Nodes: 6", "Nodes: 9");
const FEWER_BROKERS: (&str, &str) = ("Nodes: 6", "Nodes: 3");
const MORE_DISK: (&str, &str) = ("Size: 100", "Size: 200");

#[test]
fn an_unchanged_manifest_has_no_step() {
    assert!(plan_in(|_, _| (), REQUIRED, &[]).is_in_sync());
}

#[test]
fn capacity_goes_ahead_of_a_held_upgrade() {
    let edits = [UPGRADE, MORE_BROKERS, MORE_DISK];
    assert_eq!(planned("", &edits), ["Change the storage", "Upgrade Kafka", "Add brokers"]);
    assert_eq!(planned(REQUIRED, &edits), ["Change the storage", "Add brokers", "Upgrade Kafka [approval]"]);
    assert_eq!(planned(WINDOW, &edits), ["Change the storage", "Add brokers", "Upgrade Kafka [window]"]);
}

#[test]
fn a_secret_is_removed_outside_the_window_but_not_without_approval() {
    let edits = [("AmazonMSK_old", "AmazonMSK_new"), MORE_DISK];
    assert_eq!(planned(WINDOW, &edits), ["Attach SCRAM secrets", "Remove SCRAM secrets", "Change the storage"]);
    assert_eq!(
        planned(REQUIRED, &edits),
        ["Attach SCRAM secrets", "Change the storage", "Remove SCRAM secrets [approval]"]
    );
}

#[test]
fn an_approval_is_for_one_cluster_and_one_time() {
    let approval = |adjust: fn(&mut Observed, &mut Observation)| {
        plan_in(adjust, REQUIRED, &[FEWER_BROKERS]).steps[0].gating.approval
    };
    let first = approval(|_, _| ());
    assert_ne!(approval(|found, _| found.arn = "arn:test".into()), first);
    assert_ne!(approval(|_, seen| seen.history = vec![Operation::RemoveBrokers, Operation::AddBrokers]), first);
    assert_eq!(approval(|_, seen| seen.history = vec![Operation::Volumes]), first);
    assert_eq!(approval(|found, _| found.version = Some("K2".into())), first);
}

#[test]
fn a_refusal_has_its_cause_and_leaves_no_step() {
    let cause = |plan: Plan| (plan.refusals[0].cause, plan.steps.len());
    assert_eq!(cause(plan_in(|_, _| (), "", &[("subnet-c", "subnet-d"), MORE_DISK])), (Cause::Immutable, 0));
    assert_eq!(cause(plan_in(|_, _| (), "", &[("Nodes: 6", "Nodes: 7")])), (Cause::Invalid, 0));
    assert_eq!(cause(plan_in(|found, _| found.tags.clear(), "", &[MORE_DISK])), (Cause::NotOurs, 0));
}
