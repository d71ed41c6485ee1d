//! The clients of `fleet.py`, and a broker for them in a pod or on a booted instance.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use super::HERE;
use super::authority::{FILES, issue_certificates, read};
use super::node_with_operator::{EDGE, Node};
use crate::harness::*;
use crate::outside::installed;
use crate::outside::kubernetes::brokers::secret_text;

pub struct Fleet(RefCell<(Child, BufReader<ChildStdout>)>);

impl Fleet {
    pub fn start(aws: &Aws, host: &str) -> Self {
        let mut command = aws.program(installed("bin/python"));
        command.arg(format!("{HERE}/fleet.py")).arg(host).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(RefCell::new((child, answers)))
    }

    /// Calls a function of the script. `call` is its name and its arguments.
    pub fn ask(&self, call: Value) -> Value {
        let ((child, answers), mut line) = (&mut *self.0.borrow_mut(), String::new());
        writeln!(child.stdin.as_mut().unwrap(), "{call}").unwrap();
        answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    #[track_caller]
    pub fn connect(&self, who: &[Value]) {
        assert_eq!(self.ask(json!(["connect", who])), who.len());
    }

    pub fn accepts(&self, who: &Value) -> bool {
        self.ask(json!(["accepts", who])) == true
    }

    pub fn wait_for_every_message(&self, id: &str) {
        wait_or_tell(|| match self.ask(json!(["missing", id])) {
            missing if missing == 0 => Ok(()),
            missing => Err(format!("{missing} messages to reach {id}")),
        });
        assert_ne!(self.ask(json!(["received", id])), 0);
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        let child = &mut self.0.get_mut().0;
        let _ = child.kill().and_then(|()| child.wait());
    }
}

pub fn by_password(user: &str, password: &str) -> Value {
    json!({"id": user, "user": user, "password": password})
}

pub fn by_certificate(name: &str) -> Value {
    json!({"id": name, "certificate": name})
}

pub fn subscribing(mut who: Value, topic: &str) -> Value {
    (who["topics"], who["persistent"]) = (json!([topic]), json!(true));
    who
}

/// `ENGINE` and `VERSION` choose another engine for the pods, whose image has to be given too.
pub fn engine() -> (String, String) {
    let given = |name: &str, usual: &str| std::env::var(name).unwrap_or_else(|_| usual.to_owned());
    (given("ENGINE", "mosquitto"), given("VERSION", "2.0.20"))
}

fn replicas() -> usize {
    setting("REPLICAS").unwrap_or(1) as usize
}

pub enum Site {
    Pods(Box<Node>),
    /// The simulator, whose instances really boot or only seem to.
    Ec2(Aws),
}

impl Site {
    pub fn pods() -> Self {
        let node = Node::with_usual_refresh(&engine().0);
        node.add_volumes(replicas());
        Self::Pods(Box::new(node))
    }

    pub fn booted() -> Self {
        let aws = Aws::new();
        aws.simulator.boot_instances(&aws.url, vec![installed("bin"), installed("sbin")]).unwrap();
        Self::Ec2(aws)
    }

    pub fn aws(&self) -> &Aws {
        match self {
            Self::Pods(node) => &node.aws,
            Self::Ec2(aws) => aws,
        }
    }

    /// Stores a secret, and returns the manifest's way to name it.
    pub fn store(&self, name: &str, text: &str) -> Value {
        match self {
            Self::Pods(node) => {
                let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"text": text}});
                node.tool("kubectl", "apply --server-side -f -", &secret.to_string()).finish().succeeds();
                json!({"secretKeyRef": {"name": name, "key": "text"}})
            }
            Self::Ec2(aws) => {
                let is_there = aws.items("secret").iter().any(|secret| secret.details["name"] == name);
                let (action, key) = if is_there { ("PutSecretValue", "SecretId") } else { ("CreateSecret", "Name") };
                aws.secrets_manager(action, json!({key: name, "SecretString": text}));
                json!({"secretsManager": name})
            }
        }
    }

    pub fn store_file(&self, name: &str) -> Value {
        json!({"name": name, "contentFrom": self.store(name, &read(self.aws(), name))})
    }

    /// A broker with a volume, and with a listener for certificates where the engine has one.
    pub fn broker(&self) -> Manifest {
        let ((engine, version), name) = (engine(), if let Self::Pods(_) = self { "edge" } else { "telemetry" });
        let mut manifest = telemetry().called(name).with("engine", &*engine).with("version", version).with_volume();
        if let Self::Pods(_) = self {
            manifest = manifest.with("ec2", Value::Null).with("tags", Value::Null).with("kubernetes.storage", "1Gi");
            manifest = manifest.with("kubernetes.replicas", replicas());
        }
        let rules = json!([{"user": "ingest", "allow": "subscribe", "topics": ["units/#"]}, {"allow": "publish", "topics": ["units/${username}/#"]}]);
        manifest = manifest.annotated("brokerkeeper.dev/allow-open-start", "true").with("acl", rules);
        let plain = json!({"exposed": true, "clientIDs": "any"});
        if engine == "nanomq" {
            return manifest.with("listeners", json!([plain]));
        }
        issue_certificates(self.aws());
        let clients = json!({"ca": "devices.crt", "revocationList": "devices.crl", "checkCertificate": "check.crt", "checkKey": "check.key"});
        let secure =
            json!({"protocol": "tls", "certificate": "server.crt", "key": "server.key", "clientCertificates": clients});
        manifest.with("files", FILES.map(|name| self.store_file(name))).with("listeners", json!([plain, secure]))
    }

    /// Runs `meanwhile` once the edit is made, and then waits until the broker is in sync.
    pub fn apply_and(&self, manifest: &Manifest, meanwhile: impl FnOnce()) {
        match self {
            Self::Pods(node) => {
                node.apply(manifest);
                meanwhile();
                node.wait_until_ready(EDGE);
            }
            Self::Ec2(aws) => {
                let sync = aws.start("sync --poll-interval 200ms", manifest);
                meanwhile();
                sync.finish().succeeds();
            }
        }
    }

    pub fn apply(&self, manifest: &Manifest) {
        self.apply_and(manifest, || ());
    }

    /// Waits until the broker is refused with these words.
    pub fn assert_fails(&self, manifest: &Manifest, words: &str) {
        match self {
            Self::Pods(node) => {
                node.apply(manifest);
                node.wait_for_message(EDGE, words);
            }
            Self::Ec2(aws) => _ = aws.run("sync --poll-interval 200ms", manifest).exits(1).says(words),
        }
    }

    pub fn login(&self, user: &str) -> Value {
        match self {
            Self::Pods(node) => by_password(user, &secret_text(node, "edge-generated", user)),
            Self::Ec2(aws) => by_password(user, &aws.password(user)),
        }
    }

    pub fn host(&self) -> String {
        match self {
            Self::Pods(node) => node.get("service/edge")["spec"]["clusterIP"].as_str().unwrap().to_owned(),
            Self::Ec2(aws) => aws.estate().addresses[0].clone(),
        }
    }

    /// Starts a fleet, once the broker can be reached.
    pub fn fleet(&self) -> Fleet {
        let fleet = Fleet::start(self.aws(), &self.host());
        wait_until("the broker", || fleet.accepts(&self.login("vehicle")));
        fleet
    }

    /// Restarts the broker on its volume.
    pub fn restart(&self, manifest: &Manifest) {
        match self {
            Self::Pods(node) => {
                node.kubectl("delete pod edge-0");
                node.wait_for("the pod", || node.get("pod/edge-0")["status"]["containerStatuses"][1]["ready"] == true);
            }
            Self::Ec2(aws) => _ = aws.ec2(&format!("StopInstances&InstanceId.1={}", aws.estate().running[0])),
        }
        self.apply(manifest);
    }
}
