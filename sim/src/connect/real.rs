//! Real Kafka Connect workers for one connector, in distributed mode. A thread keeps them as MSK Connect would.
//!
//! 1. A new plugin, capacity or worker configuration stops all workers, which commit their offsets, and starts new ones.
//! 2. A configuration, a pause and a restart go through the workers' REST API.
//! 3. Settings are healthy once the connector and its tasks have been up for a few seconds.
//! 4. A worker that has been killed is started again.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::connector::Settings;
use crate::kafka::Process;

const ROUND: Duration = Duration::from_millis(200);
const HEALTHY_FOR: Duration = Duration::from_secs(3);
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// More JVMs would show nothing new.
const MOST_WORKERS: u64 = 2;
const COMMANDS: &str = r#"
[ ! -e plugin.zip ] || (cd plugins/plugin && jar xf ../../plugin.zip) || exit
exec "$@" org.apache.kafka.connect.cli.ConnectDistributed properties
"#;
/// These are MSK Connect's defaults, on a small scale and with shorter waits.
const DEFAULTS: [(&str, &str); 9] = [
    ("key.converter", "org.apache.kafka.connect.storage.StringConverter"),
    ("value.converter", "org.apache.kafka.connect.storage.StringConverter"),
    ("config.storage.replication.factor", "-1"),
    ("status.storage.replication.factor", "-1"),
    ("offset.storage.replication.factor", "-1"),
    ("status.storage.partitions", "1"),
    ("offset.storage.partitions", "1"),
    ("scheduled.rebalance.max.delay.ms", "0"),
    ("plugin.path", "plugins"),
];

#[derive(Clone)]
pub struct Wanted {
    pub settings: Settings,
    pub plugin: Arc<[u8]>,
    pub is_jar: bool,
    pub properties: BTreeMap<String, String>,
}

#[derive(Default)]
struct Shared {
    wanted: Option<Wanted>,
    /// What the workers last ran, and whether that was healthy.
    reached: Option<(Option<Settings>, Result<(), String>)>,
    /// The numbers of running and of failed tasks.
    tasks: (u32, u32),
    is_kill_asked: bool,
    has_ended: bool,
}

type Board = crate::board::Board<Shared>;

/// The workers end when this is dropped.
pub struct Workers {
    board: Board,
    thread: Option<JoinHandle<()>>,
}

impl Workers {
    /// `names` are those of the group, and of the topics for configs, status and offsets.
    pub fn start(
        jars: &Path,
        name: &str,
        login: &[(&str, String)],
        names: [String; 4],
        url: &str,
        region: &str,
    ) -> Self {
        let mut properties = HashMap::from(DEFAULTS.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let own = ["group.id", "config.storage.topic", "status.storage.topic", "offset.storage.topic"];
        properties.extend(own.map(str::to_owned).into_iter().zip(names));
        for client in ["", "admin.", "consumer.", "producer."] {
            properties.extend(login.iter().map(|(name, value)| (format!("{client}{name}"), value.clone())));
        }
        // A config provider must reach the simulator, and nothing else.
        let environment = [
            ("AWS_ENDPOINT_URL", url),
            ("AWS_REGION", region),
            ("AWS_ACCESS_KEY_ID", "connector"),
            ("AWS_SECRET_ACCESS_KEY", "simulated"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        let keeper = Keeper {
            jars: jars.to_owned(),
            path: format!("/connectors/{name}"),
            properties,
            environment: environment.map(|(name, value)| (name, value.to_owned())).into(),
            board: Board::default(),
            processes: Vec::new(),
            started_with: Value::Null,
            sent: None,
            up_since: None,
        };
        Self { board: keeper.board.clone(), thread: Some(std::thread::spawn(|| keeper.run())) }
    }

    pub fn want(&self, wanted: Option<Wanted>) {
        self.board.get().wanted = wanted;
    }

    /// `None` while the workers are on their way to these settings.
    pub fn outcome(&self, settings: Option<&Settings>) -> Option<Result<(), String>> {
        let shared = self.board.get();
        shared.reached.clone().filter(|(reached, _)| reached.as_ref() == settings).map(|(_, outcome)| outcome)
    }

    pub fn tasks(&self) -> (u32, u32) {
        self.board.get().tasks
    }

    pub fn kill(&self) {
        self.board.get().is_kill_asked = true;
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.board.get().has_ended = true;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Keeper {
    jars: PathBuf,
    path: String,
    properties: HashMap<String, String>,
    environment: Vec<(&'static str, String)>,
    board: Board,
    /// Each comes with the port of its REST API, and its files.
    processes: Vec<(Process, u16, tempfile::TempDir)>,
    /// The processes run this worker setting.
    started_with: Value,
    /// The REST API has taken these settings.
    sent: Option<Settings>,
    up_since: Option<Instant>,
}

impl Keeper {
    fn run(mut self) {
        while !self.board.get().has_ended {
            if std::mem::take(&mut self.board.get().is_kill_asked) {
                (self.processes, self.board.get().tasks) = Default::default();
            }
            let wanted = self.board.get().wanted.clone();
            let outcome =
                self.round(wanted.as_ref()).transpose().map(|outcome| outcome.map_err(|error| error.to_string()));
            self.board.get().reached = outcome.map(|outcome| (wanted.map(|wanted| wanted.settings), outcome));
            std::thread::sleep(ROUND);
        }
    }

    /// Returns `None` while the workers are not yet as they are wanted, and an error if that is unhealthy.
    fn round(&mut self, wanted: Option<&Wanted>) -> io::Result<Option<()>> {
        let setting = wanted.map_or(Value::Null, |wanted| wanted.settings.worker_setting());
        if setting != self.started_with {
            self.processes.iter_mut().for_each(|(process, ..)| process.stop());
            self.processes.retain_mut(|(process, ..)| !process.has_ended());
            if !self.processes.is_empty() {
                return Ok(None);
            }
            (self.started_with, self.sent) = (setting, None);
        }
        let Some(wanted) = wanted else { return Ok(Some(())) };
        while (self.processes.len() as u64) < wanted.settings.workers()[0].min(MOST_WORKERS) {
            self.processes.push(self.start(wanted)?);
            self.up_since = None;
        }
        for (process, ..) in &mut self.processes {
            if process.has_ended() {
                return Err(io::Error::other(format!("A worker did not start: {}", process.last_words())));
            }
        }
        if !self
            .processes
            .iter()
            .all(|(_, port, _)| matches!(ask(*port, "GET", "/connectors", &Value::Null), Some((200, _))))
        {
            return Ok(None);
        }
        if self.sent.as_ref() != Some(&wanted.settings) {
            self.up_since = None;
            self.sent = self.send(&wanted.settings)?.map(|()| wanted.settings.clone()).or(self.sent.take());
            return Ok(None);
        }
        self.judge(if wanted.settings.is_paused { "PAUSED" } else { "RUNNING" })
    }

    fn start(&self, wanted: &Wanted) -> io::Result<(Process, u16, tempfile::TempDir)> {
        let (directory, port) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?.port());
        let file = |name: &str| directory.path().join(name);
        fs::create_dir_all(file("plugins/plugin"))?;
        fs::write(file(if wanted.is_jar { "plugins/plugin/plugin.jar" } else { "plugin.zip" }), &wanted.plugin)?;
        let mut properties = self.properties.clone();
        properties.extend(wanted.properties.clone());
        properties.insert("listeners".to_owned(), format!("http://127.0.0.1:{port}"));
        java_properties::write(fs::File::create(file("properties"))?, &properties).map_err(io::Error::other)?;
        Ok((Process::start(&self.jars, directory.path().to_owned(), COMMANDS, &self.environment)?, port, directory))
    }

    fn call(&self, method: &str, rest: &str, body: &Value) -> Option<(u16, Value)> {
        ask(self.processes.first()?.1, method, &format!("{}{rest}", self.path), body)
    }

    /// Returns `None` if the workers are rebalancing, and have to be asked again.
    fn send(&self, settings: &Settings) -> io::Result<Option<()>> {
        let is_new_config = self.sent.as_ref().is_none_or(|sent| sent.config != settings.config);
        let is_restarted = self.sent.as_ref().is_some_and(|sent| sent.restarts != settings.restarts);
        let calls = [
            is_new_config.then_some(("PUT", "/config", &settings.config)),
            Some(("PUT", if settings.is_paused { "/pause" } else { "/resume" }, &Value::Null)),
            is_restarted.then_some(("POST", "/restart?includeTasks=true", &Value::Null)),
        ];
        for (method, rest, body) in calls.into_iter().flatten() {
            match self.call(method, rest, body) {
                Some((200..300, _)) => {}
                Some((404 | 409, _)) | None => return Ok(None),
                Some((_, reply)) => return Err(io::Error::other(summary(&reply["message"]))),
            }
        }
        Ok(Some(()))
    }

    fn judge(&mut self, wanted: &str) -> io::Result<Option<()>> {
        let Some((200, status)) = self.call("GET", "/status", &Value::Null) else { return Ok(None) };
        let tasks = status["tasks"].as_array().cloned().unwrap_or_default();
        let count = |state: &str| tasks.iter().filter(|task| task["state"] == state).count() as u32;
        self.board.get().tasks = (count("RUNNING"), count("FAILED"));
        let mut all = tasks.iter().chain([&status["connector"]]);
        let is_settled = all.clone().all(|one| one["state"] == wanted || one["state"] == "FAILED");
        self.up_since = self.up_since.or(Some(Instant::now())).filter(|_| is_settled);
        if self.up_since.is_none_or(|since| since.elapsed() < HEALTHY_FOR) {
            return Ok(None);
        }
        match all.find(|one| one["state"] == "FAILED") {
            Some(failed) => Err(io::Error::other(summary(&failed["trace"]))),
            None => Ok((!tasks.is_empty() || wanted == "PAUSED").then_some(())),
        }
    }
}

/// Returns the lines of a Java message that are not its stack, on one line.
fn summary(message: &Value) -> String {
    let lines = message.as_str().unwrap_or_default().lines().filter(|line| !line.starts_with('\t'));
    format!("{:.600}", Vec::from_iter(lines).join(" "))
}

/// Calls a worker's REST API. With HTTP/1.0 the reply is whatever comes before the connection ends.
fn ask(port: u16, method: &str, path: &str, body: &Value) -> Option<(u16, Value)> {
    let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    let body = if body.is_null() { String::new() } else { body.to_string() };
    stream.set_read_timeout(Some(ANSWER_WITHIN)).ok()?;
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).ok()?;
    stream.read_to_string(&mut reply).ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, serde_json::from_str(body).unwrap_or_default()))
}
