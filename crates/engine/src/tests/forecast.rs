//! The timeline of a plan. Each step takes ten minutes.

use brokerkeeper_core::plan::{Activity, Retry, Wait};
use brokerkeeper_core::resource::Window;

use super::*;
use crate::forecast::forecast;

/// Gives each slot's resource and the minute of its start.
fn starts(engine: &Engine, declared: &Declared, reports: Vec<Report>) -> String {
    let wave = |report: Report| Report { wave: declared.header(&report.id).and_then(|header| header.wave), ..report };
    let timeline = forecast(engine, declared, &Vec::from_iter(reports.into_iter().map(wave))).unwrap().timeline;
    Vec::from_iter(timeline.iter().map(|slot| format!("{}{}", slot.id.name, slot.start.as_second() / 60))).join(" ")
}

fn restart(name: &str) -> Report {
    report(name, [step(Impact::Restart)])
}

#[test]
fn waves_soak_and_the_limit_put_restarts_one_after_another() {
    let waves = declared(Goal::Present, [in_wave(2, "a"), in_wave(1, "b"), in_wave(1, "c")]);
    let all = || vec![restart("a"), restart("b"), restart("c")];
    assert_eq!(starts(&engine(None, 5), &waves, all()), "b0 c0 a15");
    assert_eq!(starts(&engine(Some(1), 0), &waves, all()), "b0 c10 a20");
    let revocation = report("a", [step(Impact::Disconnect).after(|step| step.gating.revokes = true)]);
    assert_eq!(starts(&engine(None, 0), &waves, vec![revocation, restart("b")]), "b0 a0");
    let twice = report("b", [step(Impact::Restart), step(Impact::Outage)]);
    assert_eq!(starts(&engine(Some(2), 0), &waves, vec![twice, restart("c")]), "b0 c0 b10");
}

#[test]
fn a_revision_has_a_canary_unless_something_runs_it() {
    let sharing = declared(Goal::Present, ["a", "b", "c"].map(|name| Thing { shares: Some("tuning"), ..thing(name) }));
    let revised = |name| restart(name).after(|report| report.plan.steps[0].spread.revision = Some(Key::of(2)));
    assert_eq!(starts(&engine(None, 5), &sharing, vec![revised("a"), revised("b")]), "a0 b15");
    let proof = report("c", []).after(|report| report.plan.facts.runs = Some(Key::of(2)));
    assert_eq!(starts(&engine(None, 5), &sharing, vec![revised("a"), revised("b"), proof]), "a0 b0");
}

#[test]
fn a_step_follows_running_work_its_window_and_its_peer_and_a_prune_comes_last() {
    let engine = engine(None, 0);
    let things = || [Thing { uses: Some("b"), ..thing("a") }, thing("b")];
    let after = |name, peer| report(name, [step(Impact::None).held(Some(Hold::User(id(peer))))]);
    assert_eq!(
        starts(
            &engine,
            &declared(Goal::Present, things()),
            vec![after("a", "b"), restart("b"), restart("orphan"), restart("other")]
        ),
        "b0 a10 orphan20 other20"
    );
    assert_eq!(starts(&engine, &declared(Goal::Absent, things()), vec![restart("a"), after("b", "a")]), "a0 b10");

    let busy = |is_harmless| {
        restart("b").after(|report| {
            let activity = Activity { is_harmless, ..Activity::new("Work", minute(-1), Estimate::minutes(5)) };
            (report.plan.busy, report.plan.facts.activity, report.plan.facts.operation) =
                (Some(Wait::new("AWS")), Some(activity.into()), Some("1".into()));
        })
    };
    assert_eq!(
        [false, true].map(|is_harmless| starts(&engine, &declared(Goal::Present, things()), vec![busy(is_harmless)])),
        ["b-1", "b-1 b4"]
    );

    let window = Window::parse("Thu 02:00-06:00 UTC").ok();
    let with_window =
        |goal| declared(goal, [Thing { header: Header { window: window.clone(), ..thing("a").header }, ..thing("a") }]);
    let late_in_the_minute = || restart("a").after(|report| report.read_at = Timestamp::from_second(119).ok());
    assert_eq!(
        [Goal::Present, Goal::Absent].map(|goal| starts(&engine, &with_window(goal), vec![late_in_the_minute()])),
        ["a120", "a1"]
    );
}

#[test]
fn a_forecast_says_whether_it_counts_on_a_person() {
    let needs_a_person = |hold: Option<Hold>, other: State| {
        let reports =
            [report("a", [step(Impact::None).held(hold)]), report("b", []).after(|report| report.state = other)];
        forecast(&engine(None, 0), &declared(Goal::Present, [thing("a"), thing("b")]), &reports).unwrap().needs_a_person
    };
    let peer = |is_stalled| Some(Hold::Peer { id: id("b"), to: "to be", is_stalled });
    assert!(needs_a_person(approval(), State::InSync) && needs_a_person(peer(true), State::Refused));
    assert!(!needs_a_person(peer(true), State::InSync) && !needs_a_person(peer(false), State::Refused));
    assert_eq!(
        [Retry::Never, Retry::Later]
            .map(|retry| needs_a_person(Some(Hold::unread("a".to_owned(), retry)), State::InSync)),
        [true, false]
    );
}
