//! Plans for teams, and for the topics and users that they bind.

use std::collections::BTreeMap;
use std::sync::Arc;

use brokerkeeper_core::plan::{Cause, Impact, Plan};

use super::{Observation, Team, plan};
use crate::msk::cluster::Observed;
use crate::msk::contents::record::{Entry, Record, Subject};
use crate::msk::contents::terms::{Access, Share};
use crate::msk::topic::{self, Route, Snapshot, Topic};
use crate::msk::user::access::{Authorizer, Question};
use crate::msk::user::acl::{Rights, TOPIC};
use crate::msk::user::{self, KafkaUser};
use crate::planning::*;

const BILLING: &str = "namespaces: [billing], prefixes: [billing.],
    limits: {partitions: 10, configs: {retention.ms: {min: 60000, max: 604800000}}, quotas: {max: {producerByteRate: 100}}}";
const SHIPPING: &str = "namespaces: [shipping], prefixes: [shipping.]";

/// The path is `NAME` or `NAMESPACE/NAME`.
fn inside(kind: &str, path: &str, spec: &str) -> String {
    let name =
        path.split_once('/').map_or(path.to_owned(), |(namespace, name)| format!("{name}, namespace: {namespace}"));
    manifest(kind, &name, "", &format!("clusterARN: '{}', {spec}", cluster_arn("orders")))
}

fn orders() -> Option<Arc<Observed>> {
    Some(Observed { tags: tags_of("us", "orders"), ..cluster("orders", &[]) }.into())
}

/// Has both teams, and `shipping.parcels`, which billing may read.
fn record() -> Arc<Record> {
    let team = |name: &str, spec| {
        let terms = Run::sync().with(&inside("Team", name, spec), |team: &Team, _| Some(team.terms.clone().into()));
        (Subject::Team(name.into()), Entry { terms, ..entry_of("us", name) })
    };
    let shared_with =
        [("billing".into(), Share { allow: [Access::Read].into(), prefixes: ["billing.".into()].into() })].into();
    let parcels = Entry { manifest: "shipping/shipping.parcels".into(), shared_with, ..entry_of("us", "") };
    let entries =
        [team("billing", BILLING), team("shipping", SHIPPING), (Subject::Topic("shipping.parcels".into()), parcels)];
    Record::new(entries.map(|(subject, entry)| (subject, (1, entry))).into(), 1).into()
}

fn rights(users: &[(&str, &str)]) -> Rights {
    let acls = |rules| {
        Run::sync()
            .with(&inside("KafkaUser", "a", &format!("principal: 'User:a', acl: [{rules}]")), |user: &KafkaUser, _| {
                user.rules.clone()
            })
    };
    Rights::new(users.iter().map(|(principal, rules)| (principal.to_string(), acls(rules))).collect(), None)
}

fn of_team(run: Run, path: &str, spec: &str) -> Plan {
    run.plan(&inside("Team", path, spec), |team: &Team, context| {
        plan(
            team,
            &Observation { record: record(), ..Observation::of(team.link.host(context.peers, orders())) },
            context,
        )
    })
}

/// `billing.old` has six partitions and keeps its records for ever. `User:billing.api` reads `shipping.parcels`.
fn of_topic(run: Run, path: &str, spec: &str) -> Plan {
    let configs = BTreeMap::from([("retention.ms".to_owned(), "-1".to_owned())]);
    let found = Some(topic::Observed { partitions: 6, factors: [3, 3], transition: None, configs });
    let all = Snapshot::new(
        ["billing.old", "shipping.parcels"].map(|name| (name.to_owned(), found.clone())).into(),
        BTreeMap::new(),
    );
    let reads = "{allow: [read], topic: shipping.parcels}";
    run.plan(&inside("Topic", path, spec), |topic: &Topic, context| {
        let acls = made(rights(&[("User:billing.api", reads), ("User:shipping.api", reads), ("User:audit", reads)]));
        let mut seen = topic::Observation {
            record: record(),
            acls,
            ..topic::Observation::of(topic.link.host(context.peers, orders()))
        };
        seen.take_from(&all.into(), &topic.name, Route::Kafka);
        topic::plan(topic, &seen, context)
    })
}

fn of_user(run: Run, spec: &str) -> Plan {
    run.plan(&inside("KafkaUser", "billing/billing.api", spec), |user: &KafkaUser, context| {
        let (acls, quotas) = (made(Rights::default()), made(crate::msk::quota::ClientQuotas::default()));
        let host = user.link.host(context.peers, orders());
        user::plan(
            user,
            &user::Observation { record: record(), acls, quotas, requires_acls: true, ..user::Observation::of(host) },
            context,
        )
    })
}

#[test]
fn no_two_teams_have_one_namespace_or_prefixes_that_overlap() {
    let new = |spec: &str| of_team(Run::sync(), "new", spec);
    for prefix in ["bill", "billing.eu.", "billing_"] {
        assert_eq!(
            refusal(&new(&format!("namespaces: [new], prefixes: [{prefix}]"))),
            (Cause::Invalid, "spec.prefixes")
        );
    }
    assert_eq!(refusal(&new("namespaces: [billing], prefixes: [new.]")), (Cause::Invalid, "spec.namespaces"));
    assert_eq!(lines(&new("namespaces: [new], prefixes: [billing-]")), ["Create the team"]);
}

#[test]
fn a_prefix_passes_to_another_team_only_once_the_first_has_given_it_up() {
    let run = Run::sync().beside_changing(&inside("Team", "shipping", "namespaces: [shipping], prefixes: [freight.]"));
    assert_eq!(lines(&of_team(run, "new", "namespaces: [new], prefixes: [shipping.]")), ["Create the team [peer]"]);
}

#[test]
fn only_the_clusters_namespace_declares_or_deletes_a_team() {
    for run in [Run::sync(), Run::sync().adopting(), Run::delete()] {
        assert_eq!(refusal(&of_team(run, "billing/billing", SHIPPING)).0, Cause::NotOurs);
    }
    assert!(of_team(Run::sync(), "billing", BILLING).is_in_sync());
    assert_eq!(
        refusal(&of_team(Run::sync(), "billing", "name: other, namespaces: [a], prefixes: [a.]")),
        (Cause::Immutable, "spec.name")
    );
}

#[test]
fn a_tenants_topic_stays_within_its_prefixes_and_limits() {
    for (path, spec, field) in [
        ("stranger/billing.new", "partitions: 1", "metadata.namespace"),
        ("billing/shipping.new", "partitions: 1", "spec.name"),
        ("billing/billing.new", "partitions: 5", "spec.partitions"),
        ("billing/billing.new", "partitions: 1, configs: {retention.ms: -1}", "spec.configs.retention.ms"),
        ("billing/billing.new", "partitions: 1, configs: {retention.ms: 59999}", "spec.configs.retention.ms"),
        ("billing/billing.old", "partitions: 11", "spec.partitions"),
        ("billing/billing.old", "partitions: 6, replicationFactor: 2", "spec.replicationFactor"),
    ] {
        assert_eq!(
            refusal(&of_topic(Run::sync().adopting(), path, spec)),
            (Cause::OutsideTeam, field),
            "{path} {spec}"
        );
    }
    assert_eq!(lines(&of_topic(Run::sync(), "billing/billing.new", "partitions: 4")), ["Create the topic"]);
    assert_eq!(lines(&of_topic(Run::sync(), "billing.new", "partitions: 99")), ["Create the topic"]);
    let old = of_topic(Run::sync(), "billing/billing.old", "partitions: 6, configs: {retention.ms: -1}");
    assert_eq!((lines(&old), old.notices.len()), (vec!["Take ownership".to_owned()], 1));
    assert_eq!(of_topic(Run::sync(), "stranger/billing.old", "partitions: 6").facts.arn, None);
}

#[test]
fn two_new_topics_cannot_both_take_the_last_room_and_one_that_is_too_large_takes_none() {
    let beside =
        |partitions| Run::sync().beside(&inside("Topic", "billing/billing.a", &format!("partitions: {partitions}")));
    assert_eq!(refusal(&of_topic(beside(1), "billing/billing.b", "partitions: 4")).1, "spec.partitions");
    assert_eq!(lines(&of_topic(beside(5), "billing/billing.b", "partitions: 4")), ["Create the topic"]);
}

#[test]
fn a_tenant_waits_for_new_terms_and_goes_by_the_old_ones_while_those_are_refused() {
    let wider = inside("Team", "billing", "namespaces: [billing], prefixes: [billing., pay.]");
    assert_eq!(
        lines(&of_topic(Run::sync().beside_changing(&wider), "billing/pay.in", "partitions: 1")),
        ["Create the topic [peer]"]
    );
    assert_eq!(
        refusal(&of_topic(Run::sync().beside_refused(&wider), "billing/pay.in", "partitions: 1")).1,
        "spec.name"
    );
}

#[test]
fn a_tenants_rule_reaches_only_its_own_and_what_is_shared() {
    let with =
        |rule: &str| of_user(Run::sync(), &format!("principal: 'User:CN=billing.api,O=Shop', acl: [{{{rule}}}]"));
    for rule in [
        "allow: [read], topic: '*'",
        "allow: [read], topicPrefix: bill",
        "allow: [read], group: '*'",
        "allow: [describe], cluster: true",
        "allow: [describeTokens], user: billing.a",
        "allow: [write], topic: shipping.parcels",
        "allow: [all], topic: shipping.parcels",
        "allow: [read], topicPrefix: shipping.parcels",
        "allow: [read], group: shipping.parcels",
        "deny: [read], topic: shipping.parcels",
    ] {
        assert_eq!(refusal(&with(rule)), (Cause::OutsideTeam, "spec.acl"), "{rule}");
    }
    for rule in ["allow: [read, describe], topic: shipping.parcels", "deny: [all], groupPrefix: billing.a"] {
        assert_eq!(calls(&with(rule)), ["PutParameter", "AlterClientQuotas", "CreateAcls"], "{rule}");
    }
    for principal in ["User:*", "User:ANONYMOUS", "User:shipping.api", "User:billing.=a", "Group:billing.api"] {
        assert_eq!(
            refusal(&of_user(Run::sync(), &format!("principal: '{principal}'"))),
            (Cause::OutsideTeam, "spec.principal")
        );
    }
}

#[test]
fn the_operator_copies_no_secret_of_aws_for_a_tenant() {
    let plan = of_user(Run::sync().by_operator(), "scram: {kmsKeyID: k, passwordFrom: {secretsManager: theirs}}");
    assert_eq!((plan.refusals[0].cause, plan.steps.len()), (Cause::OutsideTeam, 0));
}

#[test]
fn taking_a_share_back_cuts_off_that_teams_users_alone() {
    let with = |shares: &str| {
        of_topic(Run::sync(), "shipping/shipping.parcels", &format!("partitions: 6, sharedWith: [{shares}]"))
    };
    assert!(with("{team: billing, allow: [read]}").is_in_sync());
    assert_eq!(lines(&with("{team: billing, allow: [read, write]}")), ["Share the topic"]);
    assert_eq!(refusal(&with("{team: biling, allow: [read]}")), (Cause::Invalid, "spec.sharedWith"));
    for shares in ["", "{team: billing, allow: [write]}"] {
        let [step] = &with(shares).steps[..] else { panic!("not one step") };
        assert_eq!((step.impact, &step.effects[0].of[..]), (Impact::Disconnect, &["User:billing.api".to_owned()][..]));
    }
}

#[test]
fn a_principals_access_has_a_line_for_each_resource_and_host_that_differs() {
    let rights = rights(&[
        ("User:a", "{allow: [write], topicPrefix: pay.}, {deny: [write], topic: pay.out, host: 10.0.0.1}"),
        ("User:*", "{deny: [all], topicPrefix: pay.secret}"),
    ]);
    let ask = |resource: Option<&str>, requires_acls| {
        let question = Question {
            principal: Some("User:a".into()),
            resource: resource.map(|name| (TOPIC, name.into())),
            host: None,
        };
        let answers = Authorizer { rights: &rights, requires_acls }.answer(&question);
        Vec::from_iter(answers.iter().map(|one| format!("{} {} {:?}", one.resource, one.host, one.allowed)))
    };
    assert_eq!(
        ask(None, true),
        [
            "topic prefix pay. * [Write, Describe]",
            "topic pay.out * [Write, Describe]",
            "topic pay.out 10.0.0.1 [Describe]",
            "topic prefix pay.secret * []"
        ]
    );
    assert_eq!(ask(Some("other"), true), ["topic other * []"]);
    assert!(ask(Some("other"), false)[0].contains("Read, Write"));
}
