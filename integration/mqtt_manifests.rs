//! What a broker's manifest is rendered to, and what it may not hold.

use crate::harness::*;

/// The packed document inside a boot script.
pub fn revision_in(user_data: &str) -> Value {
    let launch: Value =
        serde_json::from_str(user_data.lines().find(|line| line.starts_with("{\"region\"")).unwrap()).unwrap();
    serde_json::from_str(&unzipped(launch["packed"].as_str().unwrap())).unwrap()
}

/// Text that does not compress.
pub fn noise(length: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..length).map(|_| rng.alphanumeric()).collect()
}

#[test]
fn each_engine_gets_its_own_files() {
    let full = (telemetry().plus("listeners", json!({"protocol": "tls", "certificate": "chain.pem", "key": "key.pem"})).plus("listeners", json!({"protocol": "ws"})))
        .with("files", json!([{"name": "chain.pem", "content": "CHAIN\n"}, {"name": "key.pem", "contentFrom": {"secretsManager": "key"}}]))
        .plus("acl", json!({"deny": "all", "topics": ["admin/#"]}))
        .plus("acl", json!({"allow": "all", "topics": ["it's $(public)/+", "a:b"]}));
    let emqx = json!({
        "license": {"parameter": "key"},
        "plugins": [{"name": "audit-1.0.0", "url": "https://example.com/audit.tar.gz", "sha256": "a".repeat(64)}],
    });
    for (engine, version, emqx) in
        [("mosquitto", "2.0.20", Value::Null), ("nanomq", "0.24.6", Value::Null), ("emqx", "5.8.6", emqx)]
    {
        let manifest = full
            .clone()
            .with("engine", engine)
            .with("version", version)
            .with("emqx", emqx)
            .annotated(OPEN_START, "true");
        insta::assert_snapshot!(engine, rendering_of(&manifest));
    }
}

pub fn rendering_of(manifest: &Manifest) -> String {
    let aws = Aws::new();
    aws.control(Control::Assume { arn: "key".into(), properties: String::new() });
    aws.sync(manifest).succeeds();
    let mut bundle = revision_in(&aws.user_data())["bundle"].take();
    let files = bundle["files"].as_object_mut().unwrap();
    files.remove(".trial.conf");
    let acl = aws.credentials().map(|mut stored| stored["acl"]["files"].take()).unwrap_or_default();
    files.extend(acl.as_object().into_iter().flatten().map(|(name, text)| (name.clone(), json!([text]))));
    files.sort_keys();
    let text = |pieces: &Value| {
        pieces
            .as_array()
            .unwrap()
            .iter()
            .map(|piece| piece.as_str().map_or_else(|| format!("<{piece}>"), str::to_owned))
            .collect::<String>()
    };
    let files: String = bundle["files"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, pieces)| format!("\n--- {name}\n{}", text(pieces)))
        .collect();
    format!("{} {}{files}", bundle["image"], bundle["command"])
}

#[test]
fn text_that_could_escape_its_place_is_refused() {
    let aws = Aws::new();
    for name in ["a\"b", "a'b", "$(reboot)", "a:b", "a\nuser root", "a b", "#", ""] {
        aws.run("validate", &telemetry().with_user(name)).exits(2).says("spec.users[2].name");
    }
    for topic in ["a\"]}", "a\ntopic readwrite #", "a\\", "${username}", "@#", "a#", "#/a", " a"] {
        aws.run("validate", &telemetry().plus("acl", json!({"allow": "all", "topics": [topic]})))
            .exits(2)
            .says("spec.acl[2].topics[0]");
    }
    for field in ["version", "ec2.instanceProfile", "ec2.instanceType"] {
        aws.run("validate", &telemetry().with(field, "1.2.3; reboot")).exits(2).says(field);
    }
    aws.run("validate", &telemetry().with("files", json!([{"name": "../etc/passwd", "content": ""}])))
        .exits(2)
        .says("spec.files[0].name");
}

#[test]
fn each_kind_of_mistake_is_refused() {
    let aws = Aws::new();
    let rules = |rules: &[(&str, &str, &str)]| {
        telemetry().with(
            "acl",
            rules
                .iter()
                .map(|(verdict, access, topic)| json!({*verdict: access, "topics": [topic]}))
                .collect::<Value>(),
        )
    };
    let cases = [
        (
            telemetry().with("extraConfig", "cafile /etc/brokerkeeper/ca.pem"),
            "names the file /etc/brokerkeeper/ca.pem, which is not in the bundle",
        ),
        (telemetry().with("extraConfig", "bridge_cafile /mnt/ca.pem"), "not in the bundle"),
        (
            telemetry()
                .with("engine", "emqx")
                .with("extraConfig", "listeners.ssl.default {\n  ssl_options.cacertfile = \"certs/ca.pem\"\n}"),
            "not in the bundle",
        ),
        (
            telemetry().plus("listeners", json!({"protocol": "tls", "certificate": "a", "key": "b"})),
            "not in the bundle",
        ),
        (telemetry().with("extraConfig", "allow_anonymous true"), "override"),
        (telemetry().with("extraConfig", "remote_password hunter2"), "readable in the instance's user data"),
        (
            telemetry().with("files", json!([{"name": "key", "content": "-----BEGIN PRIVATE KEY-----hunter2"}])),
            "holds a private key",
        ),
        (telemetry().with("files", json!([{"name": "acl", "content": ""}])), "writes itself"),
        (telemetry().with("files", json!([{"name": "large", "content": noise(90_000)}])), "the limit is 65536"),
        (telemetry().plus("users", json!({"name": "x", "password": "hunter2"})), "passwordFrom"),
        (telemetry().with_user("vehicle"), "is there twice"),
        (telemetry().with("version", "latest"), "not one exact version"),
        (telemetry().with("version", Value::Null).with("image", "localhost:5000/mosquitto"), "not pinned"),
        (telemetry().with("users", Value::Null).with("acl", Value::Null), "nobody could connect"),
        (telemetry().with("engine", "nanomq").with("allowAnonymous", true), "stop checking their passwords"),
        (telemetry().plus("ec2.ingress", json!({"cidr": "203.0.113.7/24"})), "write 203.0.113.7/32"),
        (telemetry().plus("acl", json!({"user": "nobody", "allow": "all", "topics": ["a"]})), "not one of spec.users"),
        (rules(&[("allow", "all", "a/b"), ("deny", "all", "a/#")]), "cannot be expressed in mosquitto"),
        (rules(&[("deny", "publish", "a/b"), ("allow", "all", "a/#")]), "both directions"),
        (
            rules(&[("deny", "subscribe", "a/b"), ("allow", "all", "a/#")]).with("engine", "emqx"),
            "cannot be expressed in emqx",
        ),
    ];
    for (manifest, message) in cases {
        aws.run("validate", &manifest).exits(2).says(message).never_says("hunter2");
    }
    aws.run("validate", &rules(&[("deny", "all", "a/b"), ("allow", "all", "a/#")])).succeeds();
    aws.run("validate", &rules(&[("deny", "publish", "a/b"), ("allow", "all", "a/#")]).with("engine", "nanomq"))
        .succeeds();
    aws.run(
        "validate",
        &telemetry()
            .with("extraConfig", "cafile /etc/brokerkeeper/ca.pem")
            .with("files", json!([{"name": "ca.pem", "content": "CA"}])),
    )
    .succeeds();
}

#[test]
fn a_bundle_past_the_limit_of_user_data_goes_through_secrets_manager() {
    let large = telemetry().with("files", json!([{"name": "large", "content": noise(40_000)}]));
    let aws = Aws::having(&large);
    aws.run("plan", &large.with_user("dashboard")).says("user `dashboard` added");
    aws.sync(&telemetry()).succeeds();
    assert!(aws.calls("DeleteSecret")[0].resource.contains("/bundles/"));
}

#[test]
fn each_engine_gets_what_it_has_for_a_fleet_of_devices() {
    let (pem, secret) = (json!({"name": "pem", "content": "-"}), json!({"secretsManager": "key"}));
    let tls = json!({"protocol": "tls", "certificate": "pem", "key": "pem", "tlsVersions": ["TLSv1.3"], "ipv6": true,
        "clientCertificates": {"ca": "pem"}});
    let common =
        (telemetry().with("files", [pem]).with("metrics.port", 9883).with("extraConfigFrom", [secret.clone()]))
            .plus("acl", json!({"allow": "all", "topics": ["units/${username}", "ids/${clientid}"]}))
            .with_volume();
    let nanomq = (common.clone().with("engine", "nanomq").with("version", "0.23.10").with("users", Value::Null))
        .with("authentication.http.url", "http://logins.example.com")
        .with("acl", json!([{"allow": "all", "topics": ["units/${username}"]}]))
        .with("listeners", json!([{"clientIDs": "any"}]));
    let emqx = (common.clone().on_emqx_5_8().with("version", "5.8.9").plus("listeners", tls.clone()))
        .with(
            "authentication",
            json!({"jwt": {"secretFrom": secret, "issuer": "us"}, "http": {"url": "http://logins.example.com"}}),
        )
        .with("emqx.dashboard.passwordFrom", secret);
    for (engine, manifest) in [("mosquitto", common.plus("listeners", tls)), ("nanomq", nanomq), ("emqx", emqx)] {
        insta::assert_snapshot!(format!("{engine}_for_devices"), rendering_of(&manifest));
    }
}
