//! Plans for a cluster that does not exist, or is not the one that the manifest means.

use super::*;
use crate::msk::network::Network;

fn missing() -> Actual {
    Actual { is_missing: true, ..orders() }
}

fn network(subnets: &[(&str, &str, &str)], groups: &[(&str, &str)]) -> impl FnOnce(&mut Observation) + use<> {
    let network = Network {
        subnets: subnets.iter().map(|(id, vpc, zone)| (id.to_string(), (vpc.to_string(), zone.to_string()))).collect(),
        group_vpcs: groups.iter().map(|(id, vpc)| (id.to_string(), vpc.to_string())).collect(),
    };
    |seen| seen.networks = vec![Ok(network)]
}

#[test]
fn what_a_create_cannot_set_follows_it() {
    let policy = (SPEC, r#"+tags: {team: a}, policy: '{"Statement": []}'"#);
    let extras = "brokerkeeper.dev/retry: a, brokerkeeper.dev/storage-autoscaling: 'max=200,target=60'";
    let shared = (
        NODES,
        "+connectivityInfo: {networkType: DUAL, vpcConnectivity: {clientAuthentication: {sasl: {iam: {enabled: true}}}}}",
    );
    let admin = inside("KafkaUser", "admin", "", "scram: {kmsKeyID: k}, acl: [{allow: [alter], cluster: true}]");
    let login = "brokerkeeper.dev/kafka-login: AmazonMSK_brokerkeeper_orders_admin";
    assert_plans! {
        "with a policy, a retry and autoscaling" => missing().plan(extras, &[policy]),
        "public, with AWS's own volume size" => missing().following(NEEDS_ACLS).plan("", &[PUBLIC, IAM, NO_DISK]),
        "shared and dual-stack" => missing().plan("", &[shared, IAM]),
        "Express" => missing().plan("", &AS_EXPRESS),
        "its configuration would lock out the user that writes ACLs" => missing().following(NEEDS_ACLS).in_run(Run::sync().beside(&admin)).plan(login, &[]),
        "with IAM, that configuration comes at once" => missing().following(NEEDS_ACLS).in_run(Run::sync().beside(&admin)).plan("", &[IAM]),
        "its configuration names a public listener" => missing().following("custom.advertised.listeners=CLIENT_IAM_PUBLIC://a:1\nallow.everyone.if.no.acl.found=false").plan("", &[PUBLIC, IAM]),
        "serverless" => missing().plan_between(&text_of("", &[]), &serverless_manifest("orders", "")),
    }
}

#[test]
fn a_create_that_aws_would_fail_is_refused() {
    let groups = (NODES, "+securityGroups: [sg-1, sg-2]");
    let (a, b, c) = (("subnet-a", "vpc-1", "a"), ("subnet-b", "vpc-1", "b"), ("subnet-c", "vpc-1", "c"));
    let wide = inside("Topic", "events", "", "partitions: 1, replicationFactor: 7");
    let no_secrets = format!("associatedSCRAMSecrets: ['{SECRET}'], ");
    let refusals = |plan: Plan| Plan { steps: Vec::new(), ..plan };
    assert_plans! {
        "a sound network" => refusals(missing().seen(network(&[a, b, c], &[("sg-1", "vpc-1"), ("sg-2", "vpc-1")])).plan("", &[groups])),
        "a missing subnet and group, and a zone twice" => missing().seen(network(&[a, ("subnet-b", "vpc-1", "a")], &[("sg-1", "vpc-2")])).plan("", &[groups]),
        "two VPCs" => missing().seen(network(&[a, b, ("subnet-c", "vpc-2", "c")], &[])).plan("", &[]),
        "no subnet at all" => missing().seen(network(&[], &[("sg-1", "vpc-1"), ("sg-2", "vpc-1")])).plan("", &[groups]),
        "EC2 cannot be asked" => refusals(missing().seen(|seen| (seen.networks, seen.unchecked_routes) = (vec![Err("No.".into())], Some("No.".into()))).plan("", &[])),
        "a version that AWS lacks" => missing().plan("", &[("3.7.x", "3.5.1")]),
        "AWS's versions are not known" => refusals(missing().seen(|seen| seen.versions = Arc::default()).plan("", &[("3.7.x", "3.5.1")])),
        "a version that AWS has retired" => refusals(missing().seen(|seen| Arc::get_mut(&mut seen.versions).unwrap().out_of_support = vec![KafkaVersion("3.7.x".into())]).plan("", &[])),
        "a reference to another resource" => missing().plan("", &[(NODES, "+securityGroupRefs: [{from: {name: a}}]")]),
        "secrets without SCRAM" => missing().plan("", &[NO_SCRAM, IAM]),
        "no authentication" => refusals(missing().plan("", &[NO_SCRAM, (&no_secrets, "")])),
        "a broken rule" => missing().plan("", &[PUBLIC]),
        "a topic that it would not take" => missing().in_run(Run::sync().beside(&wide)).plan("", &[]),
        "that topic may be a tenant's" => refusals(missing().in_run(Run::sync().beside(&wide).by_operator()).plan("", &[])),
        "a likely typo" => refusals(missing().following("default.replication.factor=7\nmin.insync.replicas=6\nnum.partition=1").plan("", &[("m5.xlarge", "m5.xlarg")])),
        "a minimum above the default factor" => refusals(missing().following("offsets.topic.replication.factor=6\nmin.insync.replicas=4").plan("", &[])),
        "a minimum of the default factor" => refusals(missing().following("min.insync.replicas=3").plan("", &[])),
        "a property that Express lacks" => refusals(missing().following("num.io.threads=3").plan("", &AS_EXPRESS)),
        "it only adopts" => missing().plan(READ_ONLY, &[]),
    }
}

#[test]
fn a_cluster_of_another_shape_or_identity_is_not_updated() {
    let (serverless, provisioned) = (serverless_manifest("orders", ""), text_of("", &[]));
    let either =
        of_ack(&manifest("ServerlessCluster", "orders", "services.k8s.aws/adoption-policy: adopt", "name: orders"));
    let adopting = |id| {
        format!(
            r#"{ADOPTING}, services.k8s.aws/adoption-fields: '{{"arn": "{}"}}'"#,
            cluster_arn("orders").replace("/1", id)
        )
    };
    let (unknown, operator) = (|| orders().found(|found| found.shape = Shape::Unknown), || Run::sync().by_operator());
    let mixed = || {
        orders().having(&[("m5.xlarge", "m5.large")]).found(|found| {
            let Shape::Provisioned(settings) = &mut found.shape else { return };
            settings.instance_type.0 += "-express.m7g.large";
        })
    };
    assert_plans! {
        "in sync, described" => orders().in_run(Run { describes: true, ..operator() }).found(|found| found.zookeeper[0] = Some("z:1".into())).plan("", &[]),
        "serverless, in sync" => orders().in_run(operator()).plan_between(&serverless, &serverless),
        "serverless, in other subnets" => orders().plan_between(&serverless, &serverless.replace("subnet-b", "subnet-c")),
        "serverless in the manifest" => orders().plan_between(&provisioned, &serverless),
        "serverless in AWS" => orders().plan_between(&serverless, &provisioned),
        "of either shape" => orders().in_run(operator()).plan_between(&provisioned, &either),
        "of either shape, and serverless" => orders().plan_between(&serverless, &either),
        "of an unknown shape" => unknown().plan("", &[]),
        "of an unknown shape while it is made" => unknown().in_state("CREATING").plan("", &[]),
        "renamed" => orders().seen(|seen| seen.renamed_from = Some("old".into())).plan("", &[]),
        "adopted by its ARN" => orders().found(|found| found.tags.clear()).plan(&adopting("/1"), &[]),
        "adopted by another ARN" => orders().found(|found| found.tags.clear()).plan(&adopting("/2"), &[]),
        "made anew since it was adopted" => orders().plan(&adopting("/2"), &[]),
        "being deleted" => orders().in_state("DELETING").plan("", &[MORE_DISK]),
        "failed" => orders().in_state("FAILED").found(|found| found.failure = Some("No key.".into())).plan("", &[]),
        "on its way to Express" => mixed().plan("", &[MORE_DISK]),
        "on its way to Express, with a new tag" => mixed().plan("", &[(SPEC, "+tags: {a: b}")]),
        "AWS asks for action" => orders().found(|found| found.asked_action = Some("CRITICAL_ACTION_REQUIRED".into())).seen(|seen| seen.unread_operations = Some("No.".into())).plan("", &[]),
    }
}
