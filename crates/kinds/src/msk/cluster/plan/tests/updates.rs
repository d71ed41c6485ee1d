//! The operations that an edit needs, their order and their effects.

use super::*;

const KRAFT: &str = "brokerkeeper.dev/allow-migration: kraft";
const AUTHENTICATION: &str = " clientAuthentication: {";

#[test]
fn each_operation_has_its_impact_time_and_cost() {
    let express = || orders().having(&AS_EXPRESS);
    let paused = (SPEC, "+rebalancing: {status: PAUSED}");
    let big = ("m5.xlarge", "m5.4xlarge");
    let throughput = ("ebsStorageInfo: {", "+provisionedThroughput: {enabled: true, volumeThroughput: 250}");
    assert_plans! {
        "more disk" => orders().plan("", &[MORE_DISK]),
        "throughput" => orders().having(&[big]).plan("", &[throughput]),
        "throughput, which needs larger brokers" => orders().plan("", &[big, throughput, MORE_DISK]),
        "tiering" => orders().plan("", &[(SPEC, "+storageMode: TIERED")]),
        "larger" => orders().plan("", &[LARGER]),
        "more brokers" => orders().plan("", &[MORE_BROKERS]),
        "fewer brokers, a zone's worth at a time" => orders().having(&[MORE_BROKERS]).plan("", &[("Nodes: 9", "Nodes: 3")]),
        "more Express brokers" => express().having(&[REBALANCING]).plan("", &[MORE_BROKERS]),
        "more Express brokers, paused" => express().having(&[paused]).plan("", &[MORE_BROKERS]),
        "fewer Express brokers, and then paused" => express().having(&[REBALANCING]).plan("", &[FEWER_BROKERS, ("ACTIVE", "PAUSED")]),
        "fewer Express brokers, once rebalancing is on" => express().having(&[paused]).plan("", &[FEWER_BROKERS, ("PAUSED", "ACTIVE")]),
        "monitoring" => orders().plan("", &[(SPEC, "+enhancedMonitoring: PER_BROKER")]),
        "a configuration" => orders().running("num.partitions=1").following("num.partitions=2").plan("", &[]),
        "a first configuration" => orders().following("num.partitions=2").plan("", &[]),
        "a pinned revision that is not the latest" => orders().running("a.b=1").seen(|seen| seen.latest_revision = Some(3)).plan("", &[(SPEC, &format!("+configurationInfo: {{arn: '{TUNING}', revision: 2}}"))]),
        "a pinned revision that is the latest" => orders().running("a.b=1").seen(|seen| seen.latest_revision = Some(1)).plan("", &[(SPEC, &format!("+configurationInfo: {{arn: '{TUNING}', revision: 1}}"))]),
    }
}

#[test]
fn a_change_of_access_says_who_is_cut_off_or_let_in() {
    let plaintext = (SPEC, "+encryptionInfo: {encryptionInTransit: {clientBroker: TLS_PLAINTEXT}}");
    let certificates = (AUTHENTICATION, "+tls: {enabled: true, certificateAuthorityARNList: ['arn:a', 'arn:b']}");
    let shared = (NODES, "+connectivityInfo: {vpcConnectivity: {clientAuthentication: {tls: {enabled: true}}}}");
    let locked = || orders().running(NEEDS_ACLS);
    let follows = "brokerkeeper.dev/configuration: tuning";
    assert_plans! {
        "IAM on" => orders().plan("", &[IAM]),
        "IAM off" => orders().having(&[IAM]).plan("", &[NO_IAM]),
        "open to all, in plaintext too" => orders().plan("", &[OPEN, plaintext]),
        "no plaintext" => orders().having(&[OPEN, plaintext]).plan("", &[("TLS_PLAINTEXT", "TLS")]),
        "no longer open" => orders().having(&[OPEN]).plan("", &[("unauthenticated: {enabled: true}", "unauthenticated: {enabled: false}")]),
        "one authority fewer" => orders().having(&[certificates]).plan("", &[(", 'arn:b'", "")]),
        "public" => locked().plan(follows, &[PUBLIC]),
        "private again" => locked().having(&[PUBLIC]).plan(follows, &[("SERVICE_PROVIDED_EIPS", "DISABLED")]),
        "public, and more disk" => locked().having(&[PUBLIC]).plan(follows, &[MORE_DISK]),
        "no longer shared" => locked().having(&[certificates, shared]).plan(follows, &[("tls: {enabled: true}", "tls: {enabled: false}")]),
        "ACLs are required" => orders().following(NEEDS_ACLS).plan("", &[]),
        "ACLs are required where all use IAM" => orders().having(&[IAM, NO_SCRAM]).following(NEEDS_ACLS).plan("", &[]),
        "other addresses" => orders().following("custom.advertised.listeners=CLIENT_SASL_SCRAM://a:1").plan("", &[]),
        "addresses for a listener that is to come" => orders().following("custom.advertised.listeners=CLIENT_IAM://a:1").plan("", &[IAM]),
    }
}

#[test]
fn operations_come_in_an_order_that_aws_allows_and_that_is_safe() {
    let on_3_9 = || orders().having(&[UPGRADE]);
    let to_kraft = ("3.9.x", "3.9.x.kraft");
    let exporter = (SPEC, "+openMonitoring: {prometheus: {jmxExporter: {enabledInBroker: true}}}");
    assert_plans! {
        "two hops, with the configuration in the last" => orders().having(&[("3.7.x", "3.6.0")]).following("num.partitions=2").plan("", &[("3.6.0", "3.9.x")]),
        "to Kafka 4" => orders().plan(KRAFT, &[("3.7.x", "4.0.x.kraft")]),
        "to KRaft, with ZooKeeper closed already" => on_3_9().seen(|seen| seen.has_closed_zookeeper = true).following("num.partitions=2").plan(KRAFT, &[to_kraft]),
        "to KRaft on Express" => on_3_9().having(&AS_EXPRESS).plan(KRAFT, &[to_kraft]),
        "to KRaft from small brokers" => on_3_9().having(&[("m5.xlarge", "t3.small")]).plan(KRAFT, &[to_kraft, ("t3.small", "m5.large")]),
        "to KRaft before it is public and monitored" => on_3_9().having(&[exporter]).running(NEEDS_ACLS).plan(KRAFT, &[to_kraft, PUBLIC]),
        "larger before an upgrade and before new secrets" => orders().plan("", &[UPGRADE, LARGER, ("AmazonMSK_old", "AmazonMSK_new")]),
        "more brokers before smaller ones" => orders().plan("", &[SMALLER, MORE_BROKERS]),
        "larger brokers before fewer" => orders().plan("", &[LARGER, FEWER_BROKERS]),
        "a doubtful type before what cannot be undone" => orders().plan("", &[("m5.xlarge", "m9.xlarge"), UPGRADE]),
        "ACLs are required last" => orders().following(NEEDS_ACLS).plan("", &[IAM, UPGRADE, (SPEC, "+enhancedMonitoring: PER_BROKER")]),
        "a new guard goes first" => orders().found(|found| found.tags = tags_of("us", "orders")).plan(PROTECTED, &[MORE_DISK]),
        "a tag goes last" => orders().plan("", &[MORE_DISK, (SPEC, "+tags: {a: b}")]),
    }
}

#[test]
fn an_edit_that_no_order_can_make_is_refused() {
    let to_kraft = ("3.7.x", "3.9.x.kraft");
    let two_zones = (", subnet-c", "");
    let busy = || orders().seen(|seen| seen.running_operation = Some("arn:operation".into()));
    assert_plans! {
        "KRaft with no annotation" => orders().plan("", &[to_kraft]),
        "KRaft in two zones" => orders().having(&[two_zones]).plan(KRAFT, &[to_kraft]),
        "no upgrade leads there" => orders().plan("", &[("3.7.x", "3.8.x")]),
        "no upgrade at all" => orders().seen(|seen| seen.knowledge.upgrades.values_mut().for_each(|targets| targets.clear())).plan("", &[UPGRADE]),
        "a step of five GiB" => orders().plan("", &[("Size: 100", "Size: 105")]),
        "down to t3" => orders().plan("", &[("m5.xlarge", "t3.small")]),
        "fewer small brokers" => orders().having(&[("m5.xlarge", "t3.small")]).plan("", &[FEWER_BROKERS]),
        "addresses for a listener that is never on" => orders().following("custom.advertised.listeners=CLIENT://a:1").plan("", &[]),
        "a broken rule while an operation runs" => busy().plan("", &[("Size: 100", "Size: 105")]),
        "another subnet while an operation runs" => busy().plan("", &[("subnet-c", "subnet-d")]),
        "a configuration that cannot be followed" => orders().seen(|seen| seen.configuration_refusal = Some(brokerkeeper_core::plan::Refusal::invalid("a", "No.", ""))).plan("", &[MORE_DISK]),
    }
}

#[test]
fn a_volume_waits_out_its_cooldown_behind_the_other_steps() {
    let grown =
        |hours: i64, run: Run| orders().in_run(run).seen(move |seen| seen.storage_grown_at = Some(at(-3600 * hours)));
    assert_plans! {
        "five hours on" => grown(5, Run::sync()).plan("", &[MORE_DISK, LARGER]),
        "six hours on" => grown(6, Run::sync()).plan("", &[MORE_DISK]),
        "AWS has put it off" => grown(6, Run::sync().deferred_at(-60)).plan("", &[MORE_DISK]),
        "three days on" => grown(72, Run::sync()).plan("", &[MORE_DISK]),
    }
}

#[test]
fn a_step_waits_for_the_configuration_that_it_may_depend_on() {
    let tuning = of_ack(&manifest("Configuration", "tuning", "", "name: tuning, serverProperties: a.b=1"));
    let (follows, id) = ("brokerkeeper.dev/configuration: tuning", read(&tuning).header().id.clone());
    let unstored = |seen: &mut Observation| {
        let followed = seen.followed.as_mut().unwrap();
        (followed.is_stored, followed.manifest) = (false, Some(id));
    };
    assert_plans! {
        "it is not stored yet" => orders().following("num.partitions=2").seen(unstored).in_run(Run::sync().beside_changing(&tuning)).plan(follows, &[MORE_DISK]),
        "it is refused" => orders().in_run(Run::sync().beside_refused(&tuning)).plan(follows, &[UPGRADE, LARGER, MORE_DISK]),
    }
}

#[test]
fn a_lock_down_opens_the_new_way_in_before_it_closes_the_old() {
    let plaintext = [NO_SCRAM, OPEN, (SPEC, "+encryptionInfo: {encryptionInTransit: {clientBroker: PLAINTEXT}}")];
    let locked = [
        (NO_SCRAM.1, NO_SCRAM.0),
        ("unauthenticated: {enabled: true}", "unauthenticated: {enabled: false}"),
        ("PLAINTEXT", "TLS"),
    ];
    let with_iam = [&locked[..], &[IAM]].concat();
    let user =
        |name, rule: &str| inside("KafkaUser", name, "", &format!("scram: {{kmsKeyID: k}}, acl: [{{allow: {rule}}}]"));
    let (reader, admin) = (user("billing", "[read], topic: a"), user("admin", "[alter], cluster: true"));
    let (login, sync) = ("brokerkeeper.dev/kafka-login: AmazonMSK_brokerkeeper_orders_admin", Run::sync);
    let open = |run| orders().having(&plaintext).following(NEEDS_ACLS).in_run(run);
    let requiring = |run| orders().having(&[IAM]).following(NEEDS_ACLS).in_run(run);
    let elsewhere = reader.replace("name: billing", "name: billing, namespace: other");
    assert_plans! {
        "from plaintext, with a user that is not ready" => open(sync().beside_changing(&reader).by_operator()).plan("", &with_iam),
        "from plaintext, with no user" => open(sync()).plan("", &with_iam),
        "one method for another" => orders().having(&[IAM, NO_SCRAM]).seen(|seen| seen.secrets.clear()).in_run(sync().beside(&reader).beside(&admin)).plan(login, &[NO_IAM, locked[0]]),
        "nobody could write ACLs" => open(sync().beside(&reader)).plan(login, &locked),
        "brokerkeeper would have no login" => open(sync().beside(&admin)).plan("", &locked),
        "ACLs stay open to all" => orders().having(&[IAM]).in_run(sync().beside(&reader)).plan(login, &[NO_IAM]),
        "another user guards the cluster" => orders().having(&[IAM]).in_run(sync().beside(&user("other", "[alter], cluster: true"))).plan(login, &[NO_IAM]),
        "an edit that locks nothing" => orders().in_run(sync().beside_changing(&reader).by_operator()).plan("", &[LARGER]),
        "a user cannot be read" => requiring(sync().beside_unusable(&reader)).plan("", &[]),
        "a user elsewhere or a topic cannot be read" => requiring(sync().beside_unusable(&elsewhere).beside_unusable(&inside("Topic", "a", "", "partitions: 1"))).plan("", &[]),
        "a user names a cluster that is not there" => requiring(sync().beside(&reader.replace("name: orders", "name: ordres"))).plan("", &[]),
        "users cannot be listed" => requiring(sync().unable_to_list(&crate::msk::user::KIND)).plan("", &[]),
        "topics cannot be listed" => requiring(sync().unable_to_list(&crate::msk::topic::KIND)).plan("", &[]),
    }
}

#[test]
fn a_listener_is_on_only_with_its_method() {
    const NAMES: [&str; 7] =
        ["", "_SECURE", "_SASL_SCRAM", "_IAM", "_SECURE_PUBLIC", "_SASL_SCRAM_PUBLIC", "_IAM_PUBLIC"];
    let on = |edits: &[Edit]| {
        let found = cluster("orders", edits);
        Vec::from_iter(
            NAMES.into_iter().filter(|name| found.settings().unwrap().has_listener(&format!("CLIENT{name}"))),
        )
    };
    let (certificates, plaintext) = (
        (AUTHENTICATION, "+tls: {enabled: true}"),
        (SPEC, "+encryptionInfo: {encryptionInTransit: {clientBroker: PLAINTEXT}}"),
    );
    assert_eq!(on(&[certificates]), NAMES[1..4]);
    assert_eq!(on(&[certificates, PUBLIC]), NAMES[1..]);
    assert_eq!(on(&[NO_IAM, NO_SCRAM, OPEN, PUBLIC]), ["_SECURE"]);
    assert_eq!(on(&[NO_IAM, NO_SCRAM, OPEN, plaintext]), [""]);
}
