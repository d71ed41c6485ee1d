//! Edits whose parts depend on each other.

use crate::harness::*;

/// Checks that the plan, the writes and `expected` agree, and gives the plan's text.
#[track_caller]
fn assert_order(from: Manifest, to: Manifest, expected: &[&str]) -> Finished {
    let aws = Aws::having(&from);
    let plan = aws.run("plan", &to).succeeds();
    assert_eq!(steps(&aws.plan(&to)[0]), expected);
    aws.sync(&to).succeeds();
    assert_eq!(aws.writes(), expected);
    aws.assert_converged(&to);
    plan
}

#[test]
fn the_overhaul_converges_in_one_sync() {
    let aws = Aws::having(ORDERS);
    insta::assert_snapshot!(aws.plan_at_noon("", ORDERS_OVERHAUL));
    let planned: Vec<String> = aws.plan(ORDERS_OVERHAUL).iter().flat_map(steps).map(str::to_owned).collect();
    aws.sync(ORDERS_OVERHAUL).succeeds();
    assert_eq!(aws.writes(), planned);
    aws.assert_converged(ORDERS_OVERHAUL);
}

#[test]
fn an_upgrade_takes_as_many_hops_as_aws_needs() {
    assert_order(orders().with(VERSION, "2.6.2"), orders().with(VERSION, "3.9.x"), &["UpdateClusterKafkaVersion"; 3])
        .says("2.8.1 -> 3.6.0");
}

#[test]
fn the_version_comes_before_an_instance_type_that_needs_it() {
    let to = orders().with(VERSION, "3.6.0").with(TYPE, "kafka.m7g.large");
    assert_order(orders().with(VERSION, "2.8.1"), to, &["UpdateClusterKafkaVersion", "UpdateBrokerType"])
        .says("After \"Upgrade Kafka\": M7g brokers need");
}

#[test]
fn the_instance_type_comes_before_throughput_going_up_and_after_it_going_down() {
    let (small, large) = (
        orders().with(TYPE, "kafka.m7g.2xlarge").with_throughput(300),
        orders().with(TYPE, "kafka.m7g.8xlarge").with_throughput(900),
    );
    assert_order(small.clone(), large.clone(), &["UpdateBrokerType", "UpdateStorage"]);
    assert_order(large, small, &["UpdateStorage", "UpdateBrokerType"]);
}

#[test]
fn capacity_is_added_before_it_is_taken_away() {
    let (few_large, many_small) = (orders().with(TYPE, "kafka.m5.4xlarge"), orders().with(BROKERS, 9));
    assert_order(few_large.clone(), many_small.clone(), &["UpdateBrokerCount", "UpdateBrokerType"]);
    assert_order(many_small, few_large, &["UpdateBrokerType", "UpdateBrokerCount", "UpdateBrokerCount"]);
}

#[test]
fn public_access_comes_after_security_and_goes_before_it() {
    let public = orders().secured_by("iam").with(PUBLIC, "SERVICE_PROVIDED_EIPS");
    assert_order(orders(), public.clone(), &["UpdateSecurity", "UpdateConnectivity"]);
    assert_order(public, orders().with(PUBLIC, "DISABLED"), &["UpdateConnectivity", "UpdateSecurity"])
        .says("clients that rely on what is removed");
}

#[test]
fn a_create_is_followed_by_what_cannot_be_part_of_it() {
    let manifest = shared_orders().with(PUBLIC, "SERVICE_PROVIDED_EIPS").with("policy", policy("111122223333"));
    let aws = Aws::new();
    aws.run("plan", &manifest).says("AWS does not take this as part of a create");
    aws.sync(&manifest).succeeds();
    assert_eq!(aws.writes(), ["CreateClusterV2", "UpdateConnectivity", "UpdateConnectivity", "PutClusterPolicy"]);
}

#[test]
fn what_one_operation_can_do_is_one_step() {
    let from = orders().with(TYPE, "kafka.m5.4xlarge");
    let to = (from.clone().with(VOLUME, 200).with_throughput(300).with("enhancedMonitoring", "PER_BROKER"))
        .with("openMonitoring.prometheus.jmxExporter.enabledInBroker", true)
        .with("loggingInfo.brokerLogs.cloudWatchLogs", json!({"enabled": true, "logGroup": "msk"}));
    assert_order(from, to, &["UpdateBrokerStorage", "UpdateMonitoring"]);
}

#[test]
fn one_operation_is_split_where_no_order_of_whole_ones_works() {
    let deny = configuration("acls", "allow.everyone.if.no.acl.found=false");
    let from = shared_orders().annotated(FOLLOWS, "acls");
    let methods = json!({"iam": {"enabled": false}, "scram": {"enabled": true}});
    let to = [
        deny.clone(),
        from.clone().with("clientAuthentication.sasl", methods.clone()).with(MULTI_VPC, json!({"sasl": methods})),
    ];
    let aws = Aws::having(&[deny, from]);
    aws.sync(&to).succeeds();
    assert_eq!(aws.writes(), ["UpdateSecurity", "UpdateConnectivity", "UpdateSecurity"]);
}

#[test]
fn an_edit_that_no_order_reaches_is_refused_with_the_rule() {
    let aws = Aws::having(&orders().with("storageMode", "TIERED"));
    aws.assert_refused(
        &orders().secured_by("scram").with(PUBLIC, "SERVICE_PROVIDED_EIPS"),
        "allow.everyone.if.no.acl.found=false",
    );
    aws.assert_refused(&orders().with("storageMode", "LOCAL"), "cannot be turned off");
    aws.assert_refused(&orders().with_throughput(300), "needs brokers that can carry it");
}

#[test]
fn one_call_changes_one_connectivity_setting() {
    let all = shared_orders()
        .with(PUBLIC, "SERVICE_PROVIDED_EIPS")
        .with("brokerNodeGroupInfo.connectivityInfo.networkType", "DUAL");
    assert_order(orders().secured_by("iam"), all, &["UpdateConnectivity"; 3]);
}

#[test]
fn larger_brokers_come_before_what_the_partition_limit_blocks() {
    let scram = || orders().secured_by("scram");
    let aws = Aws::having(&scram().running("num.partitions=3"));
    aws.load_partitions(2000);
    let edited = || scram().with("clientAuthentication.sasl.iam.enabled", true).with(SECRETS, [secret("new")]);
    aws.sync(&scram().running("num.partitions=6")).exits(1).says("too many partitions").never_says("throttling");
    aws.control(Control::ClearLog);
    aws.sync(&edited().with(TYPE, "kafka.m5.4xlarge").running("num.partitions=6")).succeeds();
    assert_eq!(
        aws.writes(),
        ["UpdateBrokerType", "BatchAssociateScramSecret", "UpdateClusterConfiguration", "UpdateSecurity"]
    );
}

#[test]
fn a_configuration_comes_after_the_listeners_that_it_names() {
    let named = |listener: &str| {
        format!("custom.advertised.listeners={listener}://b{{broker_id}}.example.org:7000+{{broker_id}}")
    };
    let aws = Aws::having(&orders());
    aws.sync(&orders().running(&named("CLIENT_IAM"))).exits(1).says("A listener is on before");
    aws.sync(&orders().secured_by("iam").with(VERSION, "3.9.x").running(&named("CLIENT_IAM"))).succeeds();
    assert_eq!(aws.writes(), ["CreateConfiguration", "UpdateSecurity", "UpdateClusterKafkaVersion"]);

    let (aws, public) = (Aws::new(), orders().secured_by("iam").with(PUBLIC, "SERVICE_PROVIDED_EIPS"));
    aws.sync(&public.running(&named("CLIENT_IAM_PUBLIC"))).succeeds();
    assert_eq!(aws.writes()[1..], ["CreateClusterV2", "UpdateConnectivity", "UpdateClusterConfiguration"]);
}

#[test]
fn requiring_acls_cuts_off_clients_and_comes_last() {
    const DENY: &str = "allow.everyone.if.no.acl.found=false";
    let scram = || orders().secured_by("scram").with(SECRETS, [secret("checkout")]);
    let (aws, locked) = (Aws::having(&orders()), scram().with(VERSION, "3.9.x").with(BROKERS, 6).running(DENY));
    let plan = &aws.plan(&locked)[1];
    assert_eq!(steps(plan)[2..], ["UpdateSecurity", "BatchAssociateScramSecret", "UpdateClusterConfiguration"]);
    assert_eq!(effects(plan)[4], ["rolling-restart", "cuts-off-clients"]);
    aws.inject(Fault::new("UpdateSecurity", Effect::Reject { message: "No.".into() }).sometimes(100));
    aws.sync(&locked).exits(1);
    assert!(aws.calls("UpdateClusterConfiguration").is_empty());

    Aws::new().run("plan", &scram().running(DENY)).says("locked out until it has an ACL");
    let iam = orders().secured_by("iam");
    assert_eq!(effects(&Aws::having(&iam).plan(&iam.running(DENY))[1]), [["rolling-restart"]]);
}
