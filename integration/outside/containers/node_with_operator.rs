//! A control plane with one node, where the operator runs as the chart's pod, under the restricted profile.

use std::ops::Deref;

use super::client::Client;
use super::{image_archive, script, shell};
use crate::harness::*;
use crate::outside::installed;
use crate::outside::kubernetes::Kubernetes;
use crate::outside::kubernetes::brokers::secret_text;

pub const EDGE: &str = "mqttbroker/edge";

pub struct Node {
    kubernetes: Kubernetes,
    kubelet: Running,
}

impl Deref for Node {
    type Target = Kubernetes;

    fn deref(&self) -> &Kubernetes {
        &self.kubernetes
    }
}

impl Node {
    pub fn start(engine: &str) -> Self {
        Self::in_domain(engine, "cluster.local")
    }

    pub fn in_domain(engine: &str, domain: &str) -> Self {
        Self::with(engine, domain, "3s")
    }

    /// Its kubelet refreshes a pod's volumes as rarely as a real one does.
    pub fn with_usual_refresh(engine: &str) -> Self {
        Self::with(engine, "cluster.local", "1m")
    }

    /// `POLL_SECONDS` gives the operator another interval, such as its default.
    fn with(engine: &str, domain: &str, sync_frequency: &str) -> Self {
        shell(
            "ip link add pods type bridge; ip address add 10.244.0.1/24 dev pods; ip link set pods up
            ip route add 10.96.0.0/24 dev pods; echo 1 >/proc/sys/net/ipv4/ip_forward",
        );
        let poll = setting("POLL_SECONDS").unwrap_or(1);
        let kubernetes =
            Kubernetes::at("10.244.0.1", |_| (), &format!("--set replicas=1,extraArgs={{--poll-interval={poll}s}}"));
        let mut node = script(&kubernetes.aws, "node");
        node.env("CLUSTER_DOMAIN", domain)
            .env("SYNC_FREQUENCY", sync_frequency)
            .arg(installed("images/pods.tar"))
            .arg(image_archive(engine));
        let this = Self { kubelet: Running::start(&mut node, ""), kubernetes };
        this.kubectl("wait --namespace brokerkeeper --for condition=Available deployment/brokerkeeper --timeout 200s");
        this
    }

    /// Volumes that claims can bind, of the default class, which lets them grow.
    pub fn add_volumes(&self, count: usize) {
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", 
            "metadata": {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
            "provisioner": "example.com/local", "allowVolumeExpansion": true});
        self.apply(&class.to_string()[..]);
        for index in 0..count {
            let path = format!("/run/volume-{index}");
            shell(&format!("install -d -m 777 {path}"));
            let spec = json!({"storageClassName": "local", "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
                "hostPath": {"path": path}});
            let name = format!("volume-{index}");
            self.apply(
                &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
                    .to_string()[..],
            );
        }
    }

    /// A ConfigMap or a Secret.
    pub fn put(&self, kind: &str, name: &str, data: Value) {
        let field = if kind == "Secret" { "stringData" } else { "data" };
        self.apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: data}).to_string()[..]);
    }

    /// Through the Service of that broker.
    pub fn client(&self, broker: &str) -> Client<'_> {
        Client::new(&self.aws, self.get(&format!("service/{broker}"))["spec"]["clusterIP"].as_str().unwrap())
    }

    /// With the generated password, once the proxy has caught up.
    pub fn client_of(&self, user: &str) -> Client<'_> {
        let client = self.client("edge").as_user(user, &secret_text(self, "edge-generated", user));
        self.wait_for("the Service", || client.publish("telemetry/hello", "1").is_empty());
        client
    }

    /// Of the pod `edge-0`. The script may end that container, and so has no exit code to check.
    pub fn in_container(&self, container: &str, script: &str) {
        self.tool("kubectl", &format!("exec -i edge-0 -c {container} -- sh"), script).finish();
    }

    pub fn revision(&self) -> String {
        self.get(EDGE)["status"]["currentVersion"].as_str().unwrap().to_owned()
    }

    /// For a change that is not one of the manifest.
    pub fn wait_for_revision_after(&self, old: &str) {
        self.wait_for("a new revision", || self.revision() != old);
        self.wait_for_message(EDGE, "It matches its manifest.");
    }

    pub fn metrics(&self) -> String {
        let pod = self.get("pods --namespace brokerkeeper")["items"][0]["status"]["podIP"].take();
        http(&format!("http://{}:8080", pod.as_str().unwrap()), "GET", "/metrics", "")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = "logs --selector app.kubernetes.io/name --namespace brokerkeeper --tail 6";
            let of_pods = "logs --selector brokerkeeper.dev/revision --all-containers --prefix --tail 6";
            for question in ["get pods --all-namespaces -o wide", "events --types Warning", logs, of_pods] {
                println!("{}", self.tool("kubectl", question, "").finish().all());
            }
            println!(
                "{}{}",
                self.kubelet.stderr(),
                shell(&format!("tail -n 2 {}/kubelet.log", self.aws.directory.path().display()))
            );
        }
    }
}
