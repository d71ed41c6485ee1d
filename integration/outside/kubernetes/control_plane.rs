//! etcd, kube-apiserver and kube-controller-manager, with the chart installed.

use crate::harness::*;
use crate::outside::installed;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/helm/brokerkeeper");
const LOOPBACK: &str = "127.0.0.1";
const OPERATOR: &str = "system:serviceaccount:brokerkeeper:brokerkeeper";

pub struct Kubernetes {
    pub aws: Aws,
    /// The API server's.
    address: &'static str,
    /// The API server's, and etcd's two.
    ports: [u16; 3],
    api_server: Option<Running>,
    others: Vec<Running>,
}

impl Kubernetes {
    pub fn start() -> Self {
        Self::with_chart("")
    }

    /// `flags` go to `helm install`.
    pub fn with_chart(flags: &str) -> Self {
        Self::prepared(|_| (), flags)
    }

    /// `prepare` runs before the chart is installed.
    pub fn prepared(prepare: impl FnOnce(&Self), flags: &str) -> Self {
        Self::at(LOOPBACK, prepare, flags)
    }

    /// Off loopback, it has all that pods need of a control plane.
    pub fn at(address: &'static str, prepare: impl FnOnce(&Self), flags: &str) -> Self {
        let ports = [(); 3].map(|()| spare_port());
        let mut this = Self { aws: Aws::new(), address, ports, api_server: None, others: Vec::new() };
        this.aws.write("tokens.csv", "admin-token,admin,admin,system:masters\n");
        let rules =
            json!([{"level": "Metadata", "users": [OPERATOR], "verbs": ["create", "update", "patch", "delete"]}]);
        this.aws.write("audit.json", json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}).to_string());
        this.write_kubeconfig("admin", "admin-token", "default");
        this.tool("openssl", "genrsa -out accounts.key 2048", "").finish().succeeds();
        let [client, peer] = [ports[1], ports[2]].map(|port| format!("http://127.0.0.1:{port}"));
        let urls = format!(
            "--listen-client-urls {client} --advertise-client-urls {client} --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        this.others.push(this.tool("etcd", &format!("--data-dir etcd --unsafe-no-fsync {urls}"), ""));
        this.start_api_server();
        let controllers = match address {
            LOOPBACK => {
                "--controllers statefulset,garbagecollector,serviceaccount,namespace,pvc-protection,clusterrole-aggregation"
            }
            _ => "--root-ca-file certs/apiserver.crt --pvclaimbinder-sync-period 1s --kube-api-qps 200",
        };
        let controllers = format!("{controllers} --secure-port 0 --leader-elect=false --kubeconfig admin");
        this.others.push(this.tool("kube-controller-manager", &controllers, ""));

        for namespace in ["brokerkeeper", "other"] {
            this.kubectl(&format!("create namespace {namespace}"));
        }
        this.kubectl("label namespace default brokerkeeper pod-security.kubernetes.io/enforce=restricted");
        prepare(&this);
        this.tool("helm", &format!("install brokerkeeper {CHART} --namespace brokerkeeper {flags}"), "")
            .finish()
            .succeeds();
        this.write_kubeconfig(
            "operator",
            this.kubectl("create token brokerkeeper --namespace brokerkeeper").trim(),
            "brokerkeeper",
        );
        this
    }

    fn write_kubeconfig(&self, name: &str, token: &str, namespace: &str) {
        let cluster = json!({
            "server": format!("https://{}:{}", self.address, self.ports[0]),
            "certificate-authority": self.aws.directory.path().join("certs/apiserver.crt"),
        });
        let context = json!({"cluster": "test", "user": "test", "namespace": namespace});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
        });
        self.aws.write(name, config.to_string());
    }

    pub fn tool(&self, name: &str, arguments: &str, input: &str) -> Running {
        Running::start(
            self.aws.program(installed("bin").join(name)).args(arguments.split_whitespace()).env("KUBECONFIG", "admin"),
            input,
        )
    }

    pub fn etcd(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports[1])
    }

    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    pub fn start_api_server(&mut self) {
        let flags = [
            format!("--secure-port {} --etcd-servers {}", self.ports[0], self.etcd()).as_str(),
            &format!("--bind-address {0} --advertise-address {0}", self.address),
            if self.address == LOOPBACK {
                "--endpoint-reconciler-type none"
            } else {
                "--kubelet-preferred-address-types InternalIP"
            },
            "--cert-dir certs --service-cluster-ip-range 10.96.0.0/24",
            "--feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true",
            "--authorization-mode RBAC --token-auth-file tokens.csv --audit-policy-file audit.json --audit-log-path audit.log",
            "--service-account-issuer https://localhost --service-account-key-file accounts.key --service-account-signing-key-file accounts.key",
        ].join(" ");
        let mut server = self.tool("kube-apiserver", &flags, "");
        self.wait_for("the API server", || {
            assert!(
                !server.has_ended(),
                "the API server ended:\n{}\netcd:\n{}",
                server.stderr(),
                self.others[0].stderr()
            );
            self.tool("kubectl", "get --raw /readyz", "").finish().code == Some(0)
        });
        self.api_server = Some(server);
    }

    /// Unhurried, since each try starts kubectl.
    #[track_caller]
    pub fn wait_for(&self, what: &str, mut holds: impl FnMut() -> bool) {
        wait_until(what, || {
            holds() || {
                std::thread::sleep(std::time::Duration::from_millis(150));
                false
            }
        });
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.tool("kubectl", arguments, "").finish().succeeds().stdout
    }

    #[track_caller]
    pub fn apply(&self, manifests: &(impl Input + ?Sized)) {
        self.tool("kubectl", "apply -f -", &manifests.text()).finish().succeeds();
    }

    pub fn set_status(&self, what: &str, status: Value) {
        self.kubectl(&format!("patch {what} --subresource status --type merge -p {}", json!({"status": status})));
    }

    /// Applies it, and gives its status once that is about this generation and says that it is in sync.
    #[track_caller]
    pub fn converge(&self, manifest: &Manifest) -> Value {
        self.apply(manifest);
        let (kind, metadata) = (manifest.0["kind"].as_str().unwrap(), &manifest.0["metadata"]);
        let what = format!(
            "{kind}/{} --namespace {}",
            metadata["name"].as_str().unwrap(),
            metadata["namespace"].as_str().unwrap_or("default")
        );
        wait_or_tell(|| {
            let object = self.get(&what);
            let is_current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
            let conditions = &object["status"]["conditions"];
            (is_current && conditions[1]["type"] == "ACK.ResourceSynced" && conditions[1]["status"] == "True")
                .then_some(())
                .ok_or_else(|| {
                    std::thread::sleep(std::time::Duration::from_millis(150));
                    format!("{what}: {}", conditions[0])
                })
        });
        self.get(&what)["status"].take()
    }

    /// `Null` if it is not there.
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} --ignore-not-found -o json"))).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_until_ready(&self, what: &str) {
        self.kubectl(&format!("wait --for=condition=Ready --timeout=120s {what}"));
    }

    /// Waits until the Ready condition's message has these words.
    #[track_caller]
    pub fn wait_for_message(&self, what: &str, words: &str) -> String {
        let mut message = String::new();
        wait_or_tell(|| {
            message = self.get(what)["status"]["conditions"][0]["message"].as_str().unwrap_or_default().to_owned();
            message.contains(words).then_some(()).ok_or_else(|| {
                std::thread::sleep(std::time::Duration::from_millis(150));
                format!("{words:?} in {message:?}")
            })
        });
        message
    }

    pub fn operator(&self, flags: &str) -> Daemon {
        let mut command = self
            .aws
            .command(&format!("operator --poll-interval 100ms --idle-interval 100ms --lease-duration 4s {flags}"));
        Daemon::start_until(command.env("KUBECONFIG", "operator"), "listening")
    }

    /// The operator's writes, from the audit log, apart from the Lease.
    pub fn writes(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.aws.directory.path().join("audit.log")).unwrap();
        let entries = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|entry| entry["objectRef"]["resource"] != "leases");
        entries
            .map(|entry| format!("{} {} {}", entry["verb"], entry["requestURI"], entry["responseStatus"]["code"]))
            .collect()
    }

    /// Nothing is written to Kubernetes or to AWS over so many polls.
    #[track_caller]
    pub fn assert_quiet(&self, polls: usize) {
        self.aws.wait_for_polls();
        let (before, polled) = ((self.writes(), self.aws.writes()), self.aws.calls("ListClustersV2").len());
        self.wait_for("the polls", || self.aws.calls("ListClustersV2").len() >= polled + polls);
        assert_eq!((&self.writes()[before.0.len()..], self.aws.writes()), (&[][..], before.1));
    }
}
