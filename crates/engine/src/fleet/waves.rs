//! The holds that a member gets from the lower waves.
//!
//! 1. A step waits until each lower wave has no disruptive step left, is healthy, and has soaked.
//! 2. A member in trouble stops only those that it could affect, and the others go on without it.
//! 3. A user's revocation waits only for the changes of its counterparts.

use std::time::Duration;

use brokerkeeper_core::plan::{FleetHold, FleetRule, Outlook};

use super::rules::{Member, hold, outlook_of, soaking};
use super::status::Pending;

/// Summarises the members of all the waves below one wave.
struct Lower<'a> {
    wave: i32,
    all: &'a [Member<'a>],
    troubled: Vec<&'a Member<'a>>,
    /// The lower members that are not in trouble give this hold.
    hold: Option<FleetHold>,
}

pub fn hold_later_waves(members: &[Member], soak: Duration, holds: &mut [Vec<FleetHold>]) {
    let starts = (0..members.len())
        .filter(|place| *place == 0 || members[place - 1].membership.wave != members[*place].membership.wave);
    let waves: Vec<_> =
        starts.map(|start| Lower::of(members[start].membership.wave, &members[..start], soak)).collect();
    let awaiting: Vec<_> = members.iter().filter(|member| member.status.awaits.is_some()).collect();
    for (member, holds) in members.iter().zip(holds).filter(|(member, _)| member.status.has_disruptions_to_come()) {
        // A cluster that is being locked down waits for its users, so they go in its wave.
        let is_awaited_by = |other: &&&Member| {
            other.status.awaits == Some(member.id.kind) && member.membership.depends_on.contains(other.id)
        };
        let wave = awaiting
            .iter()
            .filter(is_awaited_by)
            .map(|other| other.membership.wave)
            .fold(member.membership.wave, i32::min);
        let Some(lower) = waves.iter().find(|lower| lower.wave == wave) else { continue };
        holds.extend(lower.behind_trouble(member).or_else(|| lower.hold.clone()));
        holds.extend(lower.behind_counterparts(member, soak));
    }
}

impl<'a> Lower<'a> {
    fn of(wave: i32, all: &'a [Member<'a>], soak: Duration) -> Self {
        let (troubled, others): (Vec<_>, Vec<_>) = all.iter().partition(|member| member.status.trouble.is_some());
        let is_finished = |member: &Member| !member.status.is_unsettled && member.status.is_well();
        Self { wave, all, troubled, hold: behind(FleetRule::Wave, &others, is_finished, soak) }
    }

    fn behind_trouble(&self, member: &Member) -> Option<FleetHold> {
        let stoppers = self.troubled.iter().filter(|broken| could_affect(broken, member));
        let troubles = stoppers.filter_map(|broken| Some((broken, broken.status.trouble?)));
        let (broken, trouble) =
            troubles.min_by_key(|(_, trouble)| (trouble.is_being_repaired, trouble.is_secondary))?;
        let reason = format!("{} of wave {}, which {}", broken.id, broken.membership.wave, trouble.what);
        Some(hold(FleetRule::Wave, reason, outlook_of(trouble)))
    }

    /// Holds a revocation behind its counterparts: the users of its namespace, and those of its principal anywhere.
    fn behind_counterparts(&self, member: &Member, soak: Duration) -> Option<FleetHold> {
        let name = member.membership.name_in_kafka.as_ref().filter(|_| member.status.pending == Pending::Revocation)?;
        let is_counterpart = |other: &&Member| {
            let is_alike =
                other.id.namespace == member.id.namespace || other.membership.name_in_kafka.as_ref() == Some(name);
            other.id.kind == member.id.kind && is_alike && other.status.trouble.is_none()
        };
        let counterparts: Vec<_> = self.all.iter().filter(is_counterpart).collect();
        behind(FleetRule::Revocations, &counterparts, |other| !other.status.has_disruptions_to_come(), soak)
    }
}

fn could_affect(broken: &Member, later: &Member) -> bool {
    let is_its_like = || {
        let name = later.membership.name_in_kafka.as_ref();
        broken.id.kind == later.id.kind && name.is_some() && broken.membership.name_in_kafka.as_ref() == name
    };
    later.membership.depends_on.contains(broken.id)
        || match broken.membership.is_inside_a_cluster {
            true => later.membership.is_inside_a_cluster && (broken.membership.names_a_wave || is_its_like()),
            false => broken.membership.names_a_wave,
        }
}

fn behind(
    rule: FleetRule,
    lower: &[&Member],
    is_finished: impl Fn(&Member) -> bool,
    soak: Duration,
) -> Option<FleetHold> {
    if let Some(unfinished) = lower.iter().find(|member| !is_finished(member)) {
        let outlook = if lower.iter().any(|member| member.is_stalled()) { Outlook::Stalled } else { Outlook::Passing };
        return Some(hold(rule, format!("wave {} to finish", unfinished.membership.wave), outlook));
    }
    let last = lower.iter().max_by_key(|member| member.well_since)?;
    soaking(rule, format!("wave {}", last.membership.wave), last.well_since, soak)
}
