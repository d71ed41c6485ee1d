//! The steps that replace a broker's instance.
//!
//! 1. Terminate unwanted instances, and repair the one that serves. Nothing holds these steps back.
//! 2. Launch the wanted revision beside it.
//! 3. Wait for the new instance's own check, and record the result as a tag.
//! 4. Hand over the volume and the addresses. The first step of this is held as the launch is; the rest are repairs.
//! 5. Terminate the old instance.
//!
//! Traffic moves only to an instance that carries the checked tag. Every state in between can be read back from AWS.

use brokerkeeper_core::plan::{Impact, Refusal, Step};

use super::boot_check::Verdict;
use super::calls::Call;
use super::handover::Successor;
use super::inventory::Instance;
use super::planner::{Planner, pending, remove_tag};
use super::{tag, teardown, user_data};
use crate::mqtt::broker::ROLLOUT;

/// The progress of the target revision's rollout.
enum Phase<'a> {
    Unlaunched,
    OnTrial(&'a Instance),
    /// The instance has failed for this reason, and the failure is not recorded yet.
    FailedCheck(&'a Instance, String),
    /// The instance has passed its check, and serves or is about to.
    Checked(&'a Instance),
}

impl<'a> Phase<'a> {
    fn instance(&self) -> Option<&'a Instance> {
        match self {
            Self::Unlaunched => None,
            Self::OnTrial(instance) | Self::FailedCheck(instance, _) | Self::Checked(instance) => Some(instance),
        }
    }
}

impl<'a> Planner<'a> {
    fn phase(&self) -> Phase<'a> {
        let (seen, all) = (self.seen, &self.seen.holdings.instances);
        if self.is_refused && self.fallback.is_none() {
            return Phase::Unlaunched;
        }
        let mut candidates = seen.serving().into_iter().chain(seen.live());
        if let Some(instance) = candidates.find(|instance| instance.is_checked() && self.is_as_declared(instance)) {
            return Phase::Checked(instance);
        }
        // A stale read can give two launches the same number. If we terminated one for that, it has not failed.
        let was_displaced = |instance: &Instance| {
            !instance.is_live()
                && all.iter().any(|other| other.id != instance.id && other.launch() >= instance.launch())
        };
        let is_on_trial = |instance: &&Instance| {
            !instance.is_checked()
                && instance.launch() > seen.settled_launch()
                && instance.revision() == self.target()
                && !was_displaced(instance)
        };
        match all.iter().find(is_on_trial).map(|instance| (instance, self.verdict(instance))) {
            None => Phase::Unlaunched,
            Some((instance, Verdict::Failed(reason))) => Phase::FailedCheck(instance, reason),
            Some((instance, _)) => Phase::OnTrial(instance),
        }
    }

    /// Plans the steps for instances. Returns a refusal if the wanted revision has failed and the old one stays.
    pub fn instances(&mut self) -> Option<Refusal> {
        let failure = self.fall_back();
        self.roll_out().or(failure)
    }

    pub fn roll_out(&mut self) -> Option<Refusal> {
        let (serving, phase) = (self.seen.serving(), self.phase());
        let replaced = serving.filter(|serving| phase.instance().is_none_or(|chosen| chosen.id != serving.id));
        if matches!(phase, Phase::Unlaunched | Phase::Checked(_))
            && self.seen.last_launch() > self.seen.settled_launch()
        {
            self.roll(self.location.settle_launch(self.seen.last_launch(), self.seen));
        }
        let mut former = self.end_abandoned_instances(&phase);
        match phase {
            Phase::FailedCheck(instance, reason) => return Some(self.give_up(instance, &reason)),
            Phase::Unlaunched => {
                self.seen.working().into_iter().for_each(|instance| self.put_in_service(instance));
                former.drain(..).for_each(|instance| self.retire("Terminate the old instance", instance));
                if self.is_refused && self.fallback.is_none() {
                    return None;
                } else if let Some(failure) = self.recorded_failure() {
                    serving.into_iter().for_each(|instance| self.keep_last_good(instance));
                    return Some(failure);
                }
                if self.is_guarded() || self.edits.needs_consent() {
                    self.seen.working().into_iter().for_each(|instance| self.keep_last_good(instance));
                }
                let successor = Successor { launch: self.seen.last_launch() + 1, instance: None };
                self.launch(successor.launch, serving);
                self.try_out(successor);
            }
            Phase::OnTrial(instance) => {
                if self.fallback.is_none() {
                    self.store_credentials();
                }
                self.keep_reachable_until(instance);
                self.try_out(instance.into());
            }
            Phase::Checked(instance) => {
                self.keep_reachable_until(instance);
                self.put_in_service(instance);
                self.note_what_is_newer(instance);
                if self.is_guarded() && serving.is_some_and(|serving| serving.id == instance.id) {
                    self.keep_last_good(instance);
                }
            }
        }
        replaced.into_iter().chain(former).for_each(|instance| self.retire("Terminate the old instance", instance));
        if self.fallback.is_none()
            && let Some(group) = self.seen.group()
            && let Some(step) = remove_tag("Forget the failed revision", group, tag::FAILURE)
        {
            self.roll(step);
        }
        None
    }

    /// Adds a step to the rollout chain. A step that only sets a tag counts as bookkeeping.
    pub fn roll(&mut self, step: Step) {
        self.plan.push(&mut self.rollout, if step.impact == Impact::Tag { step.bookkeeping() } else { step });
    }

    /// Terminates stray instances, but returns those that served until now, which go last as they may have the IP.
    fn end_abandoned_instances(&mut self, phase: &Phase) -> Vec<&'a Instance> {
        let kept = [phase.instance(), self.seen.serving()];
        let others = self.seen.live().filter(|instance| !kept.iter().flatten().any(|kept| kept.id == instance.id));
        let (former, abandoned): (Vec<_>, Vec<_>) = others.partition(|instance| {
            instance.is_checked() && (matches!(phase, Phase::Checked(_)) || self.has_elastic_ip(instance))
        });
        abandoned.into_iter().for_each(|instance| self.retire("Terminate an instance that is not wanted", instance));
        former
    }

    /// Terminates an instance after a second look, since a stale read may hide that it has just got the address.
    fn retire(&mut self, title: &str, instance: &Instance) {
        // Aim at the revision, so that repeatedly ending another controller's launches is detected as a fight.
        let is_foreign = instance.revision() != self.target() && !instance.is_checked();
        let own_aim = is_foreign.then(|| self.location.key(("end", instance.revision())));
        self.roll(teardown::terminate(title, instance, Impact::Repair).confirmed_after_lag(true).aiming_at(own_aim));
    }

    /// Returns whether a working instance matches the target. Its type or groups may have been changed since launch.
    fn is_as_declared(&self, instance: &Instance) -> bool {
        let has_our_group = self.seen.group().is_some_and(|group| instance.groups.contains(&group.id));
        instance.revision() == self.target()
            && instance.instance_type == self.instance_type()
            && has_our_group
            && self.seen.cause_of_death(instance).is_none()
    }

    /// Adds the steps from the launch to the checked tag, and a forecast of the handover that follows.
    fn try_out(&mut self, successor: Successor<'a>) {
        let (location, first) = (self.location, self.plan.steps.len());
        if self.has_volume() {
            self.hand_volume_to(successor);
            let volume = self.seen.volume();
            if volume.is_none_or(|volume| !volume.tags.contains_key(tag::CHECKED)) {
                let title = "Record that the volume must never be formatted again";
                let id = volume.map(|volume| volume.id.as_str());
                self.roll(location.note(title, "volume", id, tag::CHECKED, "true"));
            }
        }
        let title = "Record that every user can connect";
        let value = self.value_of_checked_tag(successor.instance);
        self.roll(location.note(title, successor.launch, successor.id(), tag::CHECKED, &value));
        let is_booting = successor.instance.is_none_or(|instance| matches!(self.verdict(instance), Verdict::Booting));
        let booting = is_booting.then(|| format!("{} to boot and check that every user can connect", successor.name()));
        self.plan.steps[first].holds.splice(..0, pending(booting));
        self.roll(
            location.settle_launch(self.seen.last_launch().max(successor.launch), self.seen).sending(None::<Call>),
        );
        self.point_addresses_at(Successor { instance: None, ..successor });
    }

    fn note_what_is_newer(&mut self, instance: &Instance) {
        let how = format!("It comes with the next rollout; a new value for the annotation {} starts one.", ROLLOUT.key);
        if instance.image != self.site.image {
            self.plan.notices.push(format!(
                "spec.ec2.imageID: The instance runs {}, and the latest Amazon Linux 2023 is {}. {how}",
                instance.image, self.site.image
            ));
        }
        if instance.tags.get(tag::RENDERING) != Some(&user_data::rendering(&self.broker.bundle)) {
            self.plan.notices.push(format!(
                "This release of brokerkeeper has another rendering of the broker's files or boot script. {how}"
            ));
        }
    }
}
