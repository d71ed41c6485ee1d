//! Judges a new instance by its console output, and records a revision that has failed to boot.

use std::time::Duration;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership::RETRIED;
use brokerkeeper_core::plan::{Change, Impact, Refusal};
use brokerkeeper_core::text::is_tag_text;
use jiff::Timestamp;

use super::calls::Call;
use super::inventory::Instance;
use super::last_good::{APPROVED_FAILED, FAILED_TOO};
use super::observation::last_status;
use super::planner::Planner;
use super::{tag, teardown};
use crate::mqtt::reporting::revision_failed;

/// An instance has this long to install Docker, pull the image and pass its check, and again once it has the volume.
const BOOT_TIME: Duration = Duration::from_mins(15);
/// If no instance serves, a failed revision is retried after this long, since the cause may have passed.
const RETRY_WHEN_DOWN: Duration = Duration::from_hours(1);
const CONSOLE_LINES: usize = 25;

pub enum Verdict {
    Booting,
    /// The instance has passed its check without the data volume, and now waits for the volume.
    Ready,
    Healthy,
    Failed(String),
}

impl<'a> Planner<'a> {
    pub fn verdict(&self, instance: &Instance) -> Verdict {
        let console = self.seen.consoles.get(&instance.id).map_or("", String::as_str);
        let attachment = self.seen.attachment().filter(|attachment| attachment.instance == instance.id);
        let has_its_volume = !self.has_volume() || attachment.is_some_and(|attachment| attachment.state == "attached");
        let began = attachment.map_or(instance.launched, |attachment| attachment.since);
        match last_status(console) {
            Some(status) if status.starts_with("failed") => Verdict::Failed(format!("it {status}")),
            _ if !instance.is_live() || instance.state.starts_with("stop") => Verdict::Failed(format!(
                "it is {} and has not passed its check ({})",
                instance.state,
                instance.state_reason.as_deref().unwrap_or("no reason given")
            )),
            Some("healthy") if has_its_volume => Verdict::Healthy,
            Some("ready" | "healthy") if attachment.is_none() && self.has_volume() => Verdict::Ready,
            _ if is_past(began, BOOT_TIME, self.context.now) => {
                Verdict::Failed(format!("it has reported nothing for {} minutes", BOOT_TIME.as_secs() / 60))
            }
            _ => Verdict::Booting,
        }
    }

    /// Records the failure and settles the launch in one write, so that the next plan finds the instance unwanted.
    pub fn give_up(&mut self, instance: &Instance, reason: &str) -> Refusal {
        let prefix = match (self.fallback, self.failure_of_wanted()) {
            (None, _) => "",
            (Some(_), Some(_)) => FAILED_TOO,
            (Some(_), None) => APPROVED_FAILED,
        };
        // A tag cannot hold brackets, and without them a field would run into its key.
        let reason = format!("{prefix}{reason}").replace('[', ".");
        let reason: String = reason.replace(|c: char| !c.is_ascii() || !is_tag_text(c.encode_utf8(&mut [0; 4])), "");
        let failure = format!("{} {} {reason:.200}", self.attempt(), self.context.now.as_second());
        let tags = [(tag::FAILURE, failure.trim_end().to_owned()), (tag::LAUNCH, instance.launch().to_string())]
            .map(|(key, value)| (key.to_owned(), value));
        // Store the current value of the retry annotation, so that only a new value asks for another try.
        let tags =
            tags.into_iter().chain(self.broker.header.retry.map(|value| (RETRIED.to_owned(), value.to_string())));
        let call = self.seen.group().map(|group| Call::Tag { id: group.id.clone(), tags: tags.collect() });
        let shown = Change::setting(&self.revision, reason.as_str());
        let record =
            self.location.step("Record that the revision failed", "CreateTags", Impact::Tag, &instance.id, shown);
        self.roll(record.sending(call));
        if instance.is_live() {
            self.roll(teardown::terminate("Terminate an instance that is not wanted", instance, Impact::Repair));
        }
        self.refusal(&reason)
    }

    /// Names what a launch tries. Bad credentials fail it too, so correcting them is a reason to try again.
    fn attempt(&self) -> String {
        if self.reloads() { format!("{}/{}", self.revision, self.wanted.content) } else { self.revision.clone() }
    }

    pub fn failure_of_wanted(&self) -> Option<(&'a str, Timestamp)> {
        self.last_failure().filter(|(reason, _)| !reason.starts_with(APPROVED_FAILED))
    }

    /// Returns whether the last good revision recently failed to boot while the wanted revision was held.
    pub fn has_approved_failed(&self) -> bool {
        let is_recent = |at: Timestamp| !is_past(at, RETRY_WHEN_DOWN, self.context.now);
        self.last_failure().is_some_and(|(reason, at)| reason.starts_with(APPROVED_FAILED) && is_recent(at))
    }

    /// Returns the recorded failure's reason and time, unless the revision has changed or a retry has been requested.
    fn last_failure(&self) -> Option<(&'a str, Timestamp)> {
        let tags = &self.seen.group()?.tags;
        let (revision, rest) = tags.get(tag::FAILURE)?.split_once(' ')?;
        let (time, reason) = rest.split_once(' ')?;
        let failed_at = Timestamp::from_second(time.parse().ok()?).ok()?;
        let is_asked_to = self.broker.header.retry.is_some_and(|value| tags.get(RETRIED) != Some(&value.to_string()));
        (revision == self.attempt() && !is_asked_to).then_some((reason, failed_at))
    }

    pub fn recorded_failure(&mut self) -> Option<Refusal> {
        let (reason, failed_at) = self.failure_of_wanted().filter(|_| self.fallback.is_none())?;
        let may_retry = self.seen.working().is_none() && is_past(failed_at, RETRY_WHEN_DOWN, self.context.now);
        (!may_retry).then(|| self.refusal(reason))
    }

    pub fn refusal(&mut self, reason: &str) -> Refusal {
        self.plan.facts.failed_to_set = self.edits.values();
        let instances = &self.seen.holdings.instances;
        let failed = instances.iter().rfind(|instance| instance.revision() == self.revision && !instance.is_checked());
        let console = failed.and_then(|instance| self.seen.consoles.get(&instance.id)).map_or("", String::as_str);
        let lines: Vec<&str> = console.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
        let tail = lines[lines.len().saturating_sub(CONSOLE_LINES)..].iter().zip(1..);
        self.plan.notices.extend(tail.map(|(line, number)| format!("console {number:>2}: {line:.300}")));
        let standing = self.seen.working().map_or_else(
            || "No instance is serving.".to_owned(),
            |old| format!("{} goes on serving revision {}.", old.id, old.revision()),
        );
        let help = format!(
            "Correct the manifest. To try the same again, give the annotation {} a new value.",
            Annotation::RETRY.key
        );
        revision_failed(&self.revision, reason, &standing, help)
    }
}

fn is_past(start: Timestamp, span: Duration, now: Timestamp) -> bool {
    start.checked_add(span).is_ok_and(|end| end < now)
}
