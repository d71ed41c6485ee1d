//! A simulated AWS on a loopback port, and the binary pointed at it.

mod application;
mod certificates;
mod connector;
mod daemon;
mod ec2;
mod fleet;
mod kafka;
mod manifest;
mod ports;
mod process;
mod tape;
mod webhook;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

pub use application::*;
use base64::prelude::{BASE64_STANDARD, Engine};
pub use brokerkeeper_sim::{Control, Effect, Fault, LoggedCall, Simulator, Timing};
pub use certificates::*;
pub use connector::*;
pub use daemon::*;
pub use ec2::*;
pub use fleet::*;
pub use kafka::*;
pub use manifest::*;
pub use ports::spare_port;
pub use process::*;
pub use serde_json::{Value, json};
pub use tape::Tape;
pub use webhook::*;

/// Tells the calls of brokerkeeper from those of a test or another tool.
pub const CONTROLLER_KEY: &str = "controller";
pub const HOUR: u64 = 3600;
/// Of a Wednesday.
pub const NOON: &str = "2030-01-02T12:00:00Z";

pub struct Aws {
    pub simulator: Simulator,
    pub url: String,
    pub directory: tempfile::TempDir,
    runtime: tokio::runtime::Runtime,
}

impl Aws {
    pub fn new() -> Self {
        Self::with_timing(|_| ())
    }

    pub fn with_timing(adjust: impl FnOnce(&mut Timing)) -> Self {
        let mut timing = Timing::default();
        timing.operation = Duration::from_millis(40);
        adjust(&mut timing);
        let simulator = Simulator::new(timing);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(simulator.clone().serve(listener));
        let aws = Self { simulator, url, directory: tempfile::tempdir().unwrap(), runtime };
        aws.write("brokers.pem", aws.simulator.certificates().authority);
        aws
    }

    /// With these manifests in sync, and an empty request log.
    pub fn having(manifests: &(impl Input + ?Sized)) -> Self {
        let aws = Self::new();
        aws.sync(manifests).succeeds();
        aws.control(Control::ClearLog);
        aws
    }

    /// Any program, with no setting of the machine's and no way to any other AWS.
    pub fn program(&self, path: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = isolated(path, self.directory.path());
        command.envs([("AWS_ENDPOINT_URL", self.url.as_str()), ("AWS_REGION", "us-east-1")]);
        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(binary());
        command
            .args(arguments.split_whitespace())
            .env("BROKERKEEPER_POLL_INTERVAL", "20ms")
            .env("SSL_CERT_FILE", self.directory.path().join("brokers.pem"))
            .env("AWS_ACCESS_KEY_ID", CONTROLLER_KEY);
        command
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn start(&self, arguments: &str, manifests: &(impl Input + ?Sized)) -> Running {
        Running::start(self.command(arguments).args(["-f", "-"]), &manifests.text())
    }

    pub fn run(&self, arguments: &str, manifests: &(impl Input + ?Sized)) -> Finished {
        self.start(arguments, manifests).finish()
    }

    pub fn run_alone(&self, arguments: &str) -> Finished {
        run(&mut self.command(arguments))
    }

    pub fn sync(&self, manifests: &(impl Input + ?Sized)) -> Finished {
        self.run("sync", manifests)
    }

    #[track_caller]
    pub fn sync_until_approval(&self, flags: &str, manifests: &(impl Input + ?Sized)) -> Finished {
        self.run(&format!("sync --exit-when-held {flags}"), manifests).exits(3).says("approved-plan")
    }

    /// The reports of `plan`, in the manifests' order.
    pub fn plan(&self, manifests: &(impl Input + ?Sized)) -> Vec<Value> {
        self.run("plan -o json", manifests).reports()
    }

    /// That the first manifest asks for, by `plan` or by `delete` without `--yes`.
    pub fn token(&self, command: &str, manifests: &(impl Input + ?Sized)) -> String {
        token_in(&self.run(&format!("{command} -o json"), manifests).reports()[0])
    }

    pub fn approved(&self, command: &str, manifest: &Manifest) -> Manifest {
        manifest.clone().annotated(APPROVED, &self.token(command, manifest))
    }

    /// A further sync succeeds and writes nothing.
    #[track_caller]
    pub fn assert_converged(&self, manifests: &(impl Input + ?Sized)) {
        let before = self.all_writes();
        self.sync(manifests).succeeds();
        assert_eq!(self.all_writes(), before);
    }

    /// The sync is refused in words that include `naming`, and writes nothing.
    #[track_caller]
    pub fn assert_refused(&self, manifests: &(impl Input + ?Sized), naming: &str) {
        let before = self.all_writes();
        self.sync(manifests).exits(1).says("refused").says(naming);
        assert_eq!(self.all_writes(), before);
    }

    pub fn control(&self, control: Control) {
        self.simulator.control(control).unwrap();
    }

    pub fn inject(&self, fault: Fault) {
        self.control(Control::Inject(fault));
    }

    pub fn set_clock(&self, to: &str) {
        self.control(Control::SetClock { to: to.parse().unwrap() });
    }

    /// Writes take effect, and their replies come only when the result is dropped, with the time as it is then.
    pub fn dam_writes(&mut self) -> impl Sized + use<> {
        let ((dam, broken), simulator) = (tokio::sync::watch::channel(()), self.simulator.clone());
        self.serve_with(move |head, body| {
            let (mut broken, simulator) = (broken.clone(), simulator.clone());
            async move {
                let target = head.headers.get("x-amz-target").map_or("", |target| target.to_str().unwrap());
                let is_read = [".Describe", ".Get"].iter().any(|verb| target.contains(verb));
                let is_write = head.method != "GET" && !is_read && !head.uri.path().ends_with("/GetMetricData");
                let mut reply = simulator.respond(axum::http::Request::from_parts(head, body.into())).await.unwrap();
                if is_write {
                    let _ = broken.changed().await;
                    let now = simulator.now().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
                    reply.headers_mut().insert("date", now.parse().unwrap());
                }
                reply
            }
        });
        dam
    }

    /// From now on, programs reach this in place of the simulator.
    fn serve_with<F: Future<Output = axum::http::Response<Vec<u8>>> + Send + 'static>(
        &mut self,
        answer: impl FnOnce(axum::http::request::Parts, axum::body::Bytes) -> F + Clone + Send + Sync + 'static,
    ) {
        let listener = self.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        self.url = format!("http://{}", listener.local_addr().unwrap());
        let answer = async move |head, body| answer(head, body).await.map(axum::body::Body::from);
        self.runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    }

    pub fn plan_at_noon(&self, flags: &str, manifests: &(impl Input + ?Sized)) -> String {
        self.set_clock(NOON);
        self.run(&format!("plan {flags}"), manifests).succeeds().stdout
    }

    pub fn load_partitions(&self, replicas_per_broker: u64) {
        self.control(Control::LoadPartitions { cluster: "orders".into(), replicas_per_broker });
    }

    pub fn advance(&self, seconds: u64) {
        self.control(Control::AdvanceClock { seconds });
    }

    /// From now on, an operation ends only when the test moves the clock by an hour.
    pub fn slow_down(&self) {
        self.control(Control::SetOperationTime { millis: HOUR * 1000 });
    }

    /// Ends the slow operations, and makes later ones quick.
    pub fn speed_up(&self) {
        self.control(Control::SetOperationTime { millis: 40 });
        self.advance(HOUR);
    }

    pub fn calls(&self, action: &str) -> Vec<LoggedCall> {
        self.simulator.calls().into_iter().filter(|call| call.action == action).collect()
    }

    /// Each write's action, followed by its status unless that is 200.
    pub fn all_writes(&self) -> Vec<String> {
        self.simulator.calls().iter().filter(|call| call.write).map(label).collect()
    }

    /// Without those to the ownership records.
    pub fn writes(&self) -> Vec<String> {
        self.simulator.calls().iter().filter(|call| call.write && call.service != "ssm").map(label).collect()
    }

    /// The IAM actions that brokerkeeper has used since the log was last cleared.
    pub fn actions(&self) -> std::collections::BTreeSet<String> {
        let ours = self
            .simulator
            .calls()
            .into_iter()
            .filter(|call| call.access_key == CONTROLLER_KEY && needs_permission(call));
        ours.map(|call| iam_action(&call)).collect()
    }

    pub fn wait_for_call(&self, action: &str) {
        wait_until(action, || !self.calls(action).is_empty());
    }

    /// Waits until the controller has listed the clusters a few more times.
    pub fn wait_for_polls(&self) {
        let before = self.calls("ListClustersV2").len();
        wait_until("three polls", || self.calls("ListClustersV2").len() >= before + 3);
    }

    /// A call of somebody else's. `{}` in the path stands for the ARN.
    pub fn call(&self, method: &str, path: &str, arn: &Value, body: Value) -> (u16, Value) {
        let arn = arn.as_str().unwrap_or_default().replace('/', "%2F");
        let request = axum::http::Request::builder()
            .method(method)
            .uri(path.replace("{}", &arn))
            .body(body.to_string().into_bytes())
            .unwrap();
        let response = self.runtime.block_on(self.simulator.respond(request)).unwrap();
        (response.status().as_u16(), serde_json::from_slice(response.body()).unwrap())
    }

    /// Somebody else's update of `orders`, with its current version.
    pub fn update(&self, method: &str, route: &str, mut body: Value) -> (u16, Value) {
        let cluster = self.cluster("orders");
        body["currentVersion"] = cluster["currentVersion"].clone();
        self.call(method, &format!("/v1/clusters/{{}}/{route}"), &cluster["clusterArn"], body)
    }

    /// As `ListClustersV2` has it; `Null` if there is none.
    pub fn cluster(&self, name: &str) -> Value {
        let (_, page) =
            self.call("GET", &format!("/api/v2/clusters?clusterNameFilter={name}"), &Value::Null, Value::Null);
        page["clusterInfoList"]
            .as_array()
            .unwrap()
            .iter()
            .find(|cluster| cluster["clusterName"] == name)
            .cloned()
            .unwrap_or_default()
    }

    /// Somebody else's delete, which has ended.
    pub fn delete_by_hand(&self, cluster: &str) {
        assert_eq!(self.call("DELETE", "/v1/clusters/{}", &self.cluster(cluster)["clusterArn"], Value::Null).0, 200);
        wait_until("the delete", || self.cluster(cluster).is_null());
    }

    /// A configuration of somebody else's, or of the first release. Gives its ARN.
    pub fn unsigned_configuration(&self, name: &str, properties: &str) -> Value {
        let body = json!({"name": name, "serverProperties": BASE64_STANDARD.encode(properties)});
        let arn = self.call("POST", "/v1/configurations", &Value::Null, body).1["arn"].take();
        self.control(Control::ClearLog);
        arn
    }

    /// Removes our tags, as if another tool had made the resource.
    pub fn disown(&self, arn: &Value) {
        let keys = ["owner", "resource", "tag-keys"].map(|key| format!("tagKeys=brokerkeeper.dev%2F{key}")).join("&");
        assert_eq!(self.call("DELETE", &format!("/v1/tags/{{}}?{keys}"), arn, Value::Null).0, 200);
        self.control(Control::ClearLog);
    }
}

pub fn iam_action(call: &LoggedCall) -> String {
    format!("{}:{}", call.service, call.action.replace("HeadObject", "GetObject"))
}

pub fn needs_permission(call: &LoggedCall) -> bool {
    call.action != "GetCallerIdentity"
}

pub fn label(call: &LoggedCall) -> String {
    if call.status == 200 { call.action.clone() } else { format!("{} {}", call.action, call.status) }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_or_tell(|| if holds() { Ok(()) } else { Err(what.to_owned()) });
}

/// The error says what is still wrong. The limit, `WAIT_LIMIT` seconds, only keeps a broken test from hanging.
#[track_caller]
pub fn wait_or_tell(mut check: impl FnMut() -> Result<(), String>) {
    let (start, limit) = (Instant::now(), setting("WAIT_LIMIT").unwrap_or(240));
    while let Err(what) = check() {
        assert!(start.elapsed().as_secs() < limit, "gave up waiting for {what}");
        // Longer as it goes on, so that asking does not take the cores from what is waited for.
        std::thread::sleep((start.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[track_caller]
pub fn token_in(report: &Value) -> String {
    let text = report["steps"].to_string();
    let (_, rest) = text.split_once("approved-plan=").unwrap_or_else(|| panic!("it asks for no approval: {report}"));
    rest.split('"').next().unwrap().to_owned()
}

/// The calls of a report's steps.
pub fn steps(report: &Value) -> Vec<&str> {
    report["steps"].as_array().unwrap().iter().map(|step| step["call"].as_str().unwrap()).collect()
}

/// The codes of each step's effects.
pub fn effects(report: &Value) -> Vec<Vec<&str>> {
    fn codes(step: &Value) -> Vec<&str> {
        step["effects"].as_array().unwrap().iter().map(|effect| effect["code"].as_str().unwrap()).collect()
    }
    report["steps"].as_array().unwrap().iter().map(codes).collect()
}

impl Drop for Aws {
    fn drop(&mut self) {
        self.simulator.halt_instances();
        // Every test also checks the IAM policies.
        let lacking = crate::iam::lacking(self, &crate::iam::JOBS);
        assert!(lacking.is_empty() || std::thread::panicking(), "manifests/iam/ lacks {lacking:?}");
    }
}
