//! Explains why a pod does not serve, by quoting the broker or Kubernetes.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;

use super::labels::REVISION_LABEL;
use super::observation::{condition, label};
use super::planner::Planner;
use super::revision::texts_of;
use super::template::OWN_CONTAINERS;

const LONGEST_START: SignedDuration = SignedDuration::from_mins(10);
/// The kubelet truncates a log at about this many bytes, and may cut a secret in two.
const KEPT_OF_A_LOG: usize = 2000;
const LONGEST_QUOTE: usize = 700;
const LONGEST_LINE: usize = 300;
const SHORTEST_WORD: usize = 4;
const STARTING: [&str; 3] = ["ContainerCreating", "PodInitializing", "CrashLoopBackOff"];

pub struct Symptom {
    pub text: String,
    /// If false, the symptom may well pass by itself.
    pub is_failure: bool,
}

/// How much trouble a pod may have before it counts as failed.
#[derive(Clone, Copy)]
pub struct Tolerance {
    restarts: i32,
    /// A pod may stay unscheduled for this long, since an autoscaler may be adding a node.
    without_a_place: SignedDuration,
}

impl Tolerance {
    pub const OF_A_TRIAL: Self = Self { restarts: 0, without_a_place: SignedDuration::from_secs(20) };
    pub const OF_A_MEMBER: Self = Self { restarts: 2, without_a_place: SignedDuration::from_mins(5) };
}

impl Planner<'_> {
    fn age(&self, time: Option<&Time>) -> SignedDuration {
        let time = time.and_then(|time| Timestamp::from_second(time.0.as_second()).ok());
        time.map_or(SignedDuration::ZERO, |time| self.context.now.duration_since(time))
    }

    /// Returns the reason that a StatefulSet could not create its missing pod.
    pub fn rejection_of_pods(&self, set: &StatefulSet) -> Option<Symptom> {
        let text = self.seen.rejections.get(set.metadata.uid.as_ref()?)?;
        Some(Symptom { text: format!("a pod cannot be made: {text}"), is_failure: true })
    }

    /// Returns whether no pod serves and the current template cannot bring one back. A lost node does not count.
    pub fn is_beyond_repair(&self) -> bool {
        let Some(set) = self.seen.stateful_set.as_ref().filter(|_| self.seen.is_down()) else { return false };
        let fails = |pod: &Pod| {
            let Some(status) = &pod.status else { return false };
            let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
            let has_failed = |container| {
                self.of_container(pod, container, Tolerance::OF_A_MEMBER).is_some_and(|symptom| symptom.is_failure)
            };
            pod.metadata.deletion_timestamp.is_none() && containers.any(has_failed)
        };
        self.seen.pods.iter().any(fails) || self.rejection_of_pods(&set.object).is_some()
    }

    /// Explains why a pod is not ready, if there is any sign of the cause.
    pub fn symptom(&self, pod: &Pod, tolerance: Tolerance) -> Option<Symptom> {
        let name = pod.metadata.name.as_deref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
        if let Some(unplaced) = condition(pod, "PodScheduled").filter(|condition| condition.status == "False") {
            let text = format!("{name} cannot be scheduled: {}", unplaced.message.as_deref().unwrap_or_default());
            let is_failure = self.age(unplaced.last_transition_time.as_ref()) > tolerance.without_a_place;
            return Some(Symptom { text, is_failure });
        }
        let status = pod.status.as_ref()?;
        let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        // Look at the `check` container last, because it fails whenever the broker does.
        let mut containers: Vec<_> = containers.collect();
        containers.sort_by_key(|container| container.name == "check");
        let of_container = containers.into_iter().find_map(|container| self.of_container(pod, container, tolerance));
        let since = condition(pod, "ContainersReady").and_then(|ready| ready.last_transition_time.as_ref());
        let is_overdue = self.age(since.or(pod.metadata.creation_timestamp.as_ref())) > LONGEST_START;
        match of_container {
            Some(Symptom { text, is_failure }) => {
                Some(Symptom { text: format!("in {name}, {text}"), is_failure: is_failure || is_overdue })
            }
            None => is_overdue.then(|| Symptom {
                text: format!(
                    "{name} has not been ready for {} minutes; its events may say why",
                    LONGEST_START.as_mins()
                ),
                is_failure: true,
            }),
        }
    }

    fn of_container(&self, pod: &Pod, container: &ContainerStatus, tolerance: Tolerance) -> Option<Symptom> {
        let (name, state) = (&container.name, container.state.as_ref()?);
        if let Some(waiting) = &state.waiting
            && let Some(reason) = waiting.reason.as_deref().filter(|reason| !STARTING.contains(reason))
        {
            let message = waiting.message.as_deref().unwrap_or_default();
            return Some(Symptom {
                text: format!("`{name}` cannot start: {reason}: {message:.LONGEST_QUOTE$}"),
                is_failure: true,
            });
        }
        let end = state.terminated.as_ref().or_else(|| container.last_state.as_ref()?.terminated.as_ref())?;
        let has_done_its_work = container.ready && state.terminated.is_some();
        if has_done_its_work || self.age(end.finished_at.as_ref()) > LONGEST_START {
            return None;
        }
        // Never quote a sidecar's log, because we do not know which secrets to hide in it.
        let log = end.message.as_deref().filter(|_| OWN_CONTAINERS.contains(&name.as_str()));
        let words = self.quote(pod, log.or(end.reason.as_deref()).unwrap_or_default());
        let text = format!("`{name}` exited with {}: {words}", end.exit_code);
        Some(Symptom { text, is_failure: container.restart_count >= tolerance.restarts })
    }

    /// Returns the end of a log on one line, with every secret of the pod hidden.
    fn quote(&self, pod: &Pod, log: &str) -> String {
        let Some(secrets) = label(&pod.metadata, REVISION_LABEL).and_then(|revision| self.secrets_of(revision)) else {
            return "see its log".to_owned();
        };
        let whole_lines = if log.len() < KEPT_OF_A_LOG { log } else { log.split_once('\n').unwrap_or_default().1 };
        let hidden = secrets.iter().fold(whole_lines.to_owned(), |text, secret| text.replace(secret, "(hidden)"));
        // Cut each line short, because Erlang gives the reason first and then a stack trace of any length.
        let lines = hidden.lines().map(|line| format!("{:.LONGEST_LINE$}", line.trim()));
        let line = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
        line[line.ceil_char_boundary(line.len().saturating_sub(LONGEST_QUOTE))..].to_owned()
    }

    /// Returns the texts to hide in a log, longest first: each line of each secret, both plain and JSON-escaped.
    fn secrets_of(&self, revision: &str) -> Option<Vec<String>> {
        let launch = self.launch_of(revision)?;
        let reloaded = || {
            self.credentials.get(revision).into_iter().flat_map(|stored| stored.secrets.iter().chain(&stored.earlier))
        };
        let named = || launch["revision"]["secrets"].as_object().into_iter().flatten().chain(reloaded());
        let generated = launch["generated"].as_object().into_iter().flat_map(|values| values.values());
        let mounted = self.broker.mounted_secrets().into_iter().filter_map(|name| self.seen.named_secrets.get(&name));
        let mounted = mounted.flat_map(|secret| secret.data.iter().flatten());
        let values: Vec<String> = named()
            .flat_map(|(_, secret)| texts_of(secret))
            .chain(generated.filter_map(Value::as_str).map(str::to_owned))
            .chain(mounted.map(|(_, bytes)| String::from_utf8_lossy(&bytes.0).into_owned()))
            .collect();
        let lines = values.iter().flat_map(|value| value.lines()).map(str::trim).filter(|line| !line.is_empty());
        // An engine may quote a single word of a secret setting, and that word may be the password.
        let config = named().filter(|(field, _)| field.starts_with("spec.extraConfigFrom"));
        let config: Vec<String> = config.flat_map(|(_, secret)| texts_of(secret)).collect();
        let words = config.iter().flat_map(|text| text.split(|c: char| c.is_whitespace() || "\"=,{}[]".contains(c)));
        let lines = lines.chain(words.filter(|word| word.len() >= SHORTEST_WORD));
        let as_json = |line: &str| Value::from(line).to_string().trim_matches('"').to_owned();
        let mut secrets: Vec<String> = lines.flat_map(|line| [line.to_owned(), as_json(line)]).collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Some(secrets)
    }
}
