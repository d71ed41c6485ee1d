//! A delete starts only if all of it can finish.
//!
//! 1. The resources that are to go form groups, joined by their references: a cluster, what is inside it, its
//!    replicators, and their other clusters. What one `delete` takes out of a cluster that stays is a group too.
//!    Orphans are not, or one that is protected would keep every other team's revocation back.
//! 2. Every member is looked at before the first write.
//! 3. If one is refused, cannot be read or waits for a person, no member of its group is touched.

use std::collections::{HashMap, HashSet};

use brokerkeeper_core::plan::{Cause, Hold, Refusal, State, Wait};
use brokerkeeper_core::resource::{Goal, ResourceId};

use crate::declared::Declared;
use crate::report::Report;

/// Maps each resource to the number of its group. A resource that is joined to no other is left out.
pub fn groups(declared: &Declared, is_going: impl Fn(&ResourceId) -> bool) -> HashMap<ResourceId, usize> {
    let is_member = |id: &ResourceId| declared.goal(id) != Goal::Present && is_going(id);
    let ids = || declared.ids().filter(|id| is_member(id));
    let mut neighbours = HashMap::<ResourceId, Vec<ResourceId>>::new();
    let mut join = |one: &ResourceId, other: &ResourceId| {
        neighbours.entry(one.clone()).or_default().push(other.clone());
        neighbours.entry(other.clone()).or_default().push(one.clone());
    };
    for user in ids() {
        for used in declared.referents(user).into_iter().filter(is_member) {
            join(&used, user);
        }
    }
    let mut first_inside = HashMap::new();
    for id in ids().filter(|id| declared.goal(id) == Goal::Absent) {
        let Some(resource) = declared.peers.resource(id) else { continue };
        let Some(cluster) = resource.within(&declared.peers) else { continue };
        let first = *first_inside.entry((cluster, &resource.header().place)).or_insert(id);
        if first != id {
            join(first, id);
        }
    }
    let mut groups = HashMap::new();
    for (group, first) in ids().enumerate() {
        let mut open = vec![first.clone()];
        while let Some(id) = open.pop() {
            if let Some(next) = neighbours.remove(&id) {
                groups.insert(id, group);
                open.extend(next);
            }
        }
    }
    groups
}

fn waits_for_a_person(report: &Report) -> bool {
    report.plan.holds().any(|hold| matches!(hold, Hold::Paused | Hold::Approval { .. }))
}

/// Rewrites the reports of each group that cannot finish, and returns the indexes of all those reports.
pub fn hold_back(declared: &Declared, reports: &mut [Report]) -> Vec<usize> {
    let has_work: HashSet<_> = reports
        .iter()
        .filter(|report| !report.state.is_done() || report.plan.goes_with_cluster)
        .map(|report| &report.id)
        .collect();
    let groups = groups(declared, |id| has_work.contains(id));
    let mut obstacles = HashMap::<usize, (State, ResourceId)>::new();
    for report in reports.iter().filter(|report| report.state.is_error() || waits_for_a_person(report)) {
        let Some(group) = groups.get(&report.id) else { continue };
        if obstacles.get(group).is_none_or(|(state, _)| report.state.is_error() && !state.is_error()) {
            obstacles.insert(*group, (report.state, report.id.clone()));
        }
    }
    let mut held = Vec::new();
    for (place, report) in reports.iter_mut().enumerate() {
        let Some((state, obstacle)) = groups.get(&report.id).and_then(|group| obstacles.get(group)) else { continue };
        held.push(place);
        report.plan.notices.retain(|_| !report.plan.goes_with_cluster);
        if report.state.is_error() {
            continue;
        } else if state.is_error() {
            let reason = format!(
                "It goes together with {obstacle}, which is {}, so nothing of this delete starts.",
                state.label()
            );
            let help = "Fix that first, or leave it and what it refers to out of the delete.";
            report.plan.steps.clear();
            report.plan.refusals.push(Refusal::new(Cause::InUse, "metadata.name", reason, help));
            (report.state, report.waiting) = (State::Refused, None);
        } else {
            let own = report.plan.holds().find(|_| waits_for_a_person(report));
            let wait = own.map_or_else(|| Wait::new(format!("{obstacle} to be cleared for deletion")), Hold::wait);
            report.set_waiting(wait);
        }
    }
    held
}
