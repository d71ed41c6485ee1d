//! Plans for the connection `client`, to the cluster `orders`.

use brokerkeeper_core::plan::Plan;

use super::*;
use crate::planning::*;

const SHARED: Edit =
    ("m7g.large, ", "+connectivityInfo: {vpcConnectivity: {clientAuthentication: {sasl: {iam: {enabled: true}}}}}");
const BY_REFERENCE: Edit = ("targetClusterARN: ARN", "targetClusterRef: {from: {name: orders}}");
const ARN: &str = "arn:aws:kafka:us-east-1:123456789012:vpc-connection/a/1";

fn client(annotations: &str, edits: &[Edit]) -> String {
    let spec = "targetClusterARN: ARN, authentication: SASL_IAM, vpcID: vpc-1, clientSubnets: [subnet-a], securityGroups: [sg-1]";
    let spec = edited(spec, edits).replace(" ARN", &format!(" '{}'", cluster_arn("orders")));
    of_ack(&manifest("VPCConnection", "client", annotations, &spec))
}

fn connection(arn: &str, state: &str, owner: Option<&str>) -> Observed {
    Observed {
        arn: arn.into(),
        state: state.into(),
        target_arn: cluster_arn("orders"),
        authentication: "SASL_IAM".into(),
        vpc: "vpc-1".into(),
        placement: Placement { subnets: ["subnet-a".to_owned()].into(), groups: ["sg-1".to_owned()].into() },
        tags: owner.map(|owner| tags_of(owner, "client")).unwrap_or_default(),
        created: Some(at(0)),
    }
}

fn planned(
    run: Run,
    target: Option<cluster::Observed>,
    connections: Vec<Observed>,
    annotations: &str,
    edits: &[Edit],
) -> Plan {
    run.plan(&client(annotations, edits), |wanted: &VpcConnection, context| {
        let target = wanted.target(context.peers, target.map(Arc::new));
        plan(wanted, &Observation { connections: connections.into(), target, network: None }, context)
    })
}

#[test]
fn a_create_waits_until_its_cluster_is_shared() {
    let created = |run, target, edits| planned(run, target, Vec::new(), "", edits);
    let orders = |edits| cluster_manifest("orders", "", edits);
    let shared = || cluster("orders", &[SHARED]);
    assert_plans! {
        "shared" => created(Run::sync(), Some(shared()), &[]),
        "in another account" => created(Run::sync().beside(&orders(&[])), Some(cluster::Observed { arn: "arn:other".into(), ..cluster("orders", &[]) }), &[]),
        "not shared" => created(Run::sync(), Some(cluster("orders", &[])), &[]),
        "busy" => created(Run::sync(), Some(cluster::Observed { state: "UPDATING".into(), ..shared() }), &[]),
        "to be shared" => created(Run::sync().beside_changing(&orders(&[SHARED])), Some(cluster("orders", &[])), &[]),
        "to be made" => created(Run::sync().beside_changing(&orders(&[SHARED])), None, &[BY_REFERENCE]),
        "declared, and shared" => created(Run::sync().beside(&orders(&[])), Some(shared()), &[BY_REFERENCE]),
        "not declared" => created(Run::sync(), None, &[BY_REFERENCE]),
        "subnets by reference" => created(Run::sync(), None, &[("clientSubnets: [subnet-a]", "clientSubnetRefs: [{from: {name: a}}]")]),
    }
}

#[test]
fn a_connection_is_found_by_its_tags_or_its_route_and_a_double_is_deleted() {
    let found = |connections, annotations| planned(Run::sync(), None, connections, annotations, &[]);
    let ours = |state| connection(ARN, state, Some("us"));
    let of = |owner| connection(ARN, "AVAILABLE", owner);
    let twin = |state, owner| connection("arn:twin", state, owner);
    let by_arn =
        format!(r#"services.k8s.aws/adoption-policy: adopt, services.k8s.aws/adoption-fields: '{{"arn": "{ARN}"}}'"#);
    let elsewhere = |found| Observed { vpc: "vpc-2".into(), ..found };
    assert_plans! {
        "ours, under the operator" => planned(Run::sync().by_operator(), None, vec![ours("AVAILABLE")], "", &[]),
        "edited" => planned(Run::sync(), None, vec![ours("AVAILABLE")], "", &[("sg-1", "sg-2"), ("vpc-1", "vpc-2")]),
        "being made" => found(vec![ours("CREATING")], ""),
        "failed" => found(vec![ours("FAILED")], ""),
        "doubled" => found(vec![ours("AVAILABLE"), twin("CREATING", Some("us")), twin("DELETING", Some("us")), elsewhere(twin("AVAILABLE", Some("us")))], ""),
        "nobody's" => found(vec![of(None), elsewhere(twin("AVAILABLE", None))], ADOPTING),
        "two of nobody's" => found(vec![of(None), twin("AVAILABLE", None)], ADOPTING),
        "one of them by its ARN" => found(vec![twin("AVAILABLE", None), of(None)], &by_arn),
        "another's" => found(vec![of(Some("them"))], ""),
        "another's, and watched" => found(vec![of(Some("them"))], READ_ONLY),
        "handed over" => found(vec![of(Some("them")), twin("AVAILABLE", Some("them"))], HANDED_OVER),
        "a delete" => planned(Run::delete(), None, vec![ours("AVAILABLE")], "", &[]),
        "being deleted" => planned(Run::delete(), None, vec![ours("DELETING")], "", &[]),
    }
    let bare =
        |annotations| findings(&of_ack(&manifest("VPCConnection", "a", annotations, ""))).lines().skip(1).count();
    assert_eq!([bare(""), bare(READ_ONLY), bare(&by_arn)], [5, 5, 0]);
}

#[test]
fn the_engine_learns_where_a_connection_leads() {
    Run::sync().beside(&cluster_manifest("orders", "", &[])).with(
        &client("", &[]),
        |client: &VpcConnection, context| {
            assert_eq!(
                [client.site(context.peers).unwrap(), connection(ARN, "", None).site()],
                ["orders vpc-1 SASL_IAM"; 2]
            );
            assert_eq!(client.mentions(context.peers), [&cluster_arn("orders"), "sg-1"]);
            assert_eq!((client.expects(), client.refers_to(context.peers).len()), (vec![cluster_arn("orders")], 1));
        },
    );
}
