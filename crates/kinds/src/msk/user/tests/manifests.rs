//! What a user's manifest may say, and what its rules mean in Kafka and in IAM.

use brokerkeeper_core::resource::Resource;
use serde_json::json;

use super::super::{iam, rules};
use super::*;

#[test]
fn mistakes_are_named_by_their_field() {
    let cases = [
        ("", "acl: []"),
        ("", "scram: {}, name: ANONYMOUS"),
        (READ_ONLY, "scram: {}, name: a@b.c"),
        ("", "scram: {kmsKeyID: ' ', passwordFrom: {}}, name: 'a b'"),
        (
            "brokerkeeper.dev/rotate-password: a",
            "scram: {kmsKeyID: alias/aws/secretsmanager, passwordFrom: {secretsManager: a}}",
        ),
        ("brokerkeeper.dev/rotate-password: a", "principal: 'User:a', name: a"),
        (HANDED_OVER, "iam: true"),
        (
            "",
            "iam: true, acl: [{allow: [describe], delegationToken: a}, {allow: [clusterAction], cluster: true}, {allow: [read], topic: a, host: 10.0.0.1}]",
        ),
        ("", "principal: a"),
        ("", "principal: 'user:a'"),
        ("", "principal: 'Us er:a'"),
        ("", "principal: 'User:'"),
        ("", "principal: 'User:a '"),
        ("", r#"principal: "User:a\tb""#),
        ("", "principal: 'User:CN=a, O=b'"),
        ("", r"principal: 'User:CN=a\, b'"),
        ("", "principal: 'Group:a, b'"),
        (
            "",
            "principal: 'User:a', acl: [{allow: [read]}, {allow: [], topic: a}, {deny: [], topic: a}, {allow: [read], topic: 'a*'}, {allow: [read], groupPrefix: '*'}]",
        ),
        (
            "",
            r#"principal: 'User:a', acl: [{allow: [read], topic: 'a b'}, {allow: [read], group: ''}, {allow: [read], group: "a\tb"}, {deny: [write], group: a}, {allow: [read], topic: a, host: b}]"#,
        ),
        (
            "",
            "principal: 'User:a', acl: [{allow: [read], topicPrefix: .}, {allow: [all], group: 'a b'}, {allow: [clusterAction], cluster: true}]",
        ),
    ];
    assert_text!(
        cases
            .map(|(annotations, spec)| format!("{annotations}; {spec}{}", findings(&user("a", annotations, &[spec]))))
            .join("\n")
    );
    let principal =
        |length| findings(&user("a", "", &[&format!("principal: 'User:{}'", "a".repeat(length))])).is_empty();
    assert_eq!([1019, 1020].map(principal), [true, false]);
}

#[test]
fn rules_come_back_from_their_acls_and_become_an_iam_policy() {
    let all = acls(
        "acl: [{allow: [write, alterConfigs], topic: a}, {deny: [read], topic: a}, {allow: [read], groupPrefix: 'a?$'}, {allow: [all], transactionalID: '*'}, {allow: [create], cluster: true}]",
    );
    let from_a_host = acls("acl: [{allow: [read], topic: a, host: 10.0.0.1}, {allow: [read], topic: a}]");
    for acls_in_kafka in [&all, &from_a_host] {
        assert_eq!(acls(&format!("acl: {}", json!(rules::as_rules(acls_in_kafka)))), *acls_in_kafka);
    }
    let statements = |acls| {
        iam::policy(acls, "arn:cluster/orders/1".replace("arn:", "arn::").as_str())["Statement"]
            .as_array()
            .unwrap()
            .clone()
    };
    let statements =
        [statements(&all), statements(&acls("acl: [{deny: [write], topic: a}, {allow: [read], topic: b}]"))].concat();
    assert_text!(Vec::from_iter(statements.iter().map(ToString::to_string)).join("\n"));
}

#[test]
fn the_engine_learns_a_users_cluster_and_whom_it_follows() {
    let orders = cluster_manifest("orders", &format!("{ADMIN_LOGIN}, brokerkeeper.dev/wave: '2'"), &[]);
    let copying = |name: &str| {
        format!("scram: {{kmsKeyID: a, passwordFrom: {{secretsManager: AmazonMSK_brokerkeeper_orders_{name}}}}}")
    };
    let run = |other: &str| {
        Run::sync().beside(&orders).beside(&user("giver", "", &[SCRAM])).beside(&user(other, "", &[SCRAM]))
    };
    let names = |user: &KafkaUser, context: &Context| {
        Vec::from_iter(user.refers_to(context.peers).into_iter().map(|id| id.name))
    };
    run("admin").with(&user("billing", "", &[&copying("giver")]), |user: &KafkaUser, context| {
        let peers = context.peers;
        assert_eq!(names(user, context), ["orders", "admin", "giver"]);
        assert_eq!((user.wave(peers), user.lets_clients_in()), (Some(2), true));
        assert_eq!([user.within(peers), user.name_in_kafka()].map(Option::unwrap), ["orders", "User:billing"]);
        assert_eq!(user.mentions(peers), [cluster_arn("orders"), "AmazonMSK_brokerkeeper_orders_giver".into()]);
    });
    // Every other user follows the administrator, so it cannot follow one of them.
    assert_eq!(run("other").with(&user("admin", "", &[&copying("giver")]), names), ["orders"]);
    let login = |value: &str| {
        Secret { tags: [("brokerkeeper.dev/acls".into(), value.into())].into(), ..Secret::default() }.login_for_acls()
    };
    assert_eq!([login("default"), login("admin")], [None, Some("admin".into())]);
}
