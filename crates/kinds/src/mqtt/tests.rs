//! What a broker's manifest may say, and what a revision is made from.

use brokerkeeper_core::plan::{Impact, Plan, Step};

use super::broker::Broker;
use super::bundle::{Inputs, Pins};
use super::ec2::Ec2Broker;
use super::edits::Edits;
use super::losses::{Peers, Replacement};
use super::validity::{Dated, Dates, Validity};
use super::{restarts, weaknesses};
use crate::planning::{Run, assert_text, at, certificate, findings, manifest};

const MOSQUITTO: &str = "engine: mosquitto, version: 2.0.20";
const NANOMQ: &str = "engine: nanomq, version: 0.22.10";
const EMQX: &str = "engine: emqx, version: 5.9.0";
const USERS: &str = "users: [{name: a}, {name: b}]";
const TLS: &str = "protocol: tls, certificate: pem, key: pem";
const FILES: &str = "files: [{name: pem, content: a}, {name: list, content: a}]";
const DAY: i64 = 86400;

fn on_ec2(engine: &str, spec: &str) -> String {
    let place = if spec.contains("kubernetes") || spec.contains("ec2") { "" } else { "ec2: {MACHINE}," };
    let spec = format!("{engine}, {place} {spec}")
        .replace("MACHINE", "instanceType: a, subnetID: subnet-a, instanceProfile: p");
    manifest(
        "MqttBroker",
        "edge",
        "",
        &spec
            .replace("USERS", USERS)
            .replace("TLS}", &format!("{TLS}}}"))
            .replace("TLS,", &format!("{TLS},"))
            .replace("FILES", FILES),
    )
}

/// What an agent prints of an update.
pub fn report(id: &str, failed: &[&str]) -> String {
    let report = serde_json::json!({"id": id, "failed": failed, "reason": "it is bad", "dates": ""});
    format!("brokerkeeper-credentials: {report}\n")
}

fn model(engine: &str, spec: &str) -> Broker {
    Run::sync().with(&on_ec2(engine, spec), |broker: &Ec2Broker, _| broker.broker.clone())
}

/// Compares each spec's findings with the snapshot of the test's name.
macro_rules! assert_findings {
    ($cases:expr) => {
        assert_text!(
            $cases.map(|(engine, spec)| format!("{engine}, {spec}{}", findings(&on_ec2(engine, spec)))).join("\n")
        )
    };
}

#[test]
fn an_acl_that_an_engine_would_apply_differently_is_refused() {
    assert_findings!([
        (EMQX, "USERS, acl: [{user: c, allow: all, deny: all}]"),
        (
            EMQX,
            "authentication: {http: {url: 'http://a'}}, acl: [{user: 'c:d', allow: all, topics: [a]}, {user: 'c d', allow: all, topics: [a]}, {user: 'c ', allow: all, topics: [a]}, {user: c/d, allow: all, topics: [a]}]"
        ),
        (
            EMQX,
            r#"USERS, acl: [{allow: all, topics: ['', ' a', 'a+', '#/a', 'a/#', 'a"', "a\tb", 'a/x${username}', '${username}/a', '@a', 'eq a', 'a/%u', $share/a/b, é]}]"#
        ),
        (MOSQUITTO, "USERS, acl: [{allow: all, topics: [é]}]"),
        (EMQX, "USERS, acl: [{deny: subscribe, topics: [a/b]}, {allow: all, topics: [a/+]}]"),
        (EMQX, "USERS, acl: [{deny: publish, topics: [a/b]}, {allow: all, topics: [a/+]}]"),
        (EMQX, "USERS, acl: [{deny: all, topics: [a/b]}, {allow: publish, topics: [a/+]}]"),
        (EMQX, "USERS, acl: [{deny: all, topics: [a/+]}, {allow: all, topics: [a/b]}]"),
        (EMQX, "USERS, acl: [{allow: all, topics: [a/+]}, {deny: all, topics: [a/b]}]"),
        (EMQX, "USERS, acl: [{user: a, deny: all, topics: [a/b]}, {user: b, allow: all, topics: [a/+]}]"),
        (EMQX, "USERS, acl: [{user: a, deny: all, topics: [a/b]}, {user: a, allow: all, topics: [a/+]}]"),
        (EMQX, "USERS, acl: [{user: a, deny: all, topics: [a/b]}, {allow: all, topics: [a/+]}]"),
        (EMQX, "USERS, acl: [{deny: all, topics: [a/b]}, {user: a, allow: all, topics: ['a/${username}']}]"),
        (MOSQUITTO, "USERS, acl: [{allow: subscribe, topics: ['a/#']}, {deny: all, topics: ['a/+/#']}]"),
        (
            MOSQUITTO,
            "USERS, acl: [{deny: all, topics: [a/b]}, {allow: all, topics: [a/+]}, {deny: all, topics: [+/b]}]"
        ),
        (
            MOSQUITTO,
            "USERS, acl: [{user: a, deny: all, topics: [a/b]}, {allow: all, topics: [a/+]}, {user: a, deny: all, topics: [+/b]}]"
        ),
        (
            MOSQUITTO,
            "USERS, acl: [{user: a, deny: all, topics: [a/b]}, {allow: publish, topics: [a/+]}, {deny: all, topics: [+/b]}]"
        ),
        (MOSQUITTO, "USERS, acl: [{deny: publish, topics: [a/b]}, {allow: all, topics: [a/+]}]"),
        (MOSQUITTO, "USERS, acl: [{deny: publish, topics: [a/b]}, {allow: publish, topics: [a/+]}]"),
        (MOSQUITTO, "USERS, acl: [{user: a, allow: all, topics: ['a/${clientid}']}]"),
        (MOSQUITTO, "USERS, acl: [{deny: all, topics: ['a/${clientid}']}, {user: a, allow: all, topics: [b]}]"),
        (
            MOSQUITTO,
            "USERS, acl: [{allow: all, topics: ['a/${clientid}']}, {deny: all, topics: [c]}, {user: a, allow: all, topics: [b]}]"
        ),
        (
            MOSQUITTO,
            "USERS, acl: [{user: a, allow: all, topics: [b]}, {deny: all, topics: ['a/${clientid}']}, {user: a, deny: all, topics: [c]}]"
        ),
        (MOSQUITTO, "USERS, acl: [{allow: all, topics: ['a/${username}', a%c]}]"),
        (MOSQUITTO, "USERS, acl: [{allow: all, topics: [a%u]}]"),
        (MOSQUITTO, "FILES, listeners: [{TLS, clientCertificates: {ca: pem}}], acl: [{allow: all, topics: [a%u]}]"),
        (NANOMQ, "USERS, acl: [{allow: all, topics: ['a/${clientid}']}]"),
        (NANOMQ, "USERS, acl: [{allow: all, topics: ['a/${username}']}]"),
        (NANOMQ, "USERS, listeners: [{clientIDs: any}], acl: [{allow: all, topics: ['a/${username}']}]"),
    ]);
}

#[test]
fn sizes_are_taken_up_to_their_limits() {
    let fits = |engine, spec: String| findings(&on_ec2(engine, &format!("kubernetes: {{}}, {spec}"))).is_empty();
    let users = |count: usize| {
        format!("users: [{}]", String::from_iter((0..count).map(|number| format!("{{name: u{number}}},"))))
    };
    let topic = |length| format!("USERS, acl: [{{allow: all, topics: [{}]}}]", "a".repeat(length));
    let issuer = |length| format!("authentication: {{jwt: {{jwksURL: 'https://a', issuer: {}}}}}", "a".repeat(length));
    let name = |length| format!("users: [{{name: {}}}]", "a".repeat(length));
    for (spec, limit) in [(&users as &dyn Fn(usize) -> String, 500), (&topic, 512), (&issuer, 1024), (&name, 64)] {
        assert_eq!([limit, limit + 1].map(|size| fits(EMQX, spec(size))), [true, false], "{limit}");
    }
    // For 255 users and anybody else, 64 lines of 512 bytes make 8 MiB.
    let rules = |user: &str, more: &str| {
        let topics = String::from_iter((0..64).map(|number| format!("a{number:0>494},")));
        format!("{}, acl: [{{{user} allow: all, topics: [{topics} {more}]}}]", users(255))
    };
    assert_eq!(
        [rules("", ""), rules("", "a"), rules("user: u1,", "a")].map(|spec| fits(MOSQUITTO, spec)),
        [true, false, true]
    );
    assert!(fits(EMQX, rules("", "a")));
}

#[test]
fn what_an_engine_cannot_do_is_refused_and_what_may_surprise_is_said() {
    assert_findings!([
        (MOSQUITTO, "listeners: [{}]"),
        (MOSQUITTO, "USERS, allowAnonymous: true"),
        (MOSQUITTO, "allowAnonymous: true, listeners: [{clientIDs: user}]"),
        (
            MOSQUITTO,
            "allowAnonymous: true, FILES, listeners: [{}, {TLS, clientCertificates: {ca: pem, checkCertificate: pem, checkKey: pem}}]"
        ),
        (MOSQUITTO, "USERS, acl: [{allow: all, topics: ['a/${username}']}]"),
        (MOSQUITTO, "USERS, FILES, listeners: [{TLS, tlsVersions: [TLSv1.2]}]"),
        (
            MOSQUITTO,
            "USERS, FILES, listeners: [{TLS, tlsVersions: [TLSv1.2, TLSv1.3]}], metrics: {port: 4370}, kubernetes: {}"
        ),
        (MOSQUITTO, "authentication: {jwt: {jwksURL: 'https://a'}, http: {url: 'http://a'}}"),
        (MOSQUITTO, "USERS, metrics: {port: 1883}"),
        (MOSQUITTO, "USERS, listeners: []"),
        (MOSQUITTO, "USERS, listeners: [{key: pem}, {}, {protocol: tls, key: none, tlsVersions: []}]"),
        (MOSQUITTO, "FILES, listeners: [{TLS, clientCertificates: {checkKey: pem, revokedCertificate: pem}}]"),
        (
            MOSQUITTO,
            "FILES, listeners: [{protocol: wss, certificate: pem, key: pem, clientCertificates: {ca: pem, revocationList: list}}]"
        ),
        (
            "engine: mosquitto, version: 2.1.0",
            "FILES, listeners: [{protocol: wss, certificate: pem, key: pem, clientCertificates: {ca: pem, revocationList: list}}]"
        ),
        (
            "engine: mosquitto, image: 'own:1'",
            "FILES, listeners: [{protocol: wss, certificate: pem, key: pem, clientCertificates: {ca: pem, revocationList: list}}]"
        ),
        (
            "engine: mosquitto, image: 'own:1'",
            "FILES, listeners: [{protocol: wss, certificate: pem, key: pem, clientCertificates: {ca: pem, revocationList: list, revokedCertificate: pem, revokedKey: pem}}]"
        ),
        (
            MOSQUITTO,
            "users: [{name: .a, passwordFrom: {}}, {name: b, passwordFrom: {parameter: /a, secretsManager: a}}, {name: c, passwordFrom: {parameter: /a}}]"
        ),
        (MOSQUITTO, "USERS, files: [{name: a, content: 'token: a'}], acl: [{allow: all, topics: ['a://b:c@d']}]"),
        (NANOMQ, "USERS, allowAnonymous: true"),
        (
            NANOMQ,
            "FILES, USERS, listeners: [{ipv6: true}, {TLS, tlsVersions: [TLSv1.3], clientIDs: user, clientCertificates: {ca: pem}}]"
        ),
        (NANOMQ, "USERS, authentication: {http: {url: 'https://a'}}"),
        (NANOMQ, "authentication: {http: {url: 'http://a'}}"),
        (NANOMQ, "USERS, listeners: [{protocol: ws}]"),
        (NANOMQ, "USERS, listeners: [{}, {protocol: ws}, {protocol: ws, port: 1}]"),
        (NANOMQ, "USERS, FILES, listeners: [{}, {protocol: wss, certificate: pem, key: pem}]"),
        (NANOMQ, "USERS, FILES, listeners: [{}, {TLS}, {protocol: wss, certificate: list, key: pem}]"),
        (NANOMQ, "USERS, FILES, listeners: [{}, {TLS}, {protocol: wss, certificate: pem, key: pem}]"),
        (NANOMQ, "USERS, kubernetes: {storage: 1Gi}"),
        (NANOMQ, "USERS, kubernetes: {storage: 1Gi}, extraConfig: 'sqlite = 1'"),
        ("engine: nanomq, version: 0.22.10-slim", "USERS, kubernetes: {storage: 1Gi}, extraConfig: 'sqlite = 1'"),
        (EMQX, "USERS, kubernetes: {storage: 1Gi}"),
        (EMQX, "USERS, kubernetes: {storage: 1Gi}, extraConfig: 'durable_sessions.enable = true'"),
        (EMQX, "USERS, kubernetes: {storage: 1Gi}, extraConfig: 'retainer.backend.storage_type = ram'"),
        (EMQX, "allowAnonymous: true, authentication: {http: {url: 'http://a'}}"),
        (EMQX, "FILES, listeners: [{TLS, clientCertificates: {ca: pem, revocationList: list}}]"),
        (
            EMQX,
            "FILES, listeners: [{protocol: wss, certificate: pem, key: pem, clientCertificates: {ca: pem, revocationList: list}}]"
        ),
        (EMQX, "FILES, listeners: [{TLS, clientCertificates: {ca: list, revocationList: list}}]"),
        (EMQX, "usersFrom: [{parameter: /a}, {parameter: /a, jsonKey: b}, {parameter: /a}]"),
        (EMQX, "USERS, sessions: {queueSize: 1}, extraConfig: 'mqtt.max_mqueue_len = 5'"),
        (NANOMQ, "usersFrom: [{parameter: /a}], sessions: {queueSize: 1}"),
        (EMQX, "USERS, listeners: [{port: 4370}], metrics: {port: 5369}"),
        (EMQX, "USERS, kubernetes: {replicas: 2}"),
        (EMQX, "USERS, kubernetes: {replicas: 2}, emqx: {licenseKey: a}"),
        (EMQX, "USERS, kubernetes: {replicas: 2}, extraConfig: 'license.key = a'"),
        (EMQX, "authentication: {jwt: {issuer: 'a b', audience: ''}, http: {url: 'http://a@b'}}"),
        (EMQX, "authentication: {jwt: {jwksURL: 'https://'}, http: {url: 'http://$a'}}"),
        (EMQX, "authentication: {jwt: {publicKey: none}}"),
        ("engine: emqx, version: 5.7.1", "USERS"),
        ("engine: emqx, version: 5.7.2", "USERS"),
        ("engine: emqx, version: 5.0.0", "allowAnonymous: true"),
        ("engine: emqx, version: 4.4.0", "allowAnonymous: true"),
    ]);
}

#[test]
fn the_boot_check_tries_something_that_the_acl_denies() {
    let denial = |engine, spec: &str| {
        let broker = model(engine, spec);
        super::acl::denial(&super::acl::clients_of(&broker), &broker.acl)
            .map(|denial| (denial.user, denial.topic, denial.publishes))
    };
    let of = |user: &str, topic: &str, publishes| Some((Some(user.to_owned()), topic.to_owned(), publishes));
    assert_eq!(denial(EMQX, "USERS"), None);
    assert_eq!(denial(EMQX, "USERS, acl: [{allow: subscribe, topics: ['#']}]"), None);
    assert_eq!(
        denial(MOSQUITTO, "USERS, acl: [{allow: subscribe, topics: ['#']}]"),
        of("a", "brokerkeeper-check", true)
    );
    assert_eq!(
        denial(EMQX, "USERS, acl: [{user: a, allow: all, topics: ['#']}]"),
        of("b", "brokerkeeper-check", false)
    );
    let narrow = "USERS, acl: [{user: b, deny: all, topics: [a/+]}, {allow: all, topics: ['#']}]";
    assert_eq!(denial(MOSQUITTO, narrow), of("b", "a/brokerkeeper-check", true));
}

/// A release that changes these restarts every broker.
#[test]
fn the_inputs_of_a_revision_keep_their_spelling() {
    let spec = "USERS, FILES, metrics: {port: 9883}, extraConfig: 'a = b', extraConfigFrom: [{parameter: /a, jsonKey: k}],
        listeners: [{protocol: ws}, {TLS, ipv6: true, tlsVersions: [TLSv1.2, TLSv1.3], clientCertificates: {ca: pem, checkCertificate: list, checkKey: pem}}],
        authentication: {jwt: {secretFrom: {secretsManager: a}, issuer: i}, http: {url: 'https://a'}},
        emqx: {dashboard: {passwordFrom: {secretsManager: b}}}, acl: [{user: a, deny: publish, topics: [a]}, {allow: subscribe, topics: ['b/${username}']}]";
    let broker = model(EMQX, spec);
    assert_text!(format!("{:#?}", Inputs::of(&broker, &Pins::new())));
    assert_eq!([8083, 9883, 9000].map(|port| broker.spare_port(port)), [8084, 9884, 9000]);
    assert_eq!(Vec::from_iter(broker.monitoring_ports()), [("metrics", 9883), ("dashboard", 18083)]);
    assert_eq!([&broker, &model(EMQX, "USERS")].map(|broker| broker.may_configure("x")), [true, false]);
}

#[test]
fn binding_client_ids_by_default_needs_consent_and_a_new_revocation_list_only_revokes() {
    let marked = |before: &str, after: &str| {
        let [before, after] = [before, after].map(|spec| model(MOSQUITTO, spec));
        let [earlier, now] = [&before, &after].map(|broker| Inputs::of(broker, &Pins::new()));
        let mut step = Step::new("", "", Impact::Restart, (), Vec::new()).with(super::reporting::RECONNECT);
        Edits::between(&earlier, &now, &after).mark(&mut step);
        (step.effects.len() > 1, step.gating.needs_consent, step.gating.revokes)
    };
    let own_topics = "USERS, acl: [{allow: all, topics: ['a/${username}']}]";
    assert_eq!(marked("USERS", own_topics), (true, true, false));
    assert_eq!(marked("USERS", "USERS, listeners: [{clientIDs: user}]"), (true, false, false));
    assert_eq!(marked(own_topics, own_topics), (false, false, false));
    assert_eq!(marked("USERS, listeners: [{port: 1}]", own_topics), (false, false, false));
    let listed = format!("{FILES}, listeners: [{{TLS, clientCertificates: {{ca: pem, revocationList: list}}}}]");
    assert!(marked(&listed, &listed.replace("list, content: a", "list, content: b")).2);
    assert!(!marked(&listed, &listed.replace("pem, content: a", "pem, content: b")).2);
}

#[test]
fn a_credential_that_is_not_reloaded_has_a_reason() {
    let files = "files: [{name: pem, content: a}, {name: ca, content: a}, {name: list, content: a}]";
    let devices = "clientCertificates: {ca: ca, revocationList: list}";
    let cases = [
        (MOSQUITTO, format!("listeners: [{{TLS, {devices}}}]")),
        (MOSQUITTO, format!("listeners: [{{TLS, {devices}, clientIDs: any}}]")),
        (MOSQUITTO, "listeners: [{TLS}], extraConfig: 'bridge_certfile /etc/brokerkeeper/pem'".to_owned()),
        (MOSQUITTO, "listeners: [{protocol: wss, certificate: pem, key: pem}]".to_owned()),
        (
            MOSQUITTO,
            "listeners: [{protocol: wss, certificate: pem, key: pem, clientCertificates: {ca: ca}}]".to_owned(),
        ),
        (
            "engine: mosquitto, version: 2.1.2",
            format!("listeners: [{{protocol: wss, certificate: pem, key: pem, {devices}}}]"),
        ),
        (EMQX, format!("listeners: [{{TLS, {devices}, clientIDs: any}}]")),
        (NANOMQ, "listeners: [{}]".to_owned()),
        ("engine: nanomq, version: 0.25.6", "listeners: [{}, {TLS}]".to_owned()),
    ];
    let describe = |(engine, spec): (&str, String)| {
        let broker = model(engine, &format!("USERS, acl: [{{allow: all, topics: [a]}}], {files}, {spec}"));
        let fields = ["spec.users.a", "spec.acl[0]", "spec.files.pem", "spec.files.list", "spec.files.ca"];
        let in_revision = restarts::of_revision(&broker, &Inputs::of(&broker, &Pins::new()));
        let line = |field| {
            let reason = restarts::reason(&broker, field);
            assert_eq!(in_revision.0.contains_key(field), reason.is_some(), "{field} with {spec}");
            format!("\n  {field}: {}", reason.unwrap_or("reloaded"))
        };
        format!("{engine}, {spec}{}", fields.map(line).concat())
    };
    assert_text!(cases.map(describe).join("\n"));
}

#[test]
fn the_default_queue_suits_the_brokers_memory_and_leaves_the_users_own_limit_alone() {
    let limits = |spec: &str| {
        let manifest = on_ec2(MOSQUITTO, &format!("USERS, {spec}"));
        let resource = crate::planning::read(&manifest.replace("instanceType: a", "instanceType: t4g.nano"));
        let any = resource.as_ref() as &dyn std::any::Any;
        let on_ec2 = any.downcast_ref::<Ec2Broker>().map(|broker| broker.broker.clone());
        let broker =
            on_ec2.unwrap_or_else(|| any.downcast_ref::<super::kubernetes::KubernetesBroker>().unwrap().broker.clone());
        let text =
            serde_json::json!(super::render::bundle(&broker).files["mosquitto.conf"])[0].as_str().unwrap().to_owned();
        Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("max_queued_")).map(str::to_owned)).join(", ")
    };
    assert_eq!(limits("kubernetes: {}"), "bytes 134217728, messages 524288");
    assert_eq!(limits("kubernetes: {resources: {limits: {memory: 16Gi}}}"), "bytes 134217728, messages 524288");
    assert_eq!(limits("kubernetes: {resources: {limits: {memory: 128Mi}}}"), "bytes 16777216, messages 65536");
    assert_eq!(limits(""), "bytes 67108864, messages 262144");
    assert_eq!(limits("sessions: {queueSize: 1024}"), "bytes 1073741824, messages 4194304");
    assert_eq!(limits("extraConfig: 'max_queued_messages 0'"), "messages 0");
}

#[test]
fn a_restart_is_a_loss_of_data_unless_the_sessions_and_retained_messages_are_kept() {
    let loss = |engine, more: &str, keeps_volume, peers| {
        let broker = model(engine, &format!("USERS, extraConfig: '{more}'"));
        Replacement { keeps_volume, changes_engine: false, peers }.loss(&broker).map_or("", |effect| effect.code)
    };
    let (durable, in_memory) =
        ("durable_sessions.enable = true", "durable_sessions.enable = true, retainer.backend.storage_type = ram");
    assert_eq!([true, false].map(|volume| loss(MOSQUITTO, "", volume, Peers::None)), ["", "fresh-state"]);
    assert_eq!(loss(MOSQUITTO, "persistence  false", true, Peers::None), "fresh-state");
    assert_eq!(["", "sqlite = 1"].map(|more| loss(NANOMQ, more, true, Peers::None)), ["fresh-state", "loses-sessions"]);
    assert_eq!(
        ["", durable, in_memory].map(|more| loss(EMQX, more, true, Peers::None)),
        ["loses-sessions", "", "loses-retained"]
    );
    assert_eq!([Peers::Running, Peers::TakeSessions].map(|peers| loss(EMQX, "", false, peers)), ["loses-sessions", ""]);
}

#[test]
fn a_weakness_that_runs_already_is_tolerated_until_an_edit_touches_it() {
    let weakness = super::broker::Weakness {
        field: "spec.version",
        reason: String::new(),
        help: String::new(),
        inputs: vec!["spec.image".into()],
    };
    let broker = Broker { weaknesses: vec![weakness], ..Broker::default() };
    let outcome = |field: Option<&str>| {
        let (mut plan, edits) =
            (Plan::default(), field.map(|field| [brokerkeeper_core::plan::Change::setting(field, 1)]));
        (weaknesses::check(&broker, edits.as_ref().map(|edits| &edits[..]), &mut plan).is_ok(), plan.notices.len())
    };
    assert_eq!([None, Some("spec.image"), Some("spec.acl")].map(outcome), [(false, 0), (false, 0), (true, 1)]);
}

#[test]
fn a_chain_is_valid_while_all_of_it_is_and_authorities_while_one_is() {
    let years = |text: &str, role| {
        Validity::of(text, role, at(0))
            .map(|span| [span.from, span.until].map(|end| end.to_string()[..4].to_owned()).join("-"))
    };
    let [expired, current, long, future] =
        [(1960, 1965), (1969, 1972), (1968, 1980), (1971, 1990)].map(|(from, until)| certificate(from, until));
    assert_eq!(years(&format!("{long}{expired}"), Dated::Required).unwrap(), "1960-1965");
    assert_eq!(years(&format!("\u{feff}{current}{future}"), Dated::Required).unwrap(), "1971-1972");
    assert_eq!(years(&format!("{expired}{long}{future}"), Dated::Authorities).unwrap(), "1968-1980");
    assert_eq!(years(&format!("{expired}{}", certificate(1966, 1970)), Dated::Authorities).unwrap(), "1966-1970");
    assert_eq!(years("a", Dated::Required), None);
}

#[test]
fn a_file_is_due_thirty_days_before_its_end_and_locks_clients_out_after_it() {
    let dates = |days| Dates([("pem".to_owned(), Validity { from: at(0), until: at(days * DAY) })].into());
    assert_eq!([-301, -300, DAY - 1, DAY].map(|now| dates(1).check(at(now)).is_ok()), [false, true, true, false]);
    let report = |days, role, now| {
        let mut plan = Plan::default();
        let refusal = dates(days).report(&[("pem".to_owned(), role)].into(), at(now), &mut plan);
        (plan.notices.len(), refusal.is_some())
    };
    assert_eq!(
        [370 * DAY - 1, 370 * DAY, 400 * DAY].map(|now| report(400, Dated::Required, now)),
        [(0, false), (1, false), (1, true)]
    );
    assert_eq!(
        [2 * DAY - 1, 2 * DAY, 3 * DAY].map(|now| report(3, Dated::OfTheCheck, now)),
        [(0, false), (1, false), (1, false)]
    );
}
