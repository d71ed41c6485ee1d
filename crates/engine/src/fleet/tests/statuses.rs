//! From a resource's report to its status in the fleet, and from the statuses of a shared revision to its canary.

use brokerkeeper_core::plan::{
    Activity, Estimate, Failure, FailureCause, Health, Hold, Impact, Outlook, State, Step, Wait,
};

use super::super::status::{Knowledge, Want};
use super::*;
use crate::report::Report;
use crate::tests::{With, approval, minute, report, step};

fn status(steps: impl IntoIterator<Item = Step>, edit: impl FnOnce(&mut Report)) -> RolloutStatus {
    RolloutStatus::of(&report("a", steps).after(edit), None)
}

fn revising() -> Step {
    step(Impact::Restart)
        .after(|step| (step.spread.revision, step.spread.values) = (Some(Key::of(2)), vec![Key::of(3)]))
}

fn failed(cause: FailureCause) -> Option<Hold> {
    Some(Hold::Failed(Failure { key: Key::of(0), cause, error: String::new(), retry_at: None }))
}

fn busy(report: &mut Report) {
    report.plan.busy = Some(Wait::new("AWS"));
}

#[test]
fn a_rollout_keeps_its_place_while_it_is_at_work_and_gives_it_up_between_steps() {
    let phase = |next: Option<Step>, edit: fn(&mut Report)| {
        status(next, |report| {
            report.plan.facts.health = Health::Disrupted;
            edit(report);
        })
        .phase
    };
    let harmless = |report: &mut Report| {
        busy(report);
        report.plan.facts.activity =
            Some(Activity { is_harmless: true, ..Activity::new("a", minute(0), Estimate::ONE_CALL) }.into());
    };
    let pending = step(Impact::Restart).held(Some(Hold::Pending("a boot".into())));
    assert_eq!(
        [phase(None, busy), phase(Some(pending), |_| ()), phase(Some(step(Impact::Repair)), |_| ())],
        [Phase::Restarting; 3]
    );
    let between = [
        phase(None, harmless),
        phase(None, |_| ()),
        phase(Some(revising()), |_| ()),
        phase(Some(step(Impact::None).held(approval())), |_| ()),
    ];
    assert_eq!(between, [Phase::BetweenSteps; 4]);
    let after_sending = |impact| RolloutStatus::of(&report("a", []), Some(&step(impact)));
    assert_eq!(
        [Impact::Restart, Impact::None].map(|impact| after_sending(impact).phase),
        [Phase::Restarting, Phase::Idle]
    );
    assert!(after_sending(Impact::None).is_unsettled && after_sending(Impact::None).is_well());
}

#[test]
fn a_step_is_in_line_unless_something_of_its_own_keeps_it() {
    let in_line = |step: Step, edit: fn(&mut Report)| {
        Some(status([step], edit)).map(|status| (status.ready.is_some(), status.wants.unwrap().can_go)).unwrap()
    };
    assert_eq!(in_line(revising(), |_| ()), (true, true));
    assert_eq!(
        in_line(revising(), |report| (report.plan.busy, report.error) = (Some(Wait::new("AWS")), Some("No.".into()))),
        (true, true)
    );
    assert_eq!(
        in_line(
            revising().held(Some(Hold::Fleet(rules::hold(FleetRule::Limit, String::new(), Outlook::Stalled)))),
            |_| ()
        ),
        (true, true)
    );
    assert_eq!(in_line(revising(), |report| report.plan.steps.insert(0, step(Impact::None))), (false, true));
    assert_eq!(
        in_line(revising(), |report| report.plan.steps.insert(0, step(Impact::None).held(approval()))),
        (false, false)
    );
    assert_eq!(
        [in_line(revising(), busy), in_line(revising(), |report| report.state = State::Failed)],
        [(false, false); 2]
    );
    let unusable = status([revising()], |_| ()).into_unusable();
    assert_eq!((unusable.ready, unusable.wants.unwrap().can_go, unusable.knowledge), (None, false, Knowledge::Stale));
}

#[test]
fn trouble_says_whether_it_may_pass() {
    let trouble = |next: Option<Step>, health| {
        status(next, |report| report.plan.facts.health = health).trouble.map(|trouble| trouble.is_being_repaired)
    };
    assert_eq!(trouble(None, Health::Recovering("lags")), Some(true));
    assert_eq!(
        [None, Some(revising()), Some(revising().held(approval()))].map(|next| trouble(next, Health::Sick("is down"))),
        [false, true, false].map(Some)
    );
    assert_eq!(
        [failed(FailureCause::Rejected), approval()].map(|hold| trouble(Some(revising().held(hold)), Health::Well)),
        [Some(false), None]
    );
    let failed_to_set = |cause| status([revising().held(failed(cause))], |_| ()).failed_to_set.len();
    assert_eq!([FailureCause::Operation, FailureCause::Rejected].map(failed_to_set), [1, 0]);
    let unread =
        |state, cause| status([], |report| (report.read_at, report.state, report.cause) = (None, state, cause));
    assert_eq!(unread(State::Waiting, None).into_unusable().knowledge, Knowledge::NeverRead);
    assert_eq!(unread(State::Failed, Some(FailureCause::Call)).knowledge, Knowledge::Stale);
    let secondary = unread(State::Failed, Some(FailureCause::Peer));
    assert_eq!((secondary.knowledge, secondary.trouble.unwrap().is_secondary), (Knowledge::Current, true));
}

#[test]
fn the_first_that_can_go_tries_a_revision_alone() {
    let want = Want { revision: Key::of(2), can_go: true, was_rejected: false, has_failed: false };
    let wanting = |name, want| {
        cluster(name, None)
            .with(|one| (one.1.group, one.2.wants) = (Some((Place::default(), "tuning".into())), Some(want)))
    };
    let running = |name| {
        wanting(name, want).with(|one| one.2 = RolloutStatus { runs: Some(want.revision), ..RolloutStatus::default() })
    };
    let held = |first: One, third: One| {
        held_by([first, wanting("b", want), third], None).iter().map(Vec::len).collect::<Vec<_>>()
    };
    let [a, c] = [|| "a", || "c"].map(|name| move || wanting(name(), want));
    assert_eq!(held(a(), c()), [0, 1, 1]);
    assert_eq!(held(wanting("a", Want { can_go: false, ..want }), c()), [1, 0, 1]);
    assert_eq!(held(a(), c().with(|one| one.2.phase = Phase::Restarting)), [1, 1, 0]);
    assert_eq!(
        held(
            a(),
            c().with(|one| one.2 = RolloutStatus { knowledge: Knowledge::NeverRead, ..RolloutStatus::default() })
        ),
        [1, 1, 0]
    );
    assert_eq!(held(a(), running("c")), [0, 0, 0]);
    assert_eq!(held(a(), running("c").with(|one| one.2.phase = Phase::BetweenSteps)), [1, 1, 0]);
    assert_eq!(held(wanting("a", Want { was_rejected: true, ..want }), running("c")), [0, 0, 0]);
    assert_eq!(held(wanting("a", Want { has_failed: true, ..want }), running("c")), [0, 1, 0]);
    assert_eq!(held(a(), wanting("c", Want { was_rejected: true, ..want })), [1, 1, 0]);
}

#[test]
fn a_place_goes_first_to_a_rollout_that_has_begun_and_last_to_a_second_try() {
    let held = |first: One, second: One| held_by([first, second], Some(1)).iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(held(cluster("a", None), cluster("b", None).with(|one| one.2.phase = Phase::BetweenSteps)), [1, 0]);
    assert_eq!(
        held(cluster("a", None).with(|one| one.2.ready.as_mut().unwrap().has_failed_before = true), cluster("b", None)),
        [1, 0]
    );
    assert_eq!(held(cluster("a", None).with(|one| one.2.ready = None), cluster("b", None)), [0, 0]);
    assert_eq!(held(cluster("a", None), cluster("b", None).with(|one| one.2.knowledge = Knowledge::NeverRead)), [1, 0]);
}
