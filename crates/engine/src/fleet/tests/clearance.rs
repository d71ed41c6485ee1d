//! When a member may send its step, on a clock that the test sets.

use brokerkeeper_core::plan::{Impact, Step};
use brokerkeeper_core::resource::Goal;
use tokio::time::{Instant, advance};

use super::super::state::FleetState;
use super::super::{Clearance, LookResult};
use super::*;
use crate::declared::Declared;
use crate::engine::Engine;
use crate::tests::{Thing, With, declared, engine, id, in_wave, minute, report, step, thing};

struct Story {
    state: FleetState,
    engine: Engine,
    declared: Declared,
}

impl Story {
    fn new<const N: usize>(engine: Engine, things: [Thing; N]) -> Self {
        let (mut state, declared) = (FleetState::default(), declared(Goal::Present, things));
        state.enrol(&declared, &engine);
        Self { state, engine, declared }
    }

    /// Posts a look that found this step, and returns whether it ended a refresh.
    fn look(&mut self, name: &str, next: Option<Step>, has_checked_health: bool) -> bool {
        let (version, status) = (self.declared.version(&id(name)), RolloutStatus::of(&report(name, next), None));
        let found = LookResult {
            version,
            since: Instant::now(),
            status,
            now: Some(minute(9)),
            has_checked_health,
            is_idle: false,
            can_answer: true,
        };
        let is_last = self.state.post(&id(name), found);
        self.state.judge(&self.engine);
        is_last
    }

    fn clear(&mut self, name: &str, step: Step, has_refreshed: bool) -> String {
        match self.state.clear(&id(name), &step, minute(9), has_refreshed, &self.engine) {
            Clearance::Go => "go".into(),
            Clearance::RefreshAll => "refresh".into(),
            Clearance::Wait(left) => format!("wait {left:?}"),
            Clearance::Held => "held".into(),
        }
    }

    fn checks_health(&self, name: &str) -> bool {
        self.state.turn(&id(name), &self.engine).unwrap().checks_health
    }
}

fn restart() -> Step {
    step(Impact::Restart)
}

#[tokio::test(start_paused = true)]
async fn a_later_wave_goes_once_every_member_has_answered_and_the_lower_one_is_known_to_be_well() {
    let mut story = Story::new(engine(None, 0), [in_wave(1, "test"), in_wave(2, "prod")]);
    story.look("prod", Some(restart()), false);
    assert!(!story.state.is_complete());
    assert_eq!(story.clear("prod", restart(), true), "refresh");
    story.look("test", Some(restart()), false);
    assert_eq!(
        [story.clear("prod", restart(), true), story.clear("test", step(Impact::Disconnect), false)],
        ["held", "go"]
    );
    assert!(!story.checks_health("test"));

    story.look("test", None, false);
    assert!(story.state.is_complete() && story.checks_health("test") && !story.checks_health("prod"));
    let called_at = story.state.refresh_all();
    assert!(!story.look("test", None, false) && !story.state.has_answers_to(called_at));
    assert!(story.look("prod", Some(restart()), false) && story.state.has_answers_to(called_at));
    assert_eq!(story.clear("prod", restart(), true), "refresh");
    story.look("test", None, true);
    assert_eq!([false, true].map(|has_refreshed| story.clear("prod", restart(), has_refreshed)), ["refresh", "go"]);

    advance(Duration::from_secs(20)).await;
    assert!(!story.checks_health("test"));
    advance(Duration::from_secs(1)).await;
    assert!(story.checks_health("test"));
}

#[tokio::test(start_paused = true)]
async fn a_later_wave_waits_a_poll_after_its_edit_unless_it_revokes() {
    let mut story = Story::new(engine(None, 0), [in_wave(1, "test"), in_wave(2, "prod")]);
    let mut edited = in_wave(2, "prod");
    edited.header.digest = 1;
    story.declared = declared(Goal::Present, [in_wave(1, "test"), edited]);
    story.state.enrol(&story.declared, &story.engine);
    advance(Duration::from_secs(1)).await;
    assert_eq!(story.clear("prod", restart(), false), "wait 4s");
    assert_eq!(story.clear("prod", restart().after(|step| step.gating.revokes = true), false), "go");
}

#[tokio::test(start_paused = true)]
async fn the_first_in_line_waits_for_another_process_to_show_and_then_takes_the_place() {
    let mut story = Story::new(engine(Some(1), 0), [thing("a"), thing("b")]);
    story.look("a", Some(restart()), false);
    story.look("b", Some(restart()), false);
    assert_eq!([story.clear("a", restart(), true), story.clear("b", restart(), true)], ["wait 15s", "held"]);
    assert_eq!(story.clear("a", step(Impact::Disconnect), false), "go");
    story.look("b", None, false);
    assert_eq!([false, true].map(|has_refreshed| story.clear("a", restart(), has_refreshed)), ["refresh", "go"]);
}

#[tokio::test(start_paused = true)]
async fn a_soak_begins_when_a_member_is_seen_to_be_well_again() {
    let mut story = Story::new(engine(None, 5), [in_wave(1, "test"), in_wave(2, "prod")]);
    let needs_history = |story: &Story| story.state.turn(&id("test"), &story.engine).unwrap().needs_history;
    assert!(needs_history(&story));
    let mut well_since = |next| {
        story.look("test", next, false);
        story.state.entry(&id("test")).unwrap().well_since.unwrap()
    };
    assert_eq!([None, None, Some(restart()), Some(restart()), None].map(&mut well_since), [0, 0, 0, 0, 9].map(minute));
    assert!(!needs_history(&story));
}

#[test]
fn only_those_to_which_a_rule_applies_are_members() {
    let members = |limit, things: [Thing; 3]| {
        let mut story = Story::new(engine(limit, 0), things);
        String::from_iter(["a", "b", "c"].into_iter().filter(|name| story.state.entry(&id(name)).is_some()))
    };
    let inside = |cluster, name| Thing { inside: Some(cluster), ..thing(name) };
    assert_eq!(members(Some(1), [thing("a"), inside("a", "b"), inside("a", "c")]), "");
    assert_eq!(
        [None, Some(2), Some(1)].map(|limit| members(limit, [thing("a"), thing("b"), inside("a", "c")])),
        ["ab", "ab", "abc"]
    );
    let sharing = |shares, name| Thing { shares: Some(shares), ..inside("a", name) };
    assert_eq!(members(None, [sharing("x", "a"), sharing("x", "b"), sharing("y", "c")]), "ab");
}
