//! Plans, from a cluster as one manifest would have made it to another manifest.

mod access;
mod contents;
mod create;
mod express;
mod health;
mod moves;
mod past;
mod rebalance;
mod updates;

use std::sync::Arc;

use brokerkeeper_core::ownership::{Tags, wanted_tags};
use brokerkeeper_core::plan::{Cause, Plan};
use brokerkeeper_core::resource::Resource;

use crate::msk::cluster::model::observed::Shape;
use crate::msk::cluster::model::values::KafkaVersion;
use crate::msk::cluster::order::rules::Operation;
use crate::msk::cluster::{Cluster, Observation, Observed, plan};
use crate::msk::configuration::{Followed, Properties, Revision};
use crate::planning::*;

const SECRET: &str = "arn:aws:secretsmanager:us-east-1:123456789012:secret:AmazonMSK_old";
const TUNING: &str = "arn:aws:kafka:us-east-1:123456789012:configuration/tuning/1";
const SPEC: &str = "spec: {";
const NODES: &str = "brokerNodeGroupInfo: {";
const NEEDS_ACLS: &str = "allow.everyone.if.no.acl.found=false";

type Adjustment = Box<dyn FnOnce(&mut Observed, &mut Observation)>;

/// The cluster `orders` as AWS has it: six brokers with SCRAM, on Kafka 3.7.
#[derive(Default)]
struct Actual {
    run: Run,
    /// Both the cluster and its manifest have these edits.
    edits: Vec<Edit<'static>>,
    adjustments: Vec<Adjustment>,
    is_missing: bool,
}

fn orders() -> Actual {
    Actual::default()
}

fn text_of(annotations: &str, edits: &[Edit]) -> String {
    let secrets = format!("+associatedSCRAMSecrets: ['{SECRET}']");
    let disks = (NODES, "+storageInfo: {ebsStorageInfo: {volumeSize: 100}}");
    let usual =
        [("3.9.x", "3.7.x"), ("Nodes: 3", "Nodes: 6"), ("m7g.large", "m5.xlarge"), NO_IAM, disks, (SPEC, &secrets)];
    cluster_manifest("orders", annotations, &[&usual, edits].concat())
}

/// Writes a topic or a user of the cluster.
fn inside(kind: &str, name: &str, annotations: &str, spec: &str) -> String {
    manifest(kind, name, annotations, &format!("clusterRef: {{from: {{name: orders}}}}, {spec}"))
}

impl Actual {
    fn in_run(self, run: Run) -> Self {
        Self { run, ..self }
    }

    fn having(mut self, edits: &[Edit<'static>]) -> Self {
        self.edits.extend(edits);
        self
    }

    fn found(mut self, adjust: impl FnOnce(&mut Observed) + 'static) -> Self {
        self.adjustments.push(Box::new(|found, _| adjust(found)));
        self
    }

    fn seen(mut self, adjust: impl FnOnce(&mut Observation) + 'static) -> Self {
        self.adjustments.push(Box::new(|_, seen| adjust(seen)));
        self
    }

    fn in_state(self, state: &'static str) -> Self {
        self.found(move |found| found.state = state.into())
    }

    fn tagged(self, key: &str, value: &str) -> Self {
        let tag = (format!("brokerkeeper.dev/{key}"), value.to_owned());
        self.found(|found| found.tags.extend([tag]))
    }

    /// Adds other people's tags, until so many more would fit.
    fn with_room_for(self, tags: usize) -> Self {
        self.found(move |found| {
            found.tags.extend((found.tags.len() + tags..50).map(|at| (at.to_string(), String::new())))
        })
    }

    /// The brokers run the first revision of a configuration, with these properties.
    fn running(self, properties: &'static str) -> Self {
        let revision = || Revision::at(TUNING, 1);
        let runs = move |found: &mut Observed| {
            let Shape::Provisioned(settings) = &mut found.shape else { return };
            settings.configuration = Some(revision());
        };
        self.found(runs)
            .seen(move |seen| seen.knowledge.properties.extend([(revision(), Properties::parse(properties))]))
    }

    /// The manifest follows the second revision, with these properties.
    fn following(self, properties: &'static str) -> Self {
        self.seen(|seen| {
            let (revision, properties) = (Revision::at(TUNING, 2), Properties::parse(properties));
            seen.knowledge.properties.insert(revision.clone(), properties.clone());
            seen.followed = Some(Followed { revision, properties, manifest: None, is_stored: true });
        })
    }

    fn plan(self, annotations: &str, edits: &[Edit]) -> Plan {
        let (before, after) = (text_of("", &self.edits), text_of(annotations, &[&self.edits, edits].concat()));
        self.plan_between(&before, &after)
    }

    fn plan_between(self, before: &str, after: &str) -> Plan {
        self.run.plan(after, |cluster: &Cluster, context| {
            let tags = wanted_tags(&Tags::new(), cluster.header(), context.owner);
            let (mut found, mut seen) = (Observed { tags, ..observed("orders", before) }, Observation::default());
            seen.secrets.extend((!self.is_missing).then(|| SECRET.to_owned()));
            seen.knowledge.has_users = !cluster.awaits(context.peers).is_empty();
            for (from, to) in
                [("3.6.0", "3.7.x"), ("3.7.x", "3.9.x"), ("3.9.x", "3.9.x.kraft"), ("3.9.x.kraft", "4.0.x.kraft")]
            {
                seen.knowledge.upgrades.insert(KafkaVersion(from.into()), [KafkaVersion(to.into())].into());
            }
            Arc::get_mut(&mut seen.versions).unwrap().offered = seen.knowledge.upgrades.keys().cloned().collect();
            self.adjustments.into_iter().for_each(|adjust| adjust(&mut found, &mut seen));
            plan(cluster, &Observation { cluster: (!self.is_missing).then(|| found.into()), ..seen }, context)
        })
    }
}

fn plan_in(adjust: fn(&mut Observed, &mut Observation), annotations: &str, edits: &[Edit]) -> Plan {
    Actual { adjustments: vec![Box::new(adjust)], ..orders() }.plan(annotations, edits)
}

fn planned(annotations: &str, edits: &[(&str, &str)]) -> Vec<String> {
    lines(&plan_in(|_, _| (), annotations, edits))
}

const UPGRADE: Edit = ("3.7.x", "3.9.x");
const MORE_BROKERS: Edit = ("Nodes: 6", "Nodes: 9");
const FEWER_BROKERS: Edit = ("Nodes: 6", "Nodes: 3");
const SMALLER: Edit = ("m5.xlarge", "m5.large");
const LARGER: Edit = ("m5.xlarge", "m5.2xlarge");
const IAM: Edit = (NO_IAM.1, NO_IAM.0);
const NO_DISK: Edit = ("storageInfo: {ebsStorageInfo: {volumeSize: 100}}, ", "");
const AS_EXPRESS: [Edit; 2] = [NO_DISK, ("kafka.m5", "express.m7g")];
const REBALANCING: Edit = (SPEC, "+rebalancing: {status: ACTIVE}");
const PUBLIC: Edit = (NODES, "+connectivityInfo: {publicAccess: {type: SERVICE_PROVIDED_EIPS}}");
const MORE_DISK: Edit = ("Size: 100", "Size: 200");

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
