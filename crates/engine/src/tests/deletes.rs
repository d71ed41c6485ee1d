//! A delete that cannot finish holds back those that go with it.

use super::*;
use crate::whole_delete::hold_back;

/// `topic` uses `cluster`. `a` and `b` are inside a cluster that stays.
fn states(goal: Goal, adjust: impl FnOnce(&mut [Report])) -> Vec<String> {
    let inside = |name| Thing { inside: Some("other"), ..thing(name) };
    let declared =
        declared(goal, [thing("cluster"), Thing { uses: Some("cluster"), ..thing("topic") }, inside("a"), inside("b")]);
    let mut reports = Vec::from_iter(declared.ids().map(|id| report(&id.name, [step(Impact::DataLoss)])));
    adjust(&mut reports);
    let held = hold_back(&declared, &mut reports);
    let shown = |Report { id, state, waiting, .. }: &Report| {
        format!("{} {state:?}{}", id.name, waiting.as_ref().map_or(String::new(), |wait| format!(" for {wait}")))
    };
    held.into_iter().map(|place| shown(&reports[place])).collect()
}

#[test]
fn a_refusal_stops_its_group_and_counts_over_a_wait() {
    assert!(states(Goal::Absent, |_| ()).is_empty());
    assert_eq!(states(Goal::Absent, |all| all[1].state = State::Failed), ["cluster Refused", "topic Failed"]);
    assert_eq!(states(Goal::Absent, |all| all[2].state = State::Refused), ["a Refused", "b Refused"]);
    for (waiting, refused) in [(0, 1), (1, 0)] {
        let both = |all: &mut [Report]| {
            (all[waiting].plan.steps[0].holds, all[refused].state) = (vec![Hold::Paused], State::Refused)
        };
        assert_eq!(states(Goal::Absent, both), ["cluster Refused", "topic Refused"]);
    }
}

#[test]
fn a_wait_for_a_person_holds_its_group_and_names_the_first_that_waits() {
    let held = states(Goal::Absent, |all| all[0].plan.steps[0].holds = vec![Hold::Paused]);
    assert_eq!(held[1], "topic Waiting for Thing cluster to be cleared for deletion");
    assert!(states(Goal::Absent, |all| all[0].plan.steps[0].holds = vec![Hold::Pending("AWS".into())]).is_empty());
}

#[test]
fn what_is_done_joins_no_group_and_orphans_of_one_cluster_do_not_hold_each_other() {
    let topic_is_done = |goes_with_cluster| {
        states(Goal::Absent, |all| {
            (all[0].state, all[1].state, all[1].plan.goes_with_cluster) =
                (State::Refused, State::Deleted, goes_with_cluster)
        })
    };
    assert_eq!([false, true].map(|goes| topic_is_done(goes).len()), [0, 2]);
    assert!(states(Goal::Pruned, |all| all[2].state = State::Refused).is_empty());
}
