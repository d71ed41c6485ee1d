//! Derives each member's holds from all the statuses. It is pure, so two processes that read the same choose the same.
//!
//! 1. A wave waits for the lower ones, as `waves` describes.
//! 2. Of the members that want one revision of a shared configuration, the first that can go goes alone as the canary.
//! 3. A value that has failed on one member is set on no other that has not begun.
//! 4. The places under the limit go first to rollouts that have begun, then by wave and name, and last to second tries.
//! 5. A tenant's members hold only each other. The platform's hold everybody.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use brokerkeeper_core::plan::{FleetHold, FleetRule, Key, Outlook, Spread};
use brokerkeeper_core::resource::ResourceId;
use jiff::Timestamp;

use super::membership::{Group, Membership};
use super::status::{Knowledge, Phase, RolloutStatus, Trouble, Want};
use super::waves::hold_later_waves;

/// A member is a resource of the fleet that has been looked at.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub id: &'a ResourceId,
    pub membership: &'a Membership,
    pub status: &'a RolloutStatus,
    pub well_since: Option<Timestamp>,
    /// This process sends none of the member's steps.
    pub is_idle: bool,
}

/// Returns the holds of each member, in the members' order, which must be by wave and name.
pub fn holds(members: &[Member], max_disruptions: Option<usize>, soak: Duration) -> Vec<Vec<FleetHold>> {
    let mut holds = vec![Vec::new(); members.len()];
    for tenant in BTreeSet::from_iter(members.iter().map(|member| &member.membership.tenant)) {
        let counts = |(_, member): &(usize, &Member)| [tenant, &None].contains(&&member.membership.tenant);
        let (places, some): (Vec<_>, Vec<Member>) =
            members.iter().enumerate().filter(counts).map(|(place, member)| (place, *member)).unzip();
        for (place, own) in places.into_iter().zip(holds_among(&some, max_disruptions, soak)) {
            if members[place].membership.tenant == *tenant {
                holds[place] = own;
            }
        }
    }
    holds
}

fn holds_among(members: &[Member], max_disruptions: Option<usize>, soak: Duration) -> Vec<Vec<FleetHold>> {
    let mut holds = vec![Vec::new(); members.len()];
    hold_later_waves(members, soak, &mut holds);
    hold_for_canaries(members, soak, &mut holds);
    hold_for_failures(members, &mut holds);
    max_disruptions.into_iter().for_each(|limit| hold_past_limit(members, limit, &mut holds));
    holds
}

pub fn hold(rule: FleetRule, reason: String, outlook: Outlook) -> FleetHold {
    FleetHold { rule, reason: reason.into(), until: None, outlook }
}

pub fn soaking(rule: FleetRule, what: String, well_since: Option<Timestamp>, soak: Duration) -> Option<FleetHold> {
    let until = well_since.filter(|_| !soak.is_zero())?.checked_add(soak).ok();
    Some(FleetHold { until, ..hold(rule, format!("{what} to stay healthy"), Outlook::Passing) })
}

pub fn outlook_of(trouble: Trouble) -> Outlook {
    if trouble.is_being_repaired { Outlook::Recovering } else { Outlook::Stopped }
}

/// Returns whether the rule holds the member. A soak does not count, since only its own plan can tell if it is over.
fn is_held(holds: &[FleetHold], rule: FleetRule) -> bool {
    holds.iter().any(|hold| hold.rule == rule && hold.until.is_none())
}

/// Returns whether the member's next step waits for nothing but a place under the limit.
pub fn is_in_line(status: &RolloutStatus, holds: &[FleetHold]) -> bool {
    let Some(Spread { revision, values }) = status.ready.as_ref().map(|step| &step.spread) else { return false };
    let failures = values.iter().map(|value| FleetRule::Failure(*value));
    let mut rules = failures.chain([FleetRule::Wave]).chain(revision.map(|_| FleetRule::Canary));
    !rules.any(|rule| is_held(holds, rule))
}

impl Member<'_> {
    pub fn is_stalled(&self) -> bool {
        self.is_idle && self.status.has_disruptions_to_come() && !self.status.is_unsettled
    }
}

fn hold_for_failures(members: &[Member], holds: &mut [Vec<FleetHold>]) {
    let mut failures = HashMap::<Key, &Member>::new();
    for member in members.iter().rev() {
        failures.extend(member.status.failed_to_set.iter().map(|value| (*value, member)));
    }
    for (member, holds) in members.iter().zip(holds).filter(|(member, _)| !member.status.is_disrupting()) {
        // A wave's or a canary's hold explains more, so no failure hold is added to it.
        let is_held_already = is_held(holds, FleetRule::Wave) || is_held(holds, FleetRule::Canary);
        let values = if is_held_already { &[][..] } else { &member.status.sets };
        for value in values.iter().filter(|value| !member.status.failed_to_set.contains(value)) {
            // A failure in a later wave is ignored, since that member is itself waiting for this one.
            let Some(failed) = failures.get(value).filter(|failed| failed.membership.wave <= member.membership.wave)
            else {
                continue;
            };
            let is_tried_again = failed.status.trouble.is_none_or(|trouble| trouble.is_being_repaired);
            let outlook = match (is_tried_again, failed.is_stalled()) {
                (true, true) => Outlook::Stalled,
                (true, false) => Outlook::Passing,
                (false, _) => Outlook::Stopped,
            };
            holds.push(hold(
                FleetRule::Failure(*value),
                format!("{}, on which the same change has failed", failed.id),
                outlook,
            ));
        }
    }
}

fn hold_for_canaries(members: &[Member], soak: Duration, holds: &mut [Vec<FleetHold>]) {
    let mut trials = HashMap::<(&Group, Key), Trial>::new();
    for (index, member) in members.iter().enumerate() {
        let Some(group) = &member.membership.group else { continue };
        if let Some(revision) = member.status.runs {
            trials.entry((group, revision)).or_default().running.push(member);
        }
        if let Some(want) = member.status.wants {
            let can_go = want.can_go && !member.is_idle && !is_held(&holds[index], FleetRule::Wave);
            trials.entry((group, want.revision)).or_default().wanting.push((index, member, Want { can_go, ..want }));
        }
    }
    let unread: Vec<_> = members.iter().filter(|member| member.status.knowledge == Knowledge::NeverRead).collect();
    for ((group, _), trial) in &mut trials {
        trial.unread = unread.iter().find(|member| member.membership.group.as_ref() == Some(group)).copied();
        trial.hold_others(&group.1, soak, holds);
    }
}

/// A trial gathers the members that run, or want to run, one revision of a shared configuration.
#[derive(Default)]
struct Trial<'a> {
    running: Vec<&'a Member<'a>>,
    wanting: Vec<(usize, &'a Member<'a>, Want)>,
    unread: Option<&'a Member<'a>>,
}

impl Trial<'_> {
    fn hold_others(&self, name: &str, soak: Duration, holds: &mut [Vec<FleetHold>]) {
        let is_proof = |member: &&&Member| {
            member.status.trouble.is_none() && member.status.phase == Phase::Idle && member.status.wants.is_none()
        };
        let proof = self.running.iter().filter(is_proof).min_by_key(|member| member.well_since);
        let find = |test: &dyn Fn(&Member, Want) -> bool| {
            self.wanting.iter().find(|(_, member, want)| test(member, *want)).map(|(_, member, _)| *member)
        };
        let is_bad = |want: Want| want.has_failed || (want.was_rejected && proof.is_none());
        let on = |member: &Member| match member.status.trouble {
            Some(trouble) => {
                let reason = format!("{}, which has tried this revision of {name} and {}", member.id, trouble.what);
                hold(FleetRule::Canary, reason, outlook_of(trouble))
            }
            None => {
                let outlook = if member.is_stalled() { Outlook::Stalled } else { Outlook::Passing };
                hold(FleetRule::Canary, format!("{} to try this revision of {name} first", member.id), outlook)
            }
        };
        let failed = find(&|_, want| is_bad(want)).map(|member| (member, on(member)));
        let first = match proof {
            Some(proof) => {
                soaking(FleetRule::Canary, proof.id.to_string(), proof.well_since, soak).map(|hold| (*proof, hold))
            }
            None => (self.running.first().copied())
                .or_else(|| find(&|member, _| member.status.is_disrupting()))
                .or(self.unread)
                .or_else(|| find(&|_, want| want.can_go))
                .map(|member| (member, on(member))),
        };
        for (index, member, _) in self.wanting.iter().filter(|(.., want)| !is_bad(*want)) {
            // A failure in a later wave is ignored, since that member is itself waiting for this one.
            let ahead = failed
                .as_ref()
                .filter(|(failed, _)| failed.membership.wave <= member.membership.wave)
                .or(first.as_ref());
            holds[*index].extend(ahead.filter(|(ahead, _)| ahead.id != member.id).map(|(_, hold)| hold.clone()));
        }
    }
}

fn hold_past_limit(members: &[Member], limit: usize, holds: &mut [Vec<FleetHold>]) {
    let keeping = members
        .iter()
        .filter(|member| member.status.is_disrupting() || member.status.knowledge == Knowledge::NeverRead);
    let mut taken: HashSet<_> = keeping.flat_map(|member| &member.membership.disrupts).collect();
    let lost =
        members.iter().filter(|member| member.status.is_disrupting() && member.status.knowledge == Knowledge::Stale);
    let outlook = if lost.clone().count() >= limit { Outlook::Stalled } else { Outlook::Passing };
    let mut keepers =
        lost.filter_map(|member| Some(format!(" ({} keeps a place, and {})", member.id, member.status.trouble?.what)));
    let reason = format!("its turn under --max-disruptions {limit}{}", keepers.next().unwrap_or_default());
    let full = hold(FleetRule::Limit, reason, outlook);
    // Second tries come last, since another process may see them as failed and give their place away.
    let rank = |status: &RolloutStatus| match &status.ready {
        _ if status.phase == Phase::BetweenSteps => 0,
        Some(step) if step.has_failed_before => 2,
        _ => 1,
    };
    for turn in 0..3 {
        for (member, holds) in members.iter().zip(&mut *holds) {
            let status = member.status;
            if rank(status) != turn || status.is_disrupting() || !status.has_disruptions_to_come() {
                continue;
            }
            // A topic's move shares the place of its cluster.
            let Some(brokers) = member.membership.disrupts.as_ref().filter(|own| !taken.contains(own)) else {
                continue;
            };
            // Each change of holds costs a new read, so a member that waits for its wave is spared this hold.
            if taken.len() >= limit && !is_held(holds, FleetRule::Wave) {
                holds.push(full.clone());
            } else if is_in_line(status, holds) && !member.is_idle {
                taken.insert(brokers);
            }
        }
    }
}
