//! From every member's stance to the holds of each. No I/O, and no memory: two processes that read the same choose the same.
//!
//! 1. A wave waits until each lower one has no disruptive step left, is healthy, and has soaked.
//! 2. Of those that want one revision of a shared configuration, the first that can go goes alone, until one runs it.
//! 3. The places under the limit go first to rollouts that have begun, then by wave and name, and last to second tries.

use std::collections::HashMap;
use std::time::Duration;

use brokerkeeper_core::plan::{FleetHold, FleetRule, Key, Outlook};
use brokerkeeper_core::resource::{Place, ResourceId};
use jiff::Timestamp;

use super::stance::{Stance, Trouble, Want};

/// A configuration, by its place and its name.
pub type Group = (Place, String);

/// One that has been looked at.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub id: &'a ResourceId,
    pub wave: i32,
    pub group: Option<&'a Group>,
    pub stance: &'a Stance,
    pub well_since: Option<Timestamp>,
    /// This process sends none of its steps.
    pub is_idle: bool,
}

/// The members are in the order of their waves and names, and so are the holds.
pub fn holds(members: &[Member], max_disruptions: Option<usize>, soak: Duration) -> Vec<Vec<FleetHold>> {
    let mut holds = vec![Vec::new(); members.len()];
    hold_later_waves(members, soak, &mut holds);
    hold_for_canaries(members, soak, &mut holds);
    max_disruptions.into_iter().for_each(|limit| hold_past_limit(members, limit, &mut holds));
    holds
}

fn hold(rule: FleetRule, reason: String, outlook: Outlook) -> FleetHold {
    FleetHold { rule, reason: reason.into(), until: None, outlook }
}

fn soaking(rule: FleetRule, what: String, well_since: Option<Timestamp>, soak: Duration) -> Option<FleetHold> {
    let until = well_since.filter(|_| !soak.is_zero())?.checked_add(soak).ok();
    Some(FleetHold { until, ..hold(rule, format!("{what} to stay healthy"), Outlook::Passing) })
}

fn outlook_of(trouble: Trouble) -> Outlook {
    if trouble.is_being_mended { Outlook::Mending } else { Outlook::Stopped }
}

/// A soak may be over, which only the member's own plan says.
fn is_held(holds: &[FleetHold], rule: FleetRule) -> bool {
    holds.iter().any(|hold| hold.rule == rule && hold.until.is_none())
}

/// Whether its next step waits for nothing but a place under the limit.
pub fn is_in_line(stance: &Stance, holds: &[FleetHold]) -> bool {
    stance.is_ready && !is_held(holds, FleetRule::Wave) && !(stance.spreads_next && is_held(holds, FleetRule::Canary))
}

impl Member<'_> {
    fn is_stalled(&self) -> bool {
        self.is_idle && self.stance.has_disruptions_to_come && !self.stance.is_unsettled
    }

    fn is_finished(&self) -> bool {
        !self.stance.is_unsettled && self.stance.is_well()
    }
}

fn hold_later_waves(members: &[Member], soak: Duration, holds: &mut [Vec<FleetHold>]) {
    let mut start = 0;
    for wave in members.chunk_by(|one, other| one.wave == other.wave) {
        if let Some(hold) = behind(&members[..start], soak) {
            let waiting = (start..).zip(wave).filter(|(_, member)| member.stance.has_disruptions_to_come);
            waiting.for_each(|(index, _)| holds[index].push(hold.clone()));
        }
        start += wave.len();
    }
}

fn behind(lower: &[Member], soak: Duration) -> Option<FleetHold> {
    let troubled = lower.iter().filter_map(|member| Some((member, member.stance.trouble?)));
    if let Some((member, trouble)) = troubled.min_by_key(|(_, trouble)| (trouble.is_being_mended, trouble.is_secondary))
    {
        let reason = format!("{} of wave {}, which {}", member.id, member.wave, trouble.what);
        return Some(hold(FleetRule::Wave, reason, outlook_of(trouble)));
    }
    if let Some(unfinished) = lower.iter().find(|member| !member.is_finished()) {
        let outlook = if lower.iter().any(Member::is_stalled) { Outlook::Stalled } else { Outlook::Passing };
        return Some(hold(FleetRule::Wave, format!("wave {} to finish", unfinished.wave), outlook));
    }
    let last = lower.iter().max_by_key(|member| member.well_since)?;
    soaking(FleetRule::Wave, format!("wave {}", last.wave), last.well_since, soak)
}

fn hold_for_canaries(members: &[Member], soak: Duration, holds: &mut [Vec<FleetHold>]) {
    let mut trials = HashMap::<(&Group, Key), Trial>::new();
    for (index, member) in members.iter().enumerate() {
        let Some(group) = member.group else { continue };
        if let Some(revision) = member.stance.runs {
            trials.entry((group, revision)).or_default().running.push(member);
        }
        if let Some(want) = member.stance.wants {
            let can_go = want.can_go && !member.is_idle && !is_held(&holds[index], FleetRule::Wave);
            trials.entry((group, want.revision)).or_default().wanting.push((index, member, Want { can_go, ..want }));
        }
    }
    let unread: Vec<_> = members.iter().filter(|member| member.stance.is_unread).collect();
    for ((group, _), trial) in &mut trials {
        trial.unread = unread.iter().find(|member| member.group == Some(group)).copied();
        trial.hold_others(&group.1, soak, holds);
    }
}

/// Of one revision.
#[derive(Default)]
struct Trial<'a> {
    running: Vec<&'a Member<'a>>,
    wanting: Vec<(usize, &'a Member<'a>, Want)>,
    unread: Option<&'a Member<'a>>,
}

impl Trial<'_> {
    fn hold_others(&self, name: &str, soak: Duration, holds: &mut [Vec<FleetHold>]) {
        let is_proof = |member: &&&Member| {
            member.stance.trouble.is_none() && !member.stance.is_under_way && member.stance.wants.is_none()
        };
        let proof = self.running.iter().filter(is_proof).min_by_key(|member| member.well_since);
        let find = |test: &dyn Fn(&Member, Want) -> bool| {
            self.wanting.iter().find(|(_, member, want)| test(member, *want)).map(|(_, member, _)| *member)
        };
        let is_bad = |want: Want| want.has_failed || (want.was_rejected && proof.is_none());
        let on = |member: &Member| match member.stance.trouble {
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
                .or_else(|| find(&|member, _| member.stance.is_disrupting))
                .or(self.unread)
                .or_else(|| find(&|_, want| want.can_go))
                .map(|member| (member, on(member))),
        };
        for (index, member, _) in self.wanting.iter().filter(|(.., want)| !is_bad(*want)) {
            // One of a later wave is itself waiting for this one.
            let ahead = failed.as_ref().filter(|(failed, _)| failed.wave <= member.wave).or(first.as_ref());
            holds[*index].extend(ahead.filter(|(ahead, _)| ahead.id != member.id).map(|(_, hold)| hold.clone()));
        }
    }
}

fn hold_past_limit(members: &[Member], limit: usize, holds: &mut [Vec<FleetHold>]) {
    let mut taken = members.iter().filter(|member| member.stance.is_disrupting || member.stance.is_unread).count();
    let lost = members.iter().filter(|member| member.stance.is_disrupting && member.stance.is_out_of_sight);
    let outlook = if lost.clone().count() >= limit { Outlook::Stalled } else { Outlook::Passing };
    let mut keepers =
        lost.filter_map(|member| Some(format!(" ({} keeps a place, and {})", member.id, member.stance.trouble?.what)));
    let reason = format!("its turn under --max-disruptions {limit}{}", keepers.next().unwrap_or_default());
    let full = hold(FleetRule::Limit, reason, outlook);
    // Another process may take a second try for failed, and give its turn away.
    let rank = |stance: &Stance| if stance.is_under_way { 0 } else { 1 + u8::from(stance.repeats_next) };
    for turn in 0..3 {
        for (member, holds) in members.iter().zip(&mut *holds) {
            let stance = member.stance;
            if rank(stance) != turn || stance.is_disrupting || !stance.has_disruptions_to_come {
                continue;
            }
            // Each change of its holds has a resource read again, which one that waits for its wave can be spared.
            if taken >= limit && !is_held(holds, FleetRule::Wave) {
                holds.push(full.clone());
            } else if is_in_line(stance, holds) && !member.is_idle {
                taken += 1;
            }
        }
    }
}
