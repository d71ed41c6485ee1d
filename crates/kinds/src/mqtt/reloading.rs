//! The steps of a reload that EC2 and Kubernetes share.
//!
//!     Outdated ─► Stored ─► Reported ─► Recorded
//!                              └─► Failed
//!
//! The controller stores an update, and the agent reports its id on the console or in its log once the running broker
//! enforces it. Only then is the update recorded, and the broker in sync.

use std::fmt;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::plan::{Cause, Effect, Impact, Key, Plan, Refusal, Step};
use brokerkeeper_core::resource::Header;
use brokerkeeper_core::text::{digest, some_of};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::broker::{Broker, USERS};
use super::credentials::{Credentials, Proof, is_source};
use super::edits::Edits;

const REPORT_PREFIX: &str = "brokerkeeper-credentials: ";
const LONGEST_RELOAD: SignedDuration = SignedDuration::from_mins(5);
const OPENS: Effect = Effect::new("removes-acl", "with no rule left, every client may use every topic");
const DISCONNECTS: Effect = Effect::new(
    "disconnects-some",
    "access that it takes away ends at once, even for connected clients; nobody else is disconnected",
);

/// Names one update. It is also a version's id in Secrets Manager, which needs 32 characters. This is a stored format.
#[derive(Clone, Debug, PartialEq)]
pub struct UpdateId {
    time: i64,
    /// A hash of what the manifest declared, so that a stored update can be compared without being read.
    content: String,
    /// The update is the revision's first, so the check at boot proves it.
    pub is_initial: bool,
}

impl UpdateId {
    pub fn parse(text: &str) -> Option<Self> {
        let [time, content, order] = text.split('-').collect::<Vec<_>>().try_into().ok()?;
        Some(Self { time: time.parse().ok()?, content: content.to_owned(), is_initial: order == "initial" })
    }

    pub fn age(&self, now: Timestamp) -> SignedDuration {
        SignedDuration::from_secs(now.as_second().saturating_sub(self.time))
    }
}

impl fmt::Display for UpdateId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012}-{}-{}", self.time, self.content, if self.is_initial { "initial" } else { "later" })
    }
}

/// What an agent says of an update.
#[derive(Clone, Debug, Deserialize)]
pub struct Report {
    id: String,
    pub failed: Vec<String>,
    reason: String,
    pub dates: String,
}

impl Report {
    /// Returns the last report in a console's output or a log, if it is of this update.
    pub fn of(id: &UpdateId, output: &str) -> Option<Self> {
        let lines = output.lines().rev().filter_map(|line| line.trim().strip_prefix(REPORT_PREFIX));
        lines.filter_map(|line| serde_json::from_str::<Self>(line).ok()).next().filter(|last| last.id == id.to_string())
    }
}

/// Returns why `place` does not enforce the update, if it has failed or its report is overdue.
pub fn failure(id: &UpdateId, report: Option<&Report>, place: &str, now: Timestamp) -> Option<Refusal> {
    let retry = format!("To try the same again, give the annotation {} a new value.", Annotation::RETRY.key);
    let Some(report) = report else {
        let reason =
            format!("{place} has not reported on its new credentials for {} minutes.", LONGEST_RELOAD.as_mins());
        let help = format!("Check that its agent runs, and can read them. {retry}");
        return (id.age(now) > LONGEST_RELOAD).then(|| Refusal::new(Cause::RevisionFailed, "spec", reason, help));
    };
    let (field, why) = (report.failed.first()?, report.reason.trim_end_matches('.'));
    let reason = format!(
        "{place} did not take {}: {why:.700}. There it keeps what it had; any other change is in force.",
        some_of(&report.failed)
    );
    Some(Refusal::new(Cause::RevisionFailed, field, reason, format!("Correct it. {retry}")))
}

/// The credentials that the manifest declares.
#[derive(Default)]
pub struct Wanted {
    pub credentials: Credentials,
    pub content: String,
    /// Unlike `content`, this omits generated passwords, which appear between a plan and its steps.
    pub key: Key,
}

impl Wanted {
    pub fn new(credentials: Credentials, broker: &Broker, header: &Header) -> Self {
        // The uid salts the hash, which on Kubernetes is of the values themselves.
        let hash =
            |credentials: &Credentials| digest(json!([header.uid, header.retry, credentials.content()]).to_string());
        let mut declared = credentials.clone();
        declared.secrets.extend(broker.generated_users().map(|user| (format!("{USERS}{user}"), json!("generated"))));
        Self { content: hash(&credentials), key: Key::of(hash(&declared)), credentials }
    }

    pub fn is_stored_as(&self, id: Option<&UpdateId>) -> bool {
        id.is_some_and(|id| id.content == self.content)
    }

    /// Returns the id of the update after `last`. Ids rise, so that an agent can tell a stale read.
    pub fn id_after(&self, last: Option<&UpdateId>, is_initial: bool, now: Timestamp) -> UpdateId {
        let time = last.map_or(0, |last| last.time.saturating_add(1)).max(now.as_second());
        UpdateId { time, content: self.content.clone(), is_initial }
    }

    /// Returns whether a revision can take only a part of these credentials, and has that part already.
    pub fn has_nothing_for(&self, stored: &Credentials) -> bool {
        let is_unchanged =
            |update: Credentials| update.secrets == stored.secrets && update.acl.rules == stored.acl.rules;
        let is_partial =
            !self.credentials.admits_the_same_as(stored) || self.credentials.secrets.values().any(Value::is_null);
        is_partial && is_unchanged(self.credentials.update_of(stored, &Proof::None))
    }

    /// Warns of the sources and files that the manifest has dropped, and that a serving revision has to keep for now.
    pub fn warn_of_kept(&self, stored: &Credentials, broker: &Broker, plan: &mut Plan) {
        let has_lists = broker.client_certificates().any(|clients| clients.revocation_list.is_some());
        let is_dropped =
            |field: &String| !self.credentials.secrets.contains_key(field) && (is_source(field) || has_lists);
        // This runs at each poll, and an update copies every login.
        if !stored.secrets.keys().any(is_dropped) {
            return;
        }
        let update = self.credentials.update_of(stored, &Proof::None);
        let kept = Vec::from_iter(update.secrets.into_keys().filter(is_dropped));
        if kept.is_empty() {
            return;
        }
        let warning = format!(
            "WARNING: The running broker uses {} until this whole edit is applied. To take access away sooner, edit that under its old name.",
            some_of(&kept)
        );
        if !plan.notices.contains(&warning) {
            plan.notices.push(warning);
        }
    }

    /// Makes a failure a warning if it is of a revision that admits other clients, since the rollout may well end it.
    pub fn unless_expected(&self, stored: Option<&Credentials>, failure: Refusal, plan: &mut Plan) -> Option<Refusal> {
        if stored.is_none_or(|stored| self.credentials.admits_the_same_as(stored)) {
            return Some(failure);
        }
        plan.notices.push(format!("WARNING: {}", failure.reason));
        None
    }

    /// Returns the update for a revision that serves, and its step, which lacks only the call.
    pub fn reload(&self, stored: &Credentials, proof: &Proof, broker: &Broker, step: Step) -> (Credentials, Step) {
        let update = self.credentials.update_of(stored, proof);
        let (before, after) = (stored.inputs_beside(&update, "before"), update.inputs_beside(stored, &self.content));
        let (edits, mut step) = (Edits::between(&before, &after, broker), step.aiming_at(Key::of(&self.content)));
        step.spread.values = edits.values();
        let Some(in_words) = edits.in_words() else {
            return (update, Step { impact: Impact::Tag, ..step }.bookkeeping());
        };
        step.because.push(format!("The running broker takes this without a restart: {in_words}."));
        if !self.credentials.admits_the_same_as(stored) {
            step.because
                .push("New users and wider rules come with the rollout, which changes who can log in.".to_owned());
        }
        step = step.showing(edits.for_people());
        if update.takes_away_from(stored, broker) {
            step = Step { impact: Impact::Disconnect, ..step.with(DISCONNECTS).revoking() };
        }
        if update.acl.rules.is_empty() && !stored.acl.rules.is_empty() {
            step = step.with(OPENS).needing_consent();
        }
        (update, step)
    }
}
