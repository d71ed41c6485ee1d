//! Whom a first ACL cuts off, and which ACLs would lock brokerkeeper out.

use super::super::acl::{PLACEHOLDER, left_open};
use super::super::needs_usage;
use super::*;

const ALTERS: &str = "acl: [{allow: [alter], cluster: true}]";
const SHIPPING: &str = "principal: 'User:shipping'";

/// The topics `events`, `events-2` and `other` are in use, and `shipping` can log in.
fn in_use() -> Actual {
    let entry = Some(entry_of("us", "billing"));
    Actual { topics: vec!["events", "events-2", "other"], attached: vec!["shipping"], entry, ..Actual::default() }
}

#[test]
fn a_first_acl_names_what_it_closes_and_whom_it_cuts_off() {
    let planned = |actual: Actual| actual.plan("", &[PRINCIPAL, READS_EVENTS]);
    let alone = || Actual { attached: Vec::new(), ..in_use() };
    let foreign =
        || alone().seen(|seen| seen.attached = Arc::new(["arn:secret:AmazonMSK_theirs-abcdef".to_owned()].into()));
    let with_certificates =
        (" clientAuthentication: {", "+tls: {enabled: true, certificateAuthorityARNList: ['arn:a']}");
    assert_plans! {
        "a prefix, a group and the cluster" => in_use().granting("User:a", "acl: [{allow: [read], topic: events-2}]").plan("", &[PRINCIPAL, "acl: [{allow: [read], topicPrefix: ev}, {allow: [read], group: g}, {allow: [describe], cluster: true}]"]),
        "every topic" => in_use().plan("", &[PRINCIPAL, "acl: [{deny: [write], topic: '*', host: 10.0.0.1}]"]),
        "closed by a prefix" => planned(in_use().granting("User:a", "acl: [{allow: [read], topicPrefix: ev}]")),
        "closed by a wildcard" => planned(in_use().granting("User:a", "acl: [{allow: [read], topic: '*'}]")),
        "ACLs are required" => planned(in_use().seen(|seen| seen.requires_acls = true)),
        "all use IAM" => planned(in_use().on(&[NO_SCRAM])),
        "clients with no login" => planned(in_use().on(&[NO_SCRAM, OPEN])),
        "that, for an idle topic" => planned(Actual::default().on(&[OPEN])),
        "clients with a certificate" => planned(alone().on(&[with_certificates])),
        "somebody else's secret" => planned(foreign()),
        "that is our own login" => foreign().plan("brokerkeeper.dev/kafka-login: AmazonMSK_theirs", &[PRINCIPAL, READS_EVENTS]),
        "shipping is our own login" => planned(in_use().seen(|seen| seen.acls = made(Rights::new(Acls::new(), Some("User:shipping".into()))))),
        "a user that is to be made" => planned(alone().in_run(Run::sync().beside(&user("new", "", &[SCRAM])))),
        "that one has a rule for it" => planned(alone().in_run(Run::sync().beside(&user("new", "", &[SCRAM, READS_EVENTS])))),
    }
    let asks = |actual: Actual, rules| actual.with("", &[PRINCIPAL, rules], needs_usage);
    assert!(
        asks(in_use(), READS_EVENTS) && !asks(in_use(), ALTERS) && !asks(principal_reading("events"), READS_EVENTS)
    );
    assert!(!asks(in_use().in_run(Run::delete()), READS_EVENTS));
}

#[test]
fn other_users_rules_go_with_a_first_acl_where_they_may_be_written() {
    let beside = |annotations, spec: &[&str]| in_use().in_run(Run::sync().beside(&user("shipping", annotations, spec)));
    let with_secret = |owner: &'static str, actual: Actual| {
        actual.seen(move |seen| {
            let secret = Secret { tags: tags_of(owner, "shipping"), ..Secret::default() };
            seen.secrets = Arc::new([("AmazonMSK_brokerkeeper_orders_shipping".to_owned(), secret)].into());
        })
    };
    let planned = |actual: Actual| actual.plan("", &[PRINCIPAL, READS_EVENTS]);
    assert_plans! {
        "a principal" => planned(beside("", &[SHIPPING, "acl: [{allow: [read, write], topicPrefix: ev}, {allow: [read], topic: other}]"])),
        "a SCRAM user" => planned(with_secret("us", beside("", &[SCRAM, READS_EVENTS]))),
        "everybody" => planned(beside("", &["principal: 'User:*'", READS_EVENTS])),
    }
    let narrowed = "acl: [{allow: [read], topic: events}, {deny: [read], topic: other}]";
    for actual in [
        with_secret("them", beside("", &[SCRAM, READS_EVENTS])),
        with_secret("them", beside("", &[SHIPPING, READS_EVENTS])),
        with_secret("us", beside(READ_ONLY, &[SCRAM, READS_EVENTS])),
        beside("services.k8s.aws/adoption-policy: adopt", &[SHIPPING, READS_EVENTS]),
        beside(PAUSED, &[SHIPPING, READS_EVENTS]),
        beside(ALWAYS, &[SHIPPING, READS_EVENTS]),
        beside("", &[SHIPPING, narrowed]),
        beside("", &[SHIPPING, READS_EVENTS]).granting("User:shipping", ALTERS),
    ] {
        let plan = planned(actual);
        assert_eq!((calls(&plan), plan.steps[0].changes.len()), (vec!["CreateAcls [approval]".into()], 1));
    }
}

#[test]
fn brokerkeeper_keeps_its_own_way_in() {
    let orders = || cluster_manifest("orders", ADMIN_LOGIN, &[NO_IAM]);
    let admin = || user("admin", "", &[BY_REFERENCE, SCRAM, ALTERS]);
    let locked = |run: Run| {
        Actual { entry: Some(entry_of("us", "billing")), ..Actual::default() }
            .on(&[NO_IAM])
            .in_run(run.beside(&orders()))
    };
    let describes = [PRINCIPAL, "acl: [{allow: [describe], cluster: true}]"];
    let as_billing = |rules: &'static str| {
        move |seen: &mut Observation| {
            seen.acls = made(Rights::new([("User:billing".into(), acls(rules))].into(), Some("User:billing".into())))
        }
    };
    let unread = |run| locked(run).seen(|seen| seen.acls = failed()).plan("", &[PRINCIPAL]);
    assert_plans! {
        "our login is to get its ACL" => locked(Run::sync().beside(&admin())).plan("", &describes),
        "it has that" => locked(Run::sync()).granting("User:admin", ALTERS).plan("", &describes),
        "everybody is denied it" => locked(Run::sync()).granting("User:admin", ALTERS).plan("", &["principal: 'User:*'", "acl: [{deny: [all], cluster: true}]"]),
        "the last ACL on the cluster goes" => locked(Run::delete()).granting("User:billing", describes[1]).plan("", &describes),
        "our own would go" => principal_reading("a").on(&[NO_IAM]).seen(as_billing(ALTERS)).plan("brokerkeeper.dev/kafka-login: theirs", &[PRINCIPAL]),
        "our own login is pruned" => principal_reading("a").in_run(Run::prune()).seen(as_billing(READS_EVENTS)).plan("", &[PRINCIPAL]),
        "our own login is deleted" => principal_reading("a").in_run(Run::delete()).seen(as_billing(READS_EVENTS)).plan("", &[PRINCIPAL]),
        "the login fails" => unread(Run::sync().beside(&admin())),
        "the login is being made" => unread(Run::sync().beside_changing(&admin())),
    }
}

#[test]
fn a_resource_that_loses_its_last_acl_is_kept_closed() {
    let (a, placeholder) = ("User:a".to_owned(), PLACEHOLDER.to_owned());
    let [events, other] = ["events", "other"].map(|topic| reading(topic).pop_first().unwrap());
    let all: Acls =
        [(a.clone(), [events.clone(), other.clone()].into()), (placeholder.clone(), [other.clone()].into())].into();
    assert_eq!(Vec::from_iter(left_open(&all, &[(&a, &events), (&a, &other)].into())), [events.pattern()]);
    assert!(
        left_open(&[(placeholder.clone(), [other.clone()].into())].into(), &[(&placeholder, &other)].into()).is_empty()
    );
    let stays_closed = |actual: Actual| effects(&actual.plan("", &[PRINCIPAL])).contains(&"stays-closed");
    assert!(!stays_closed(principal_reading("events").granting("User:a", READS_EVENTS)));
    assert!(!stays_closed(principal_reading("events").seen(|seen| seen.requires_acls = true)));
}
