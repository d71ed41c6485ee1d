//! The parts that outlast an instance: passwords, the security group, the Elastic IP and the volume.

use brokerkeeper_core::resource::{Peers, Resource};

use super::*;
use crate::mqtt::broker::Store;
use crate::mqtt::bundle::Pin;

const WITH_TLS: Edit =
    ("1883}]", "1883}, {protocol: tls, certificate: pem, key: pem}], files: [{name: pem, content: a}]");
const OWN_PASSWORD: Edit = ("name: app", "name: app, passwordFrom: {secretsManager: mine}");

/// Leaves out the steps of the rollout, which other tests show.
fn before_the_launch(mut plan: Plan) -> Plan {
    plan.steps.truncate(plan.steps.iter().position(|step| step.call == "RunInstances").map_or(usize::MAX, |at| at + 1));
    plan
}

#[test]
fn a_password_is_restored_unless_its_user_was_removed() {
    let serving = |event: fn(&mut Stored)| {
        Account::serving("", &[]).with(|seen| event(seen.own_secrets.get_mut(PASSWORD).unwrap()))
    };
    let removed = || Account::serving("", &[]).synced("", &[("app", "other")]);
    let unmarked = |seen: &mut Observation| _ = seen.own_secrets.get_mut(PASSWORD).unwrap().tags.remove(tag::REMOVED);
    let named = |seen: &mut Observation| {
        _ = seen.referenced.insert(
            Store::SecretsManager("mine".into()),
            Pin { id: seen.own_secrets[PASSWORD].arn.clone(), version: "v1".into() },
        )
    };
    let planned = |mut account: Account| before_the_launch(account.plan("", &[]));
    assert_plans! {
        "deleted" => planned(serving(|secret| secret.is_deleted = true)),
        "gone" => planned(Account::serving("", &[]).with(|seen| seen.own_secrets.clear())),
        "somebody else's" => planned(serving(|secret| secret.tags.clear())),
        "with no value" => planned(serving(|secret| secret.version = None)),
        "marked, but still in service" => planned(serving(|secret| _ = secret.tags.insert(tag::REMOVED.into(), "true".into()))),
        "of a removed user" => planned(removed()),
        "of a removed user, unmarked" => planned(removed().with(unmarked)),
        "named, and missing" => Account::serving("", &[]).plan("", &[OWN_PASSWORD]),
    }
    assert!(!Account::serving("", &[]).with(named).synced("", &[OWN_PASSWORD]).seen.own_secrets[PASSWORD].is_deleted);
}

#[test]
fn plaintext_beside_tls_is_open_only_to_private_ranges() {
    let opens_plaintext = |source: &str| {
        let account = Account::serving("", &[WITH_TLS, ("cidr: 10.0.0.0/8", source)]);
        account.seen.holdings.groups[0].rules.iter().any(|rule| rule.ports.0 == Some(1883))
    };
    for range in ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"] {
        assert!(opens_plaintext(&format!("cidr: '{range}'")), "{range}");
    }
    for range in ["10.0.0.0/7", "100.128.0.0/10", "172.32.0.0/12", "192.168.0.0/15", "2001:db8::/32"] {
        assert!(!opens_plaintext(&format!("cidr: '{range}'")), "{range}");
    }
    assert!(opens_plaintext("securityGroupID: sg-2"));
}

#[test]
fn rules_are_added_before_others_are_removed() {
    let public = ("10.0.0.0/8", "0.0.0.0/0");
    let exposed = || Account::serving("", &[WITH_TLS, public, ("1883}", "1883, exposed: true}")]);
    let rule = |ports| Rule { source: "sg-9".into(), protocol: "tcp".into(), ports };
    let watched =
        [("engine", "metrics: {port: 9883}, engine"), ("ec2: {", "+monitoringIngress: [{securityGroupID: sg-2}]")];
    let dual = [WITH_TLS, ELASTIC_IP, public, ("pem}]", "pem, ipv6: true}]")];
    assert_plans! {
        "another range" => Account::serving("", &[]).plan("", &[("/8", "/9")]),
        "no range" => Account::serving("", &[]).plan("", &[("{cidr: 10.0.0.0/8}", "")]),
        "rules by hand" => Account::serving("", &[]).with(|seen| seen.holdings.groups[0].rules.extend([rule((Some(1), Some(9))), rule((None, None))])).plan("", &[]),
        "closed by default" => exposed().plan("", &[WITH_TLS, public]),
        "closed as declared" => exposed().plan("", &[WITH_TLS, public, ("1883}", "1883, exposed: false}")]),
        "never open" => Account::serving("", &dual).plan("", &dual),
        "metrics" => before_the_launch(Account::serving("", &[]).plan("", &watched)),
    }
}

#[test]
fn an_elastic_ip_is_released_only_when_the_manifest_says_so() {
    let public = || Account::serving("", &[ELASTIC_IP]);
    let off = [("ec2: {", "+elasticIP: false")];
    let detached = |seen: &mut Observation| {
        seen.holdings.addresses[0] = address("eipalloc-1", seen.holdings.addresses[0].tags.clone())
    };
    let own = |seen: &mut Observation| seen.named_address = Some(address("eipalloc-own", Tags::new()));
    assert_plans! {
        "added" => Account::serving("", &[]).plan("", &[ELASTIC_IP]),
        "left out" => public().plan("", &[]),
        "off" => public().plan("", &off),
        "off, and detached" => public().with(detached).plan("", &off),
        "off, detached and held" => public().with(detached).plan(REQUIRED, &off),
        "a second one" => public().with(|seen| seen.holdings.addresses.push(address("eipalloc-2", Tags::new()))).plan("", &[ELASTIC_IP]),
        "replaced by the user's" => public().with(own).plan("", &[NAMED_IP]),
    }
}

#[test]
fn a_users_elastic_ip_is_taken_from_another_broker_only_with_consent() {
    let serving = || Account::serving("", &[NAMED_IP]);
    let holder = |owner: &str, name: &str| (owner.to_owned(), format!("default/{name}"));
    let taken = |by: Option<(String, String)>| {
        serving().with(|seen| {
            seen.address_holder = by;
            seen.named_address.as_mut().unwrap().instance = Some("i-9".into());
        })
    };
    let beside = |name, annotations| Run::sync().beside(&edge(annotations, &[NAMED_IP]).replace("name: edge", name));
    let planned = |mut account: Account| account.plan("", &[NAMED_IP]);
    assert_plans! {
        "after another's" => planned(serving().with(|seen| seen.last_address_holder = Some((5, holder("them", "edge"))))),
        "with a stranger" => planned(taken(None)),
        "with another broker" => planned(taken(Some(holder("them", "edge")))),
        "missing" => planned(serving().with(|seen| seen.named_address = None)),
        "a broker's own" => planned(serving().with(|seen| seen.named_address.as_mut().unwrap().tags = tags_of("us", "a"))),
        "an earlier broker names it" => planned(serving().in_run(beside("name: a", ""))),
        "that one is read-only" => planned(serving().in_run(beside("name: a", READ_ONLY))),
        "that one does not hold it" => planned(serving().in_run(beside("name: a", "")).with(|seen| seen.address_holder = Some(holder("us", "edge")))),
        "a later broker holds it" => planned(taken(Some(holder("us", "z"))).in_run(beside("name: z", ""))),
    }
    let holdings = serving().seen.holdings;
    assert_eq!(["eipalloc-own", "eipalloc-o"].map(|id| holdings.took_address_at(id)), [Some(0), None]);
    assert!(serving().synced("", &[]).titles().contains(&"Forget the Elastic IP"));
}

#[test]
fn a_volume_grows_and_is_never_replaced() {
    let stored =
        |event: fn(&mut Volume)| Account::serving("", &[VOLUME]).with(|seen| event(&mut seen.holdings.volumes[0]));
    let larger = [VOLUME, ("size: 10", "size: 25")];
    assert_plans! {
        "larger" => stored(|_| ()).plan("", &larger),
        "larger, and put off" => stored(|volume| volume.state = "creating".into()).in_run(Run::sync().deferred_at(0)).plan("", &larger),
        "smaller" => stored(|volume| volume.size = 11).plan("", &[VOLUME]),
        "left out" => stored(|_| ()).plan("", &[]),
        "in another zone" => stored(|volume| volume.zone = "b".into()).plan("", &[VOLUME]),
        "with a stranger" => stored(|volume| volume.attachment.as_mut().unwrap().instance = "i-9".into()).plan("", &[VOLUME]),
        "broken" => stored(|volume| volume.state = "error".into()).plan("", &[VOLUME]),
        "twice" => stored(|_| ()).with(|seen| seen.holdings.volumes.extend_from_within(..)).plan("", &[VOLUME]),
        "a root volume below the AMI's" => Account::empty().plan("", &[("ec2: {", "+rootVolumeSize: 13")]),
        "a root volume of the AMI's size" => before_the_launch(Account::empty().plan("", &[("ec2: {", "+rootVolumeSize: 14")])),
        "read-only" => Account::empty().plan(READ_ONLY, &[]),
        "new tags" => stored(|_| ()).plan(PROTECTED, &[VOLUME]),
    }
}

#[test]
fn a_delete_keeps_the_volume_and_the_passwords_unless_it_is_told_otherwise() {
    let deleting = |edits| Account::serving("", edits).in_run(Run::delete());
    let disposable = [VOLUME, ("size: 10", "size: 10, retain: false")];
    let on_trial = Account::serving("", &[]).reporting("").synced("", &[UPGRADE]);
    assert_plans! {
        "with a volume" => deleting(&[VOLUME, ELASTIC_IP]).plan("", &[VOLUME]),
        "with a disposable volume" => deleting(&disposable).lost().plan("", &disposable),
        "with two" => deleting(&disposable).lost().with(|seen| seen.holdings.volumes.extend_from_within(..)).plan("", &disposable),
        "during a rollout" => on_trial.in_run(Run::delete()).plan("", &[]),
        "protected" => deleting(&[]).plan(PROTECTED, &[]),
        "declared again" => before_the_launch(deleting(&[VOLUME]).synced("", &[VOLUME]).in_run(Run::sync()).plan("", &[VOLUME])),
    }
}

#[test]
fn the_instance_reports_when_its_certificates_expire() {
    let edits = [WITH_TLS, ("content: a", "contentFrom: {secretsManager: mine}")];
    let pin = Pin { id: "arn:mine".into(), version: "v1".into() };
    let reporting = |report| {
        Account::empty()
            .with(|seen| _ = seen.referenced.insert(Store::SecretsManager("mine".into()), pin.clone()))
            .reporting(report)
            .synced("", &edits)
    };
    let dated = || reporting("healthy\nbrokerkeeper-dates: pem=0-900 nonsense");
    assert!(dated().seen.holdings.instances[0].tags[tag::CHECKED].ends_with("-initial pem=0-900"));
    assert_plans! {
        "not reported" => reporting("healthy").plan("", &edits),
        "due" => dated().in_run(Run::sync().at(600)).plan("", &edits),
        "expired" => dated().in_run(Run::sync().at(900)).plan("", &edits),
        "expired, and stopped" => dated().in_run(Run::sync().at(900)).in_state(0, "stopped").plan("", &edits),
    }
}

#[test]
fn the_engine_learns_what_a_broker_needs_and_disturbs() {
    let peers = Peers::new(&[]);
    Run::sync().with(&edge("", &[OWN_PASSWORD, NAMED_IP]), |broker: &Ec2Broker, _| {
        assert_eq!(broker.mentions(&peers), ["mine", "10.0.0.0/8", "eipalloc-own"]);
        assert_eq!([broker.disrupts(&peers).unwrap(), broker.site(&peers).unwrap()], ["MqttBroker edge", "subnet-a"]);
        assert_eq!(broker.secret_prefix("a b.c"), "brokerkeeper/a_b.c/default/edge/");
    });
}
