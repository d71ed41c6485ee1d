//! What a replicator asks of its two clusters, and the calls that it makes.

use brokerkeeper_core::resource::Resource;

use super::*;
use crate::msk::cluster::{self, Cluster};
use crate::msk::optional_read::OptionalRead;

const FAR: &str = "services.k8s.aws/region: eu-west-1";
const SHARED: Edit =
    ("m7g.large, ", "+connectivityInfo: {vpcConnectivity: {clientAuthentication: {sasl: {iam: {enabled: true}}}}}");
const POLICY: Edit = (
    "3.9.x, ",
    r#"+policy: '{"Statement": {"Effect": "Allow", "Principal": {"Service": "kafka.amazonaws.com"}, "Action": "kafka:*"}}'"#,
);
const BY_REFERENCE: &str = "source: {clusterRef: {from: {name: orders}}}";

fn copy(annotations: &str, spec: &str) -> String {
    let target = format!("target: {{clusterARN: '{}'}}", cluster_arn("standby"));
    let topics = if spec.contains("topics") { "" } else { "topics: {include: [a, b]}," };
    manifest(
        "Replicator",
        "copy",
        annotations,
        &format!("serviceExecutionRoleARN: '{ROLE}', {target}, {topics} {spec}"),
    )
}

fn near(edits: &[Edit]) -> Option<cluster::Observed> {
    Some(cluster("orders", &[edits, &[("subnet-c]", "subnet-c], securityGroups: [sg-1]")]].concat()))
}

fn far(edits: &[Edit]) -> Option<cluster::Observed> {
    near(edits).map(|found| cluster::Observed { arn: found.arn.replace("us-east-1", "eu-west-1"), ..found })
}

fn orders(annotations: &str, edits: &[Edit]) -> String {
    cluster_manifest("orders", annotations, edits)
}

/// `policy` has the edits of a manifest whose policy the source has in AWS.
fn between(
    run: Run,
    source: Option<cluster::Observed>,
    policy: OptionalRead<&[Edit]>,
    found: Option<Observed>,
    spec: &str,
) -> Plan {
    run.plan(&copy("", &format!("{BY_REFERENCE}, {spec}")), |wanted: &Replicator, context| {
        let seen = Observation {
            replicators: Arc::new(Vec::from_iter(found.map(Arc::new))),
            source: wanted.source.host(context.peers, source.map(Arc::new)),
            target: wanted.target.host(context.peers, Some(cluster("standby", &[]).into())),
            is_across_regions: wanted.source.place(context.peers).region.is_some(),
            contents: Default::default(),
            lag: None,
            source_policy: policy
                .map(|edits| Run::sync().with(&orders("", edits), |one: &Cluster, _| one.policy.clone().flatten())),
        };
        let is_remote = seen.source.cluster.as_ref().is_some_and(|found| found.arn.contains("eu-west-1"));
        assert_eq!(seen.remote_source_of_new(wanted, context).is_some(), is_remote);
        plan(wanted, &seen, context)
    })
}

#[test]
fn a_create_waits_until_both_clusters_are_fit_for_it() {
    let here = |run, source| between(run, source, OptionalRead::NotMade, None, "");
    let remote = |declared: &[Edit], source, policy| {
        between(Run::sync().beside(&orders(FAR, declared)), source, policy, None, "")
    };
    let declared = |edits: &[Edit]| Run::sync().beside(&orders("", edits));
    let two_zones = |brokers| [(", subnet-c", ""), ("Nodes: 3", brokers)];
    let in_two_zones = |brokers| here(declared(&two_zones(brokers)), Some(cluster("orders", &two_zones(brokers))));
    let old = [("3.9.x", "2.8.0")];
    assert_plans! {
        "fit" => here(declared(&[]), near(&[])),
        "not made yet" => here(declared(&[]), None),
        "changing" => here(Run::sync().beside_changing(&orders("", &[])), near(&[])),
        "busy" => here(declared(&[]), near(&[]).map(|found| cluster::Observed { state: "UPDATING".into(), ..found })),
        "IAM is to come" => here(declared(&[]), near(&[NO_IAM])),
        "larger brokers are to come" => here(declared(&[]), near(&[("m7g.large", "t3.small")])),
        "two brokers in two zones" => in_two_zones("Nodes: 2"),
        "four" => in_two_zones("Nodes: 4"),
        "too old to keep names" => between(declared(&old), near(&old), OptionalRead::NotMade, None, "topics: {include: [a], naming: IDENTICAL}"),
        "old enough otherwise" => here(declared(&old), near(&old)),
        "in another account" => here(declared(&[]), near(&[]).map(|found| cluster::Observed { arn: found.arn.replace("1234", "9999"), ..found })),
        "the target itself" => here(declared(&[(" name: orders,", " name: standby,")]), near(&[])),
        "far, and fit" => remote(&[], far(&[SHARED]), made(&[POLICY])),
        "far, and not shared" => remote(&[], far(&[]), made(&[POLICY])),
        "far, and to be shared" => remote(&[SHARED], far(&[]), made(&[POLICY])),
        "far, with no policy" => remote(&[], far(&[SHARED]), made(&[])),
        "far, with a policy to come" => remote(&[POLICY], far(&[SHARED]), made(&[])),
        "far, with a policy that cannot be read" => remote(&[], far(&[SHARED]), failed()),
        "far, not made yet, and with no policy" => remote(&[SHARED], None, OptionalRead::NotMade),
    }
}

#[test]
fn what_is_copied_and_the_logs_change_in_calls_of_their_own() {
    let with = |run: Run, source, found, spec| {
        between(run.beside(&orders("", &[NO_IAM])), source, OptionalRead::NotMade, Some(found), spec)
    };
    let fit = |run: Run, found, spec| {
        between(run.beside(&orders("", &[])), near(&[]), OptionalRead::NotMade, Some(found), spec)
    };
    let in_state = |state: &str| Observed { state: state.into(), ..running() };
    let old = |state| Observed { name: "old".into(), ..in_state(state) };
    assert_plans! {
        "both" => fit(Run::sync(), running(), "topics: {include: [a]}, logs: {bucket: b, prefix: p}"),
        "a prefix with no bucket" => fit(Run::sync(), running(), "logs: {prefix: p}"),
        "a log group" => fit(Run::sync(), running(), "logs: {logGroup: g}"),
        "IAM is to go" => with(Run::sync(), near(&[]), running(), ""),
        "IAM has gone" => with(Run::sync(), near(&[NO_IAM]), running(), ""),
        "the source has gone" => with(Run::sync(), None, running(), ""),
        "updating" => fit(Run::sync(), in_state("UPDATING"), ""),
        "failed" => fit(Run::sync(), in_state("FAILED"), ""),
        "a delete" => fit(Run::delete(), running(), ""),
        "being deleted" => fit(Run::delete(), in_state("DELETING"), ""),
        "a delete under another name" => fit(Run::delete(), old("RUNNING"), ""),
        "one of another name is being deleted" => fit(Run::sync(), old("DELETING"), ""),
    }
}

#[test]
fn mistakes_are_named_by_their_field_and_the_engine_learns_both_clusters() {
    let problems = findings(&copy(
        "",
        "name: a_b, source: {clusterARN: a, subnetIDs: [subnet-a, subnet-a, 'subnet-a,b', a]}, topics: {include: [], exclude: ['*', '', a]}, consumerGroups: {include: []}",
    ));
    assert_text!(problems);
    Run::sync().beside(&orders("brokerkeeper.dev/wave: '2'", &[])).with(
        &copy("", BY_REFERENCE),
        |copy: &Replicator, context| {
            assert_eq!((copy.wave(context.peers), copy.refers_to(context.peers).len()), (Some(2), 1));
            assert_eq!(
                copy.mentions(context.peers),
                ["Cluster orders", "ServerlessCluster orders", &cluster_arn("standby")]
            );
            let is_retained = |found| Replicator::stand_in(copy.header().clone(), &found).header().retain;
            assert_eq!([running(), tagged(HAND_OVER, "a")].map(is_retained), [false, true]);
        },
    );
}
