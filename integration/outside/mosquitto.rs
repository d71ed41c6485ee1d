//! Instances that run their real boot script and a real Mosquitto, met by Mosquitto's own clients.

use super::containers::authority::{FILES, issue_certificates, read};
use super::installed;
use crate::harness::*;

struct Broker {
    aws: Aws,
    /// The Elastic IP.
    host: String,
}

impl Broker {
    fn running(manifest: &Manifest) -> Self {
        Self::on(Aws::new(), manifest)
    }

    fn on(aws: Aws, manifest: &Manifest) -> Self {
        aws.simulator.boot_instances(&aws.url, vec![installed("bin"), installed("sbin")]).unwrap();
        aws.run("sync --poll-interval 200ms", manifest).succeeds();
        Self { host: aws.estate().addresses[0].clone(), aws }
    }

    fn sync(&self, manifest: &Manifest) -> Finished {
        self.aws.run("sync --poll-interval 200ms", manifest)
    }

    fn client(&self, program: &str, user: &str, password: &str, arguments: &[&str]) -> Running {
        let mut command = self.aws.program("stdbuf");
        Running::start(
            command
                .arg("-oL")
                .arg(installed("bin").join(program))
                .args(["-V", "5", "-h", &self.host, "-u", user, "-P", password])
                .args(arguments),
            "",
        )
    }

    /// What the client prints: nothing when the broker took the message.
    fn publish(&self, user: &str, password: &str, topic: &str) -> String {
        self.client("mosquitto_pub", user, password, &["-t", topic, "-m", "42", "-q", "1", "-r"]).finish().all()
    }

    fn retained(&self, user: &str) -> String {
        self.client("mosquitto_sub", user, &self.aws.password(user), &["-t", "telemetry/#", "-v", "-C", "1", "-W", "2"])
            .finish()
            .stdout
    }

    #[track_caller]
    fn assert_serves(&self, manifest: &Manifest, vehicle_password: &str) {
        assert_eq!(self.aws.estate().addresses, std::slice::from_ref(&self.host));
        assert_eq!(self.publish("vehicle", vehicle_password, "telemetry/speed"), "");
        assert_eq!(self.retained("ingest"), "telemetry/speed 42\n");
        assert_eq!(self.retained("vehicle"), "");
        assert!(self.publish("vehicle", vehicle_password, "commands/stop").contains("Not authorized"));
        assert!(self.publish("vehicle", "wrong", "telemetry/speed").contains("Connection error: Not authorized"));
        self.aws.assert_converged(manifest);
    }
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn a_new_user_a_rotated_password_and_a_removed_user_all_take_effect() {
    let broker = Broker::running(&telemetry());
    let first_password = broker.aws.password("vehicle");
    let with_dashboard = telemetry()
        .with_user("dashboard")
        .plus("acl", json!({"user": "dashboard", "allow": "all", "topics": ["it's $(id):x/#"]}));
    broker.sync(&with_dashboard).succeeds();
    let dashboard_password = broker.aws.password("dashboard");
    assert_eq!(broker.publish("dashboard", &dashboard_password, "it's $(id):x/y"), "");
    broker.assert_serves(&with_dashboard, &first_password);

    let hostile = r#"a"b'c $(touch pwned) `id`:\ü #"#;
    broker.aws.rotate("vehicle", hostile);
    broker.sync(&telemetry()).succeeds();
    broker.assert_serves(&telemetry(), hostile);
    assert!(broker.publish("vehicle", &first_password, "telemetry/speed").contains("Connection error"));
    assert!(broker.publish("dashboard", &dashboard_password, "it's $(id):x/y").contains("Connection error"));
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn a_revision_that_cannot_start_never_disconnects_a_client() {
    let manifest = telemetry().with_volume();
    let broker = Broker::running(&manifest);
    let (before, password) = (broker.aws.estate(), broker.aws.password("vehicle"));
    let client =
        broker.client("mosquitto_sub", "ingest", &broker.aws.password("ingest"), &["-t", "telemetry/#", "-d", "-v"]);
    wait_until("the subscription", || client.stdout().contains("SUBACK"));

    broker
        .sync(&manifest.clone().with("extraConfig", "max_conections 10"))
        .exits(1)
        .says("did not start")
        .says("Unknown configuration variable");
    broker.aws.rotate("vehicle", "two\nlines");
    broker.sync(&manifest).exits(1).says("has a line break").never_says("lines");

    assert_eq!(broker.publish("vehicle", &password, "telemetry/after"), "");
    wait_until("the message", || client.stdout().contains("telemetry/after 42"));
    assert_eq!(client.stdout().matches("sending CONNECT").count(), 1);
    assert_eq!(broker.aws.estate(), before);
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn retained_messages_survive_a_rollout_and_a_restart_on_the_data_volume() {
    let manifest = telemetry().with_volume();
    let broker = Broker::running(&manifest);
    assert_eq!(broker.publish("vehicle", &broker.aws.password("vehicle"), "telemetry/kept"), "");
    // Too large for user data, so this instance fetches its bundle.
    let edited = manifest.with("files", json!([{"name": "large", "content": crate::mqtt_manifests::noise(40_000)}]));
    broker.sync(&edited).succeeds();
    assert_eq!(broker.retained("ingest"), "telemetry/kept 42\n");

    broker.aws.ec2(&format!("StopInstances&InstanceId.1={}", broker.aws.estate().running[0]));
    broker.sync(&edited).succeeds();
    wait_until("the broker's second boot", || broker.retained("ingest") == "telemetry/kept 42\n");
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn a_tls_listener_gets_its_key_from_a_secret() {
    let aws = Aws::new();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker -days 2 -keyout key.pem -out chain.pem";
    run(aws.program(installed("bin/openssl")).args(request.split(' '))).succeeds();
    let [key, chain] =
        ["key.pem", "chain.pem"].map(|name| std::fs::read_to_string(aws.directory.path().join(name)).unwrap());
    aws.json_call(
        "secretsmanager",
        "CreateSecret",
        json!({"Name": "tls", "SecretString": json!({"key": key}).to_string()}),
    );
    aws.json_call("ssm", "PutParameter", json!({"Name": "/mqtt/app", "Value": "from-ssm"}));
    let manifest = (telemetry().with("listeners", json!([{"protocol": "tls", "certificate": "chain.pem", "key": "key.pem"}])).with("acl", Value::Null))
        .with("users", json!([{"name": "app", "passwordFrom": {"parameter": "/mqtt/app"}}]))
        .with("files", json!([{"name": "chain.pem", "content": chain}, {"name": "key.pem", "contentFrom": {"secretsManager": "tls", "jsonKey": "key"}}]));
    let broker = Broker::on(aws, &manifest);
    broker
        .client(
            "mosquitto_pub",
            "app",
            "from-ssm",
            &["-p", "8883", "--cafile", "chain.pem", "--insecure", "-t", "a", "-m", "b", "-q", "1"],
        )
        .finish()
        .succeeds();
}

/// With files in Secrets Manager, which only the instance reads.
fn for_devices(aws: &Aws) -> Manifest {
    issue_certificates(aws);
    let stored = |name: &str| {
        aws.json_call("secretsmanager", "CreateSecret", json!({"Name": name, "SecretString": read(aws, name)}));
        json!({"name": name, "contentFrom": {"secretsManager": name}})
    };
    let clients = json!({
        "ca": "devices.crt", "revocationList": "devices.crl", "checkCertificate": "check.crt", "checkKey": "check.key",
        "revokedCertificate": "revoked.crt", "revokedKey": "revoked.key",
    });
    let secure = json!({"protocol": "tls", "port": 8883, "certificate": "server.crt", "key": "server.key", "clientCertificates": clients});
    let files: Vec<_> = FILES.into_iter().chain(["revoked.crt", "revoked.key"]).map(stored).collect();
    telemetry().with("files", files).with("listeners", json!([{"exposed": true}, secure]))
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn a_device_that_takes_a_consumers_id_wipes_no_queue_and_nor_does_the_check_of_a_rollout() {
    let aws = Aws::new();
    let manifest = for_devices(&aws).with_volume().with_listener(0, "clientIDs", "user");
    let broker = Broker::on(aws, &manifest);
    let (password, consumer) = (broker.aws.password("ingest"), ["-i", "ingest", "-c", "-q", "1", "-t", "telemetry/#"]);
    let consume =
        |more: &[&str]| broker.client("mosquitto_sub", "ingest", &password, &[&consumer[..], more].concat()).finish();
    consume(&["-E"]).succeeds();
    let fifty = ["-t", "telemetry/a", "-m", "1", "-q", "1", "--repeat", "50"];
    broker.client("mosquitto_pub", "vehicle", &broker.aws.password("vehicle"), &fifty).finish().succeeds();

    let thief = "-p 8883 --cafile devices.crt --insecure --cert car-1.crt --key car-1.key -i ingest -t a -m 1";
    broker.client("mosquitto_pub", "any", "any", &Vec::from_iter(thief.split(' '))).finish().succeeds();
    broker.sync(&manifest.with_user("added").with("version", "2.0.21")).succeeds();
    assert_eq!(consume(&["-C", "50", "-W", "10"]).stdout.lines().count(), 50);
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn an_instance_reports_its_dates_and_fails_on_an_expired_certificate_or_a_revoked_one_that_gets_in() {
    let aws = Aws::new();
    let manifest = for_devices(&aws);
    let broker = Broker::on(aws, &manifest);
    let (aws, before) = (&broker.aws, broker.aws.estate());
    let expiries = aws.plan(&manifest)[0]["aws"]["expiries"].to_string();
    assert!(expiries.contains("server.crt") && expiries.contains("devices.crl"), "{expiries}");

    // A certificate that the list does not name stands for one that the broker fails to refuse.
    let mut not_refused = manifest.clone();
    let clients = &mut not_refused.0["spec"]["listeners"][1]["clientCertificates"];
    (clients["revokedCertificate"], clients["revokedKey"]) = (json!("check.crt"), json!("check.key"));
    broker.sync(&not_refused).exits(1).says("port 8883 accepts the revokedCertificate");
    let expired = json!({"SecretId": "server.crt", "SecretString": certificate_until((2021, 1, 1))});
    aws.json_call("secretsmanager", "PutSecretValue", expired);
    broker.sync(&manifest).exits(1).says("server.crt has expired");
    assert_eq!(aws.estate(), before);
}
