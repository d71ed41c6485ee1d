//! What the planners' tests share: manifests from text, a context, a cluster, and a plan as lines to read.

use std::collections::BTreeMap;
use std::sync::Arc;

use brokerkeeper_core::admission::admit;
use brokerkeeper_core::manifest::Source;
use brokerkeeper_core::ownership::{OWNER, RESOURCE, Tags};
use brokerkeeper_core::plan::{Cause, Context, Hold, Plan, Standings};
use brokerkeeper_core::resource::{Goal, Needs, Peers, Resource};

use crate::msk::cluster::model::observed::Shape;
use crate::msk::cluster::{Cluster, Observation, Observed};
use crate::msk::contents::record::{Entry, Record, Subject};

pub const REQUIRED: &str = "brokerkeeper.dev/approval: required";
pub const PROTECTED: &str = "brokerkeeper.dev/deletion-protection: true";
pub const RETAINED: &str = "services.k8s.aws/deletion-policy: retain";
pub const ADOPTING: &str = "services.k8s.aws/adoption-policy: adopt-or-create";
pub const READ_ONLY: &str = "services.k8s.aws/read-only: true";
/// This window is closed, since the tests' clock stands on a Thursday.
pub const WINDOW: &str = "brokerkeeper.dev/maintenance-window: Sat 02:00-06:00 UTC";

/// Reads the first manifest as a `T`, plans for it to be present, and admits the plan.
pub fn plan_of<T: Resource>(manifest: &str, planner: impl FnOnce(&T, &Context) -> Plan) -> Plan {
    plan_for(Goal::Present, manifest, planner)
}

pub fn plan_for<T: Resource>(goal: Goal, manifest: &str, planner: impl FnOnce(&T, &Context) -> Plan) -> Plan {
    let manifests =
        crate::load([Source::decode("test", manifest.as_bytes())]).unwrap_or_else(|problems| panic!("{problems}"));
    let (peers, header) = (Peers::new(&manifests.resources), manifests.resources[0].header());
    let context = Context {
        goal,
        owner: "us",
        adopt: false,
        region: "us-east-1",
        now: jiff::Timestamp::UNIX_EPOCH,
        is_operator: false,
        describes: false,
        peers: &peers,
        needs: &Needs::default(),
        standings: &Standings::default(),
        deferral: None,
        failures: &[],
    };
    admit(planner(peers.get(&header.id).unwrap(), &context), header, &context)
}

/// Writes a manifest of one of brokerkeeper's own kinds, in YAML's flow style.
pub fn manifest(kind: &str, name: &str, annotations: &str, spec: &str) -> String {
    let metadata = format!("{{name: {name}, annotations: {{{annotations}}}}}");
    format!("{{apiVersion: brokerkeeper.dev/v1alpha1, kind: {kind}, metadata: {metadata}, spec: {{{spec}}}}}")
}

pub fn cluster_arn(name: &str) -> String {
    format!("arn:aws:kafka:us-east-1:123456789012:cluster/{name}/1")
}

/// Makes an ACTIVE cluster of three brokers, with IAM and SCRAM. Each edit replaces a part of its manifest.
pub fn cluster(name: &str, edits: &[(&str, &str)]) -> Observed {
    let text = format!(
        "{{apiVersion: kafka.services.k8s.aws/v1alpha1, kind: Cluster, metadata: {{name: {name}}}, spec: {{
            name: {name}, kafkaVersion: 3.9.x, numberOfBrokerNodes: 3,
            clientAuthentication: {{sasl: {{iam: {{enabled: true}}, scram: {{enabled: true}}}}}},
            brokerNodeGroupInfo: {{instanceType: kafka.m7g.large, clientSubnets: [subnet-a, subnet-b, subnet-c]}}}}}}"
    );
    let text = edits.iter().fold(text, |text, (from, to)| text.replace(from, to));
    let manifests = crate::load([Source::decode("test", text.as_bytes())]).unwrap();
    let peers = Peers::new(&manifests.resources);
    let declared: &Cluster = peers.all().next().unwrap();
    Observed {
        arn: cluster_arn(name),
        name: name.into(),
        state: "ACTIVE".into(),
        version: Some("K1".into()),
        operation: None,
        failure: None,
        asked_action: None,
        created: None,
        zookeeper: Default::default(),
        tags: Tags::new(),
        shape: Shape::Provisioned(Box::new(declared.start_and_target(&Observation::default()).unwrap().1)),
    }
}

pub fn tags_of(owner: &str, name: &str) -> Tags {
    [(OWNER.to_owned(), owner.to_owned()), (RESOURCE.to_owned(), format!("default/{name}"))].into()
}

pub fn entry_of(owner: &str, name: &str) -> Entry {
    Entry { owner: Some(owner.to_owned()), manifest: format!("default/{name}"), ..Entry::default() }
}

pub fn record_of(subject: Subject, entry: Option<Entry>) -> Arc<Record> {
    Record::new(BTreeMap::from_iter(entry.map(|entry| (subject, (1, entry)))), 1).into()
}

fn with_holds(plan: &Plan, name: impl Fn(&brokerkeeper_core::plan::Step) -> &str) -> Vec<String> {
    assert_eq!(plan.refusals, []);
    let holds = |holds: &[Hold]| holds.iter().map(|hold| format!(" [{}]", hold.code())).collect::<String>();
    plan.steps.iter().map(|step| format!("{}{}", name(step), holds(&step.holds))).collect()
}

/// Gives each step's title, and the codes of its holds in brackets.
#[track_caller]
pub fn lines(plan: &Plan) -> Vec<String> {
    with_holds(plan, |step| &step.title)
}

/// Gives each step's call, and the codes of its holds in brackets.
#[track_caller]
pub fn calls(plan: &Plan) -> Vec<String> {
    with_holds(plan, |step| step.call)
}

/// Gives the codes of the effects of all steps.
pub fn effects(plan: &Plan) -> Vec<&'static str> {
    plan.steps.iter().flat_map(|step| &step.effects).map(|effect| effect.code).collect()
}

/// Gives the cause and the field of the plan's only refusal.
#[track_caller]
pub fn refusal(plan: &Plan) -> (Cause, &str) {
    let [refusal] = &plan.refusals[..] else { panic!("not one refusal: {plan:#?}") };
    assert!(plan.steps.is_empty());
    (refusal.cause, &refusal.field)
}
