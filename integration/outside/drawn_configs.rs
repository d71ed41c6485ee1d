//! Drawn listeners and `extraConfig` on a real Mosquitto. What `validate` accepts starts and serves as declared, and what
//! it refuses does not.

use fastrand::Rng;

use super::installed;
use crate::harness::*;
use crate::mqtt_manifests::revision_in;

const DRAWS: u64 = 80;
/// No test but this one listens here.
const HOST: &str = "127.0.85.1";
const LINES: [&str; 19] = [
    "max_inflight_messages 5",
    "max_keepalive 600",
    "max_queued_messages\t9",
    "persistence false",
    "autosave_interval 10",
    "log_type error",
    "# allow_anonymous true",
    "protocol mqtt",
    "max_connections 100",
    "tls_version tlsv1.3",
    "tls_version tlsv1.3",
    "allow_anonymous true",
    "allow_anonymous false",
    "password_file /etc/brokerkeeper/other",
    "acl_file /etc/brokerkeeper/other",
    "per_listener_settings true",
    "protocol websockets",
    "certfile /etc/brokerkeeper/other\nkeyfile /etc/brokerkeeper/other",
    "include_dir /etc/brokerkeeper",
];

struct Draw {
    /// Whether each has TLS.
    listeners: Vec<(u16, bool)>,
    allows_anonymous: bool,
    lines: String,
}

fn draw(rng: &mut Rng) -> Draw {
    let mut ports: Vec<u16> = (0..rng.usize(1..4)).map(|_| spare_port()).collect();
    ports.sort();
    let mut lines = rng.choose_multiple(LINES, 2);
    // Of two values for one option, only the last would count.
    lines.dedup_by_key(|line| line.split(' ').next());
    let spelt =
        |line: &&str| format!("{}{line}{}", rng.choice(["", " "]).unwrap(), rng.choice(["\n", "\r\n", " \n"]).unwrap());
    let lines = lines.iter().map(spelt).collect();
    Draw { listeners: ports.into_iter().map(|port| (port, rng.bool())).collect(), allows_anonymous: rng.bool(), lines }
}

fn manifest(draw: &Draw) -> Manifest {
    let listener = |&(port, has_tls): &(u16, bool)| match has_tls {
        true => json!({"port": port, "protocol": "tls", "certificate": "server.crt", "key": "server.key"}),
        false => json!({"port": port}),
    };
    (telemetry().with("listeners", draw.listeners.iter().map(listener).collect::<Value>()))
        .with("allowAnonymous", draw.allows_anonymous)
        .with("files", ["server.crt", "server.key", "other"].map(|name| json!({"name": name, "content": "# nothing"})))
}

/// Runs what that manifest is rendered to, with `more` at its end.
fn serves_as_declared(home: &Aws, draw: &Draw, manifest: &Manifest, more: &str) -> bool {
    let aws = Aws::new();
    aws.sync(manifest).succeeds();
    let files = revision_in(&aws.user_data())["bundle"]["files"].take();
    let here = home.directory.path().to_str().unwrap();
    let config = format!("user root\nlog_type all\n{}{more}", files["mosquitto.conf"][0].as_str().unwrap());
    home.write(
        "mosquitto.conf",
        config.replace("/etc/brokerkeeper", here).replace("/mosquitto/data", here).replace("0.0.0.0", HOST),
    );
    std::fs::create_dir_all(home.directory.path().join(".access")).unwrap();
    for (name, text) in aws.credentials().unwrap()["acl"]["files"].as_object().unwrap() {
        home.write(name, text.as_str().unwrap().replace("/etc/brokerkeeper", here));
    }
    let mut broker = Running::start(home.program(installed("sbin/mosquitto")).args(["-c", "mosquitto.conf"]), "");
    wait_until("its start or its end", || broker.has_ended() || broker.stderr().contains(" running"));

    let has_tls = |(_, has_tls): &(u16, bool)| *has_tls;
    let is_right = |listener @ &(port, _): &(u16, bool)| {
        let tls = if has_tls(listener) { "--cafile server.crt --insecure" } else { "" };
        let publish = |flags: &str| {
            let line = format!(
                "5 {} -h {HOST} -p {port} -V 5 -q 1 -m 1 {tls} {flags}",
                installed("bin/mosquitto_pub").display()
            );
            run(home.program("timeout").args(line.split_whitespace()))
        };
        let speaks_tls_1_2 = || {
            let line = format!("s_client -tls1_2 -connect {HOST}:{port}");
            run(home.program(installed("bin/openssl")).args(line.split(' '))).code == Some(0)
        };
        let allowed = publish("-u vehicle -P right -t telemetry/a");
        (allowed.code, allowed.all().as_str()) == (Some(0), "")
            && publish("-u vehicle -P right -t other").all().contains("Publish 1 failed: Not authorized")
            && publish("-u vehicle -P wrong -t telemetry/a").all().contains("Connection error")
            && publish("-t other").all().contains("Connection error") != draw.allows_anonymous
            && (!has_tls(listener) || speaks_tls_1_2() != draw.lines.contains("tls_version"))
    };
    !broker.has_ended() && draw.listeners.iter().all(is_right)
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn extra_config_is_refused_exactly_when_mosquitto_would_not_serve_as_declared() {
    let (home, mut refusals) = (Aws::new(), 0);
    let request =
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -keyout server.key -out server.crt";
    run(home.program(installed("bin/openssl")).args(request.split(' '))).succeeds();
    run(home.program(installed("bin/mosquitto_passwd")).args("-b -c passwords vehicle right".split(' '))).succeeds();
    home.write("other", "");
    for seed in 0..DRAWS {
        let draw = draw(&mut Rng::with_seed(seed));
        let (plain, what) = (manifest(&draw), format!("seed {seed}: {:?} on {:?}", draw.lines, draw.listeners));
        let extended = plain.clone().with("extraConfig", draw.lines.as_str());
        if home.run("validate", &extended).code == Some(0) {
            assert!(serves_as_declared(&home, &draw, &extended, ""), "{what}");
        } else {
            assert!(!serves_as_declared(&home, &draw, &plain, &draw.lines), "{what}");
            refusals += 1;
        }
    }
    println!("{refusals} of {DRAWS} were refused");
    assert!((DRAWS / 5..DRAWS * 4 / 5).contains(&refusals));
}
