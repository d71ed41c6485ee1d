//! `manifests/examples/mqtt/devices.yaml` in a pod and under Docker, with a second broker at the end of its bridge.

use std::sync::{Arc, Mutex};

use super::authority::{FILES, issue_certificates, read};
use super::client::Client;
use super::contained;
use super::instance::Instance;
use super::node_with_operator::Node;
use crate::harness::*;
use crate::outside::installed;
use crate::outside::kubernetes::brokers::secret_text;

const BRIDGE_PASSWORD: &str = "over-the-bridge";

/// With a second listener for certificates, on a lower port than the plain one.
fn devices() -> Manifest {
    let example = Manifest::parse(include_str!("../../../manifests/examples/mqtt/devices.yaml"));
    let mut second = example.0["spec"]["listeners"][1].clone();
    (second["port"], second["tlsVersions"], second["ipv6"]) = (json!(443), Value::Null, json!(true));
    example.plus("listeners", second).with("kubernetes.storage", "1Gi")
}

fn upstream(aws: &Aws, address: &str) -> Running {
    run(aws.program(installed("bin/mosquitto_passwd")).args(["-b", "-c", "logins", "depot", BRIDGE_PASSWORD]))
        .succeeds();
    aws.write("upstream.conf", format!("user root\npassword_file logins\nlistener 1999 {address}\n"));
    let mut broker = Running::start(aws.program(installed("sbin/mosquitto")).args(["-c", "upstream.conf"]), "");
    broker.wait_for(" running");
    broker
}

/// As Windows would save it.
fn bridge(address: &str) -> String {
    let login = format!("remote_clientid depot\r\nremote_username depot\r\nremote_password {BRIDGE_PASSWORD}");
    format!("\u{feff}connection up\r\naddress {address}:1999\r\n{login}\r\ntopic units/# out 1\r\n")
}

fn bridges_seen(upstream: &Running) -> usize {
    upstream.stderr().matches("New bridge connected").count()
}

fn with_certificate<'a>(broker: &Client<'a>, port: u16, name: &str) -> Client<'a> {
    let certificate = if name.is_empty() { String::new() } else { format!("--cert {name}.crt --key {name}.key") };
    broker.with(&format!("-V 5 -p {port} --cafile devices.crt --insecure {certificate}"))
}

fn assert_each_device_is_itself(broker: &Client, ingest_password: &str) {
    for port in [443, 8883] {
        let car = with_certificate(broker, port, "car-1");
        assert_eq!(car.publish("units/car-1/speed", &port.to_string()), "");
        for impostor in [car.clone(), car.as_user("car-2", "any").with("-i car-2")] {
            assert!(impostor.publish("units/car-2/speed", "1").contains("Not authorized"));
        }
        for name in ["", "revoked", "stranger"] {
            let client = with_certificate(broker, port, name).as_user("ingest", ingest_password);
            let said = client.publish(&format!("units/{name}/speed"), "1");
            assert!(said.contains("rror") && !said.contains("Not authorized"), "{name:?} on {port}: {said}");
        }
    }
    let ingest = broker.as_user("ingest", ingest_password);
    assert_eq!(ingest.retained("units/+/speed"), "8883");
    let sharer = ingest.subscribe("$share/workers/units/#");
    with_certificate(broker, 443, "car-1").publish("units/car-1/shared", "7");
    wait_until("the shared subscription", || sharer.stdout().contains("units/car-1/shared 7"));
}

fn assert_bridged_and_watched(aws: &Aws, upstream: &str, metrics: &str) {
    let far_end = Client::new(aws, upstream).with("-p 1999").as_user("depot", BRIDGE_PASSWORD);
    wait_until("the bridge", || far_end.retained("units/car-1/speed") == "8883");
    let page = || http(&format!("http://{metrics}:9883"), "GET", "/metrics", "");
    wait_until("the metrics", || page().contains("\nmosquitto_clients_connected "));
}

#[test]
#[ignore = "needs a kubelet: run integration/run"]
fn in_a_pod_a_device_has_its_own_topics_and_only_the_revision_that_serves_has_a_bridge() {
    contained(|| {
        let node = Node::start("mosquitto");
        let (aws, upstream) = (&node.aws, upstream(&node.aws, "10.244.0.1"));
        node.add_volumes(1);
        issue_certificates(aws);
        let store = |bridge: String| {
            let files = FILES.map(|name| (name, read(aws, name))).into_iter().chain([("bridge.conf", bridge)]);
            node.put("Secret", "devices", files.collect());
        };
        store(bridge("10.244.0.1"));
        node.converge(&devices());
        let (broker, password) = (node.client("devices"), secret_text(&node, "devices-generated", "ingest"));
        node.wait_for("the Service", || {
            with_certificate(&broker, 8883, "car-1").publish("units/car-1/hello", "1").is_empty()
        });
        assert_each_device_is_itself(&broker, &password);
        assert_bridged_and_watched(aws, "10.244.0.1", &node.kubectl("get pod devices-0 -o jsonpath={.status.podIP}"));

        store(bridge("10.244.0.1").replace("out 1", &format!("{BRIDGE_PASSWORD} 1")));
        let message = node.wait_for_message("mqttbroker/devices", "did not start");
        assert!(message.contains("(hidden)") && !message.contains(BRIDGE_PASSWORD), "{message}");

        // The same bridge from a mounted directory. The trial pod reads it, and only the new pod connects.
        store(bridge("10.244.0.1").replace('\u{feff}', ""));
        let volume = json!({"name": "more", "secret": {"secretName": "devices"}});
        let mounted = (devices().with("extraConfigFrom", Value::Null).with("extraConfig", "include_dir /more"))
            .with("kubernetes.volumes", [volume])
            .with("kubernetes.volumeMounts", json!([{"name": "more", "mountPath": "/more"}]));
        node.converge(&mounted);
        wait_until("the second bridge", || bridges_seen(&upstream) >= 2);
        let pod = node.kubectl("get pod devices-0 -o jsonpath={.status.podIP}");
        assert!(
            upstream
                .stderr()
                .lines()
                .filter(|line| line.contains("New bridge"))
                .nth(1)
                .unwrap()
                .contains(&format!("{pod}:"))
        );
    });
}

#[test]
#[ignore = "needs Docker: run integration/run"]
fn under_docker_a_device_has_its_own_topics_and_the_bridge_waits_for_the_address() {
    contained(|| {
        let aws = Aws::new();
        let upstream = upstream(&aws, "127.0.0.1");
        issue_certificates(&aws);
        let create = |name: &str, text: String| {
            aws.json_call("secretsmanager", "CreateSecret", json!({"Name": name, "SecretString": text}));
            json!({"secretsManager": name})
        };
        let files = FILES.map(|name| json!({"name": name, "contentFrom": create(name, read(&aws, name))}));
        let manifest = (devices().called("telemetry").with("files", files).with("kubernetes", Value::Null))
            .with("extraConfigFrom", [create("bridge", bridge("127.0.0.1"))])
            .with("ec2", telemetry().0["spec"]["ec2"].clone());
        aws.sync(&manifest).succeeds();
        aws.sync(&manifest.clone().annotated("brokerkeeper.dev/rollout", "2")).succeeds();

        let addresses = Arc::new(Mutex::new("10.0.0.9".to_owned()));
        let _metadata = serve_metadata(addresses.clone());
        let mut instance = Instance::launch(&aws, "mosquitto");
        instance.wait_for_status("healthy");
        let broker = Client::new(&aws, "127.0.0.1");
        assert_each_device_is_itself(&broker, &aws.password("ingest"));
        assert_eq!(with_certificate(&Client::new(&aws, "::1"), 443, "car-1").publish("units/car-1/six", "6"), "");
        assert_eq!(bridges_seen(&upstream), 0);
        *addresses.lock().unwrap() +=
            &format!("\n{}", elements(&aws.ec2("DescribeInstances"), "privateIpAddress").last().unwrap());
        assert_bridged_and_watched(&aws, "127.0.0.1", "127.0.0.1");
        instance.stop();

        let mut listeners = manifest.0["spec"]["listeners"].clone();
        listeners[2]["clientCertificates"]["ca"] = json!("server.crt");
        aws.sync(&manifest.with("listeners", listeners)).succeeds();
        Instance::launch(&aws, "mosquitto")
            .wait_for_status("failed while checking the broker: port 443: the checkCertificate cannot");
    });
}

/// As much of EC2's metadata service as the agent asks for, where `Instance` tells it to ask.
fn serve_metadata(addresses: Arc<Mutex<String>>) -> tokio::runtime::Runtime {
    use axum::routing::{get, put};
    let held = async move |headers: axum::http::HeaderMap| {
        assert_eq!(headers["x-aws-ec2-metadata-token"], "token");
        addresses.lock().unwrap().clone()
    };
    let routes =
        (axum::Router::new().route("/latest/api/token", put("token")).route("/latest/meta-data/mac", get("0a")))
            .route("/latest/meta-data/network/interfaces/macs/0a/local-ipv4s", get(held));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind(super::instance::METADATA)).unwrap();
    runtime.spawn(axum::serve(listener, routes).into_future());
    runtime
}
