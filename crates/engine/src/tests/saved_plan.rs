//! What a saved plan lets a later run do.

use brokerkeeper_core::plan::{Facts, Grouping, Health, Wait};

use super::*;
use crate::saved_plan::SavedPlan;

fn in_parts(impact: Impact, parts: &[u8]) -> Step {
    step(impact).grouped(Grouping::Parts(parts.iter().map(Key::of).collect()))
}

fn saved() -> SavedPlan {
    let reports = [report("a", [in_parts(Impact::Restart, &[1, 2])]), report("b", []), report("orphan", [])];
    let text =
        serde_json::to_string(&SavedPlan::of("us", &declared(Goal::Present, [thing("a"), thing("b")]), &reports));
    SavedPlan::parse(&text.unwrap()).unwrap()
}

#[test]
fn a_step_passes_if_it_or_its_parts_were_saved_or_it_only_clears_up() {
    let passes =
        |name, step: Step, health| saved().check_step(&id(name), &step, &Facts { health, ..Facts::default() }).is_ok();
    let of_both = |step: Step, health| ["a", "b"].map(|name| passes(name, step.clone(), health));
    for clears_up in [step(Impact::Restart), in_parts(Impact::None, &[2]), step(Impact::Repair).bookkeeping()] {
        assert_eq!(of_both(clears_up, Health::Well), [true, false]);
    }
    for new in [step(Impact::Tag), in_parts(Impact::None, &[2, 3]), step(Impact::Repair)] {
        assert_eq!(of_both(new, Health::Well), [false, false]);
    }
    assert_eq!(of_both(step(Impact::Tag).bookkeeping(), Health::Well), [true, true]);
    assert_eq!(
        [Impact::Repair, Impact::None].map(|impact| passes("a", step(impact), Health::Disrupted)),
        [true, false]
    );
}

#[test]
fn a_plan_is_refused_for_another_owner_an_edit_or_what_cannot_be_read() {
    let both = || declared(Goal::Present, [thing("a"), thing("b")]);
    let passes = |owner, declared: Declared, report: Report| saved().check(owner, &declared, &[report]).is_ok();
    let busy = |is_unread| {
        report("a", []).after(|report| (report.plan.busy, report.plan.is_unread) = (Some(Wait::new("AWS")), is_unread))
    };
    assert!(
        passes("us", both(), busy(false)) && !passes("us", both(), busy(true)) && !passes("them", both(), busy(false))
    );
    let edited = Thing { header: Header { id: id("a"), ..thing("z").header }, ..thing("a") };
    assert!(!passes("us", declared(Goal::Present, [edited, thing("b")]), report("a", [])));
    assert!(!passes("us", declared(Goal::Present, [thing("a")]), report("a", [])));
    let error = |text| SavedPlan::parse(text).err().unwrap();
    assert!(error(r#"{"format": "brokerkeeper.dev/plan", "version": 2}"#).contains("version 2"));
}
