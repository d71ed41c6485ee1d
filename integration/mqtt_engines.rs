//! What `validate` knows of each engine. `outside/drawn_acls.rs` puts it to a real Mosquitto.

use crate::harness::*;
use crate::mqtt_manifests::rendering_of;

fn emqx() -> Manifest {
    telemetry().with("engine", "emqx").with("version", "5.9.1")
}

fn nanomq() -> Manifest {
    telemetry().with("engine", "nanomq").with("version", "0.24.6")
}

fn with_tls(manifest: Manifest, protocol: &str, port: u16) -> Manifest {
    let files = json!([{"name": "pem", "content": "-"}]);
    manifest
        .with("files", files)
        .plus("listeners", json!({"protocol": protocol, "port": port, "certificate": "pem", "key": "pem"}))
}

#[test]
fn no_spelling_of_extra_config_weakens_the_users_or_the_acl() {
    let aws = Aws::new();
    for text in [
        " authorization.no_match = allow",
        "mqtt.max_qos_allowed = 1 authorization.no_match = allow",
        "mqtt {}, \"authorization\" : {no_match: allow}",
        "{authentication = []}",
        "# a note\rauthentication = []",
        "listeners.tcp.open {bind = 1884, enable_authn = false}",
        "listeners {tcp {default {enable_authn = false}}}",
        "listeners.tcp.open = ${elsewhere}",
        "listeners.ws.default.enabled = true",
        "gateway.stomp.listeners.tcp.default.bind = 61613",
        "listeners.tcp.default.bind = 1884",
        "node {data_dir = \"/tmp\"}",
        "dashboard.listeners.http.bind = 8080",
        "listeners.tcp.default { include \"/etc/brokerkeeper/open\" }",
    ] {
        let manifest = emqx().with("files", json!([{"name": "open", "content": "enable_authn = false"}]));
        aws.run("validate", &manifest.with("extraConfig", text)).exits(2).says("would override");
    }
    aws.run("validate", &nanomq().with("extraConfig", "\tauth.allow_anonymous = true")).exits(2).says("would override");
    aws.run("validate", &telemetry().with("extraConfig", " listener_allow_anonymous true"))
        .exits(2)
        .says("would override");
    let circle = "include \"/etc/brokerkeeper/again\"\n".repeat(2);
    let manifest = emqx().with("files", json!([{"name": "again", "content": circle}])).with("extraConfig", circle);
    aws.run("validate", &manifest).exits(2).says("limit of 32 files");
}

#[test]
fn what_cannot_work_is_refused() {
    let (aws, rule) = (Aws::new(), |topic: &str| telemetry().plus("acl", json!({"allow": "all", "topics": [topic]})));
    let cluster =
        |manifest: Manifest| manifest.with("ec2", Value::Null).with("tags", Value::Null).with("kubernetes.replicas", 3);
    for (manifest, message) in [
        (with_tls(telemetry(), "tls", 1000).with("extraConfig", "tls_version tlsv1.3"), "not the TLS port 1000"),
        (telemetry().with("extraConfig", "protocol websockets"), "would override"),
        (telemetry().with("extraConfig", "persistence_location /tmp/"), "would override"),
        (rule("units/%u/#"), "taken literally"),
        (rule("$share/group/jobs"), "shared subscription"),
        (with_tls(nanomq(), "wss", 8084), "wss only beside tls"),
        (emqx().with("version", "5.7.1"), "5.7.2 or later"),
        (cluster(emqx()), "needs a licence"),
        (cluster(emqx()).with("extraConfig", "# Include the license.key later."), "needs a licence"),
        (emqx().plus("listeners", json!({"port": 18083})), "EMQX uses itself"),
        (emqx().plus("listeners", json!({"port": 5369})), "EMQX uses itself"),
        (
            (emqx().plus("listeners", json!({"protocol": "ws"})))
                .with("extraConfig", "listeners.ws.default.websocket.mqtt_path = \"/devices\""),
            "check at boot",
        ),
        (emqx().with("extraConfig", "listeners.tcp.default.proxy_protocol = true"), "check at boot"),
        (emqx().with("extraConfig", "mqtt {"), "leaves a bracket open"),
    ] {
        aws.run("validate", &manifest).exits(2).says(message);
    }
    aws.run("validate", &cluster(telemetry().on_emqx_5_8())).succeeds();
    aws.run("validate", &cluster(emqx().with("emqx.licenseKey", "LICENCE"))).succeeds();
    aws.run("validate", &cluster(emqx().with("extraConfig", "license {key = evaluation}"))).succeeds();
}

#[test]
fn what_only_looks_wrong_is_accepted() {
    let aws = Aws::new();
    let own_acl = r#"authorization.sources = [{type = file, path = "/etc/brokerkeeper/rules"}]"#;
    let system_topics = json!([{"deny": "subscribe", "topics": ["$SYS/#"]}, {"allow": "all", "topics": ["#"]}]);
    for manifest in [
        emqx()
            .with("extraConfig", "rule_engine.rules.r.sql = \"\"\"SELECT * FROM \"t\" WHERE profile = 'v1.2'\n\"\"\""),
        emqx().with("extraConfig", "authorization.cache.ttl = 1m\nlisteners.tcp.default.max_connections = 10"),
        emqx().with("extraConfig", "actions.http.a.parameters.headers {\nauthorization = \"${token}\"\n}"),
        emqx()
            .with("acl", Value::Null)
            .with("files", json!([{"name": "rules", "content": "{allow, all}."}]))
            .with("extraConfig", own_acl),
        emqx().with("acl", system_topics.clone()),
        telemetry().with("acl", system_topics),
        with_tls(telemetry(), "tls", 8883).with("extraConfig", "tls_version tlsv1.3\nprotocol mqtt"),
        nanomq().with("extraConfig", "log.level = debug\nmqtt {max_packet_size = 1MB}"),
    ] {
        aws.run("validate", &manifest).succeeds();
    }
}

#[test]
fn what_does_less_than_it_seems_to_is_a_notice() {
    let aws = Aws::new();
    let secret_file = json!([{"name": "more", "contentFrom": {"secretsManager": "more"}}]);
    for (manifest, notice) in [
        (nanomq().with_volume(), "NanoMQ keeps nothing there"),
        (nanomq().with_volume().with("extraConfig", "# sqlite {}"), "without a sqlite block"),
        (nanomq().with_volume().with("extraConfig", "sqlite {}"), "end the version with -full"),
        (emqx().with_volume(), "sessions only with durable_sessions"),
        (emqx().with_volume().with("extraConfig", "# durable_sessions.enable = true"), "sessions only with"),
        (emqx().with_volume().with("extraConfig", "durable_sessions {enable = false}"), "sessions only with"),
        (emqx().with_volume().with("extraConfig", "retainer.backend.storage_type = ram"), "no retained message"),
        (
            emqx().with("files", secret_file).with("extraConfig", "include \"/etc/brokerkeeper/more\""),
            "is not read here",
        ),
        (emqx().with("extraConfig", "exhook.servers = [{name = a}]"), "can overrule"),
        (telemetry().plus("ec2.ingress", json!({"cidr": "2001:db8::/32"})), "lets nobody in"),
        (with_tls(telemetry(), "tls", 8883).with("extraConfig", "max_connections 9"), "only for port 8883"),
    ] {
        aws.run("validate", &manifest).succeeds().says(notice);
    }
    let included = (emqx().with_volume().with("files", json!([{"name": "more", "content": "enable = true"}])))
        .with("extraConfig", "durable_sessions {include \"/etc/brokerkeeper/more\"}");
    aws.run("validate", &included).succeeds().never_says("sessions only with");
}

#[test]
fn a_word_in_a_comment_or_a_value_changes_nothing_that_emqx_is_given() {
    let rendered = |text: &str| rendering_of(&emqx().with_volume().with("acl", Value::Null).with("extraConfig", text));
    for text in [
        "",
        "# retainer.backend.storage_type = ram\n# authorization.sources will include a database",
        "rule_engine.rules.r.sql = \"SELECT payload.storage_type, payload.authorization FROM t\"",
        "authorization.cache.ttl = 1m",
    ] {
        let files = rendered(text);
        assert!(files.contains("\nretainer.backend.storage_type = disc\n"), "{files}");
        // Or 5.8.6 denies the topics that start with `$`.
        assert!(files.contains("\nauthorization.no_match = allow\n"), "{files}");
    }
}

#[test]
fn what_rules_of_the_users_own_do_not_match_is_denied() {
    let files = json!([
        {"name": "inline", "content": "sources = [{type = built_in_database}]"},
        {"name": "secret", "contentFrom": {"secretsManager": "key"}},
    ]);
    for (field, value) in [
        ("extraConfig", json!("authorization.sources = [{type = built_in_database}]")),
        ("extraConfig", json!("authorization = ${elsewhere}")),
        ("extraConfig", json!("authorization {include \"/etc/brokerkeeper/inline\"}")),
        ("extraConfig", json!("include \"/etc/brokerkeeper/secret\"")),
        ("extraConfigFrom", json!([{"secretsManager": "key"}])),
    ] {
        let files = rendering_of(&emqx().with("acl", Value::Null).with("files", files.clone()).with(field, value));
        assert!(files.contains("\nauthorization.no_match = deny\n"), "{files}");
    }
}

#[test]
fn what_an_engine_lacks_is_refused_by_name() {
    let aws = Aws::new();
    let listener = |manifest: Manifest, field: &str, value: Value| {
        let mut manifest = with_tls(manifest, "tls", 8883);
        manifest.0["spec"]["listeners"][1][field] = value;
        manifest
    };
    let (clients, revoking) = (json!({"ca": "pem"}), json!({"ca": "pem", "revocationList": "pem"}));
    let rule = |manifest: Manifest, user: Option<&str>, topic: &str| {
        manifest.plus("acl", json!({"user": user, "allow": "all", "topics": [topic]}))
    };
    let in_pods = || emqx().with("ec2", Value::Null).with("tags", Value::Null);
    let anybody = emqx().with("users", Value::Null).with("acl", Value::Null).with("allowAnonymous", true);
    for (manifest, message) in [
        (listener(nanomq(), "clientCertificates", clients.clone()), "clientCertificates, which nanomq cannot"),
        (listener(nanomq(), "tlsVersions", json!(["TLSv1.3"])), "tlsVersions, which nanomq cannot"),
        (listener(emqx(), "clientCertificates", revoking), "for something else, which emqx cannot"),
        (listener(anybody, "clientCertificates", clients.clone()), "cannot be combined with users"),
        (listener(telemetry(), "tlsVersions", json!(["TLSv1.2"])), "without TLSv1.3, which mosquitto cannot"),
        (
            listener(telemetry(), "clientCertificates", clients.clone())
                .with("extraConfig", "require_certificate false"),
            "would override",
        ),
        (
            listener(emqx(), "clientCertificates", clients)
                .with("extraConfig", "listeners.ssl.default {ssl_options.verify = verify_none}"),
            "would override",
        ),
        (
            with_tls(telemetry(), "tls", 8883).with("extraConfig", "require_certificate true"),
            "clientCertificates instead",
        ),
        (telemetry().with("extraConfig", "include_dir /etc/brokerkeeper"), "extraConfigFrom instead"),
        (telemetry().with("authentication.jwt.jwksURL", "https://example.com"), "JWT, which mosquitto cannot"),
        (nanomq().with("authentication.http.url", "http://example.com"), "beside users, which nanomq cannot"),
        (emqx().with("authentication.http.url", "https://me:secret@example.com"), "no credentials"),
        (telemetry().with("metrics.port", 1883), "a port that the broker uses"),
        (rule(telemetry(), Some("vehicle"), "a/${clientid}"), "only a rule for every client"),
        (rule(emqx(), None, "a/b${username}"), "not a whole level"),
        (rule(emqx(), None, "${clientid}/#"), "starts with a placeholder"),
        (in_pods().with("kubernetes.podTemplate.env", json!([{"name": "EMQX_AUTHENTICATION"}])), "could override"),
    ] {
        aws.run("validate", &manifest).exits(2).says(message);
    }
}

#[test]
fn mosquitto_2_1_is_pulled_by_the_tag_that_it_has() {
    let aws = Aws::new();
    aws.sync(&telemetry().with("version", "2.1.2")).succeeds();
    let revision = crate::mqtt_manifests::revision_in(&aws.user_data());
    assert_eq!(revision["bundle"]["image"], "eclipse-mosquitto:2.1.2-alpine");
}
