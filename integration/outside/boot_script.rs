//! The boot script as it is launched, and the part of it that only EMQX uses.

use std::process::Command;
use std::sync::{Arc, Mutex};

use super::installed;
use crate::harness::*;

fn agent(aws: &Aws, bundle: &Value, secrets: &Value) -> Command {
    aws.write("launch.json", "{}");
    aws.write("bundle.json", bundle.to_string());
    aws.write("secrets.json", secrets.to_string());
    aws.write("credentials.json", json!({"pins": {}, "values": secrets}).to_string());
    let mut command = aws.program(installed("bin/python"));
    command.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/crates/kinds/src/mqtt/agent/agent.py"), "."]);
    command.env("SCRATCH_PATIENCE", "1");
    command
}

#[test]
#[ignore = "needs shellcheck: run integration/run"]
fn the_user_data_passes_shellcheck() {
    let aws = Aws::new();
    aws.sync(&telemetry().with_volume()).succeeds();
    aws.write("user-data", aws.user_data());
    run(aws.program(installed("bin/shellcheck")).arg("user-data")).succeeds();
}

/// EMQX itself cannot be installed, so this meets a stand-in for its documented REST API.
#[test]
#[ignore = "needs Python: run integration/run"]
fn emqx_gets_exactly_the_declared_users_and_a_plugin_that_has_failed_fails_the_check() {
    let (aws, requests) = (Aws::new(), Arc::new(Mutex::new(Vec::new())));
    let (runtime, seen) = (tokio::runtime::Runtime::new().unwrap(), requests.clone());
    let api =
        axum::Router::new().fallback(async move |method: axum::http::Method, uri: axum::http::Uri, body: String| {
            seen.lock().unwrap().push(format!(
                "{method} {} {body}",
                uri.path().replace("/api/v5/authentication/password_based%3Abuilt_in_database", "")
            ));
            match uri.path().rsplit('/').next().unwrap() {
                "nodes" => json!([]),
                "broken-1.0" => json!({"running_status": [{"status": "stopped"}]}),
                _ => json!({"data": [{"user_id": "vehicle"}, {"user_id": "removed/user"}]}),
            }
            .to_string()
        });
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.83.1:18083")).unwrap();
    runtime.spawn(async { axum::serve(listener, api).await });

    let bundle = json!({"engine": "emqx", "allowAnonymous": false, "plugins": [{"name": "broken-1.0"}]});
    let secrets = json!({"api": "key", "spec.users.added": "first", "spec.users.vehicle": "new"});
    run(agent(&aws, &bundle, &secrets).arg("prove").env("SCRATCH_ADDRESS", "127.0.83.1"))
        .exits(1)
        .says("EMQX's plugins: broken-1.0 does not run");
    assert_eq!(
        requests.lock().unwrap()[..4],
        [
            "GET /api/v5/nodes ",
            "GET /users ",
            "DELETE /users/removed%2Fuser ",
            concat!(
                r#"POST /import_users [{"user_id": "added", "password": "first", "is_superuser": false}, "#,
                r#"{"user_id": "vehicle", "password": "new", "is_superuser": false}]"#
            ),
        ]
    );
}

fn bundle_of_an_anonymous_emqx(aws: &Aws) -> Value {
    let emqx = telemetry().with("engine", "emqx").with("version", "5.8.9");
    aws.sync(&emqx.with("users", Value::Null).with("acl", Value::Null).with("allowAnonymous", true)).succeeds();
    crate::mqtt_manifests::revision_in(&aws.user_data())["bundle"].take()
}

#[test]
#[ignore = "needs Python: run integration/run"]
fn an_anonymous_emqx_does_not_pass_before_its_api_is_up() {
    let aws = Aws::new();
    let bundle = bundle_of_an_anonymous_emqx(&aws);
    run(agent(&aws, &bundle, &json!({"api": "key"})).arg("prove").env("SCRATCH_ADDRESS", "127.0.83.2"))
        .exits(1)
        .says("EMQX's API");
}

#[test]
#[ignore = "needs Python: run integration/run"]
fn on_an_instance_emqx_is_told_to_keep_its_cluster_ports_on_loopback() {
    let aws = Aws::new();
    let bundle = bundle_of_an_anonymous_emqx(&aws);
    run(agent(&aws, &bundle, &json!({})).args(["docker-arguments", "/data"]))
        .succeeds()
        .says("EMQX_RPC__LISTEN_ADDRESS=127.0.0.1")
        .says("inet_dist_use_interface {127,0,0,1}");
}

#[test]
#[ignore = "needs Python: run integration/run"]
fn logins_are_read_as_people_save_them_and_a_bad_line_is_named_but_not_quoted() {
    let (aws, hash) = (Aws::new(), format!("$7$101${}${}==", "s".repeat(16), "h".repeat(86)));
    let read = |engine: &str, text: &str| {
        agent(&aws, &json!({"engine": engine}), &json!({}));
        let script = "import sys, json, logins, stores, home
try: print(json.dumps(logins.read({'here': stores.fetch('spec.usersFrom', {'value': sys.argv[2]})})))
except home.Failure as failure: print(failure)";
        let mut python = aws.program(installed("bin/python"));
        python.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/crates/kinds/src/mqtt/agent"));
        run(python.args(["-B", "-c", script, ".", text])).succeeds().stdout.trim().to_owned()
    };
    for text in ["a:1\nPump 7:x:y z", "\u{feff}# devices\r\n\r\n a : 1 \r\nPump 7:x:y z\r\na:1\r\n"] {
        assert_eq!(read("emqx", text), r#"{"a": "1", "Pump 7": "x:y z"}"#);
    }
    assert!(read("mosquitto", &format!("a:{hash}")).contains(&hash));
    for line in [
        "secret",
        "b,secret",
        "b:",
        ":secret",
        "b/c:secret",
        "$b:secret",
        "b:se\tcret",
        "a:secret",
        "b:$2b$secret",
        &format!("b:{hash}"),
    ] {
        let said = read("emqx", &format!("a:1\n{line}"));
        assert!(said.starts_with("line 2 of here ") && !said.contains("cret"), "{line}: {said}");
    }
}
