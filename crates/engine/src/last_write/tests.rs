//! What takes minutes or hours to show, on a clock that the test sets.

use brokerkeeper_core::admission::admit;
use brokerkeeper_core::plan::{Change, Context, Grouping, Impact, Key, Refusal, Repeat, Standings};
use brokerkeeper_core::resource::{Goal, Header, Peers, ResourceId};

use super::*;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A resource whose plan has one step, for as long as the test leaves it there.
struct Story {
    last_write: LastWrite,
    plan: Plan,
    now: Timestamp,
}

fn step(title: &str, impact: Impact) -> Step {
    Step::new(title, "UpdateStorage", impact, title, vec![Change::new("size", 1, 2)]).independent()
}

impl Story {
    fn new() -> Self {
        let facts = Facts { current_version: Some("first".into()), ..Facts::default() };
        let plan = Plan { steps: vec![step("Grow", Impact::None)], facts, ..Plan::default() };
        Self { last_write: LastWrite::default(), plan, now: Timestamp::UNIX_EPOCH }
    }

    fn accepted(operation: Option<&str>) -> Self {
        let mut story = Self::new();
        story.last_write.accepted(story.plan.steps[0].clone(), &story.plan.facts, operation.map(Into::into), story.now);
        story
    }

    fn ended(failure: Option<&str>) -> Self {
        let mut story = Self::accepted(Some("operation"));
        story.last_write.operation_ended(failure.map(Into::into), story.now);
        story.set_version("after the operation");
        story
    }

    fn set_version(&mut self, version: &str) {
        self.plan.facts.current_version = Some(version.into());
    }

    fn fails(&mut self, class: ErrorClass, times: u32) -> &mut Self {
        for _ in 0..times {
            self.last_write.not_accepted(
                self.plan.steps[0].clone(),
                &self.plan.facts,
                &CallError::new(class, "No."),
                self.now,
            );
        }
        self
    }

    fn admitted(&mut self) -> Plan {
        let context = Context {
            goal: Goal::Present,
            owner: "us",
            adopt: false,
            is_operator: false,
            describes: false,
            needs: &Default::default(),
            region: "",
            now: self.now,
            peers: &Peers::default(),
            standings: &Standings::default(),
            deferral: None,
            failures: &self.last_write.failures(self.now),
        };
        let id = ResourceId { kind: "Cluster", namespace: String::new(), name: String::new() };
        admit(self.plan.clone(), &Header::new(id), &context)
    }

    fn after(&mut self, seconds: u64) -> &'static str {
        self.now += Duration::from_secs(seconds);
        let is_finished = !self.last_write.update_from_plan(&self.plan, self.now).is_empty();
        let plan = self.admitted();
        match self.last_write.decide(&plan, self.now, POLL_INTERVAL) {
            _ if is_finished => "finished",
            Decision::Done => "done",
            Decision::Refused => "refused",
            Decision::Send => "send",
            Decision::Poll(_) | Decision::Park(_) => "wait",
            Decision::Fail(..) => "fail",
        }
    }

    fn is_busy_for(&mut self, seconds: u64) {
        self.plan.busy = Some(Wait::new("AWS"));
        assert_eq!(self.after(seconds), "wait");
        self.plan.busy = None;
    }
}

#[test]
fn a_write_that_never_shows_is_waited_for_then_reported_then_sent_again() {
    let mut conflict = Story::new();
    conflict.fails(ErrorClass::Conflict, 1);
    for mut story in [Story::accepted(None), conflict] {
        assert_eq!([119, 1, 779, 1].map(|seconds| story.after(seconds)), ["wait", "fail", "fail", "send"]);
    }
}

#[test]
fn an_operation_is_not_repeated_however_it_ended() {
    assert_eq!(Story::accepted(Some("operation")).after(86_400), "wait");
    let mut completed = Story::ended(None);
    assert_eq!([119, 1, 86_400].map(|seconds| completed.after(seconds)), ["wait", "fail", "fail"]);
    assert_eq!(Story::ended(Some("No capacity")).after(86_400), "fail");
}

#[test]
fn what_was_sent_to_a_resource_that_is_gone_does_not_hold_its_successor() {
    let mut story = Story::new();
    story.plan.facts.arn = Some("old".into());
    assert_eq!(story.fails(ErrorClass::Rejected, 3).after(0), "fail");
    story.plan.facts.arn = None;
    assert_eq!(story.after(0), "send");
}

#[test]
fn time_spent_busy_does_not_count_as_lag() {
    for mut story in [Story::accepted(None), Story::ended(None)] {
        story.is_busy_for(3600);
        assert_eq!(story.after(119), "wait");
        story.plan.facts.failure = Some("It broke.".into());
        assert_eq!(story.after(0), "fail");
    }
}

#[test]
fn a_failure_is_reported_before_it_is_retried_however_late_it_is_seen() {
    let mut story = Story::accepted(None);
    story.is_busy_for(1);
    story.plan.facts = Facts { failure: Some("It broke.".into()), ..Facts::default() };
    assert_eq!([3600, 899, 1].map(|seconds| story.after(seconds)), ["fail", "fail", "send"]);
}

#[test]
fn a_failure_from_before_the_write_is_not_the_writes() {
    let mut story = Story::accepted(None);
    story.plan.facts.failure = Some("It broke.".into());
    assert_eq!(story.after(1), "wait");
}

#[test]
fn a_step_is_finished_only_when_it_has_left_a_healthy_plan() {
    let without_step = |mut story: Story, edit: fn(&mut Plan)| {
        story.plan.steps.clear();
        edit(&mut story.plan);
        story.after(1)
    };
    assert_eq!(without_step(Story::accepted(None), |_| {}), "finished");
    assert_eq!(without_step(Story::ended(None), |_| {}), "finished");
    assert_eq!(without_step(Story::accepted(Some("operation")), |_| {}), "wait");
    assert_eq!(without_step(Story::ended(Some("No capacity")), |_| {}), "done");
    assert_eq!(without_step(Story::accepted(None), |plan| plan.facts.failure = Some("It broke.".into())), "done");
    assert_eq!(
        without_step(Story::accepted(None), |plan| plan.refusals = vec![Refusal::invalid("", "", "")]),
        "refused"
    );
}

#[test]
fn the_third_rejection_is_reported_and_tried_again_after_a_quarter_of_an_hour() {
    let mut story = Story::new();
    assert_eq!(story.fails(ErrorClass::Rejected, 2).after(0), "send");
    assert_eq!(story.fails(ErrorClass::Rejected, 1).after(899), "fail");
    assert_eq!(story.after(1), "send");
    assert_eq!(Story::new().fails(ErrorClass::Incomplete, 1).after(0), "fail");
}

#[test]
fn rejections_count_only_for_the_same_step_at_the_same_version_of_an_idle_resource() {
    let changes: [fn(&mut Story); 4] = [
        |story| story.plan.facts.current_version = Some("second".into()),
        |story| story.plan.steps[0].key = Key::of("another"),
        |story| story.is_busy_for(1),
        |story| story.last_write.forget_failures(),
    ];
    for change in changes {
        let mut story = Story::new();
        change(story.fails(ErrorClass::Rejected, 2));
        assert_eq!(story.fails(ErrorClass::Rejected, 1).after(0), "send");
        let mut story = Story::new();
        change(story.fails(ErrorClass::Rejected, 3));
        assert_eq!(story.after(0), "send");
    }
}

#[test]
fn not_yet_is_believed_for_five_minutes() {
    let mut story = Story::new();
    assert_eq!(story.fails(ErrorClass::TooSoon, 9).after(300), "send");
    assert_eq!(story.fails(ErrorClass::NotFound, 1).after(1), "send");
    assert_eq!(story.fails(ErrorClass::TooSoon, 1).after(899), "fail");
    assert_eq!(story.after(1), "send");
}

#[test]
fn a_lost_reply_delays_only_a_write_that_aws_would_take_twice() {
    let mut story = Story::new();
    assert_eq!(story.fails(ErrorClass::Unavailable, 1).after(0), "send");
    story.plan.steps[0].delivery.repeat = Repeat::NotIdempotent;
    assert_eq!(story.fails(ErrorClass::Unavailable, 1).after(9), "wait");
    assert_eq!(story.after(1), "send");
}

#[test]
fn after_a_lost_reply_the_running_operation_is_followed_and_may_be_somebody_elses() {
    for (failure, decisions) in [(None, ["send", "send"]), (Some("No capacity".into()), ["fail", "send"])] {
        let mut story = Story::new();
        story.fails(ErrorClass::Unavailable, 1).plan.facts.operation = Some("operation".into());
        assert!(story.last_write.running().is_none());
        story.is_busy_for(1);
        assert_eq!(story.last_write.operation(), Some("operation"));
        assert!(story.last_write.running().is_some());
        story.last_write.operation_ended(failure, story.now);
        assert_eq!([0, 900].map(|seconds| story.after(seconds)), decisions);
    }
}

#[test]
fn only_rejections_of_a_step_that_may_be_deferred_become_a_wait() {
    let mut story = Story::new();
    assert!(story.fails(ErrorClass::Rejected, 3).last_write.deferral.is_none());
    let mut story = Story::new();
    story.plan.steps[0].delivery.may_be_deferred = true;
    assert!(story.fails(ErrorClass::Rejected, 2).last_write.deferral.is_none());
    assert!(story.fails(ErrorClass::Rejected, 1).last_write.deferral.is_some());

    let deferred_at = |story: &mut Story| story.last_write.deferral.as_ref().map(|deferral| deferral.at.as_second());
    story.after(60);
    assert_eq!(deferred_at(story.fails(ErrorClass::Unavailable, 1)), Some(0));
    assert_eq!(deferred_at(story.fails(ErrorClass::Rejected, 1)), Some(60));
    story.last_write.accepted(story.plan.steps[0].clone(), &story.plan.facts, None, story.now);
    assert_eq!(deferred_at(&mut story), None);
    assert_eq!(deferred_at(story.fails(ErrorClass::TooSoon, 1)), Some(60));
}

#[test]
fn an_edit_earns_an_operation_without_effect_another_try() {
    let mut story = Story::ended(None);
    assert_eq!(story.after(120), "fail");
    story.last_write.forget_failures();
    assert_eq!(story.after(0), "send");
}

#[test]
fn other_steps_go_ahead_of_a_failed_one_and_do_not_earn_it_another_try() {
    let mut story = Story::ended(Some("No capacity"));
    story.plan.steps.extend([step("Restart", Impact::Restart), step("Add", Impact::None)]);
    assert_eq!((story.after(0), story.admitted().steps[0].title.as_str()), ("send", "Add"));
    story.last_write.accepted(story.plan.steps.pop().unwrap(), &story.plan.facts, Some("second".into()), story.now);
    story.is_busy_for(60);
    story.set_version("after ours");
    story.last_write.operation_ended(None, story.now);
    assert_eq!([0, 86_400].map(|seconds| story.after(seconds)), ["finished", "fail"]);
    story.set_version("after somebody else's");
    assert_eq!(story.after(0), "send");
}

#[test]
fn a_denied_step_is_tried_again_once_the_resource_has_come_to_rest() {
    let mut story = Story::new();
    assert_eq!(story.fails(ErrorClass::Denied, 1).after(86_400), "fail");
    story.last_write.forget_denials();
    assert_eq!(story.after(0), "send");
}

#[test]
fn a_revert_is_not_in_sync_while_the_reads_show_the_version_before_the_operation() {
    let mut story = Story::new();
    let step = story.plan.steps.remove(0).repeated(Repeat::Versioned);
    story.last_write.accepted(step, &story.plan.facts, Some("operation".into()), story.now);
    story.last_write.operation_ended(None, story.now);
    assert_eq!([0, 119, 1].map(|seconds| story.after(seconds)), ["wait", "wait", "finished"]);
}

#[test]
fn an_edit_does_not_forget_a_write_that_may_have_arrived() {
    let mut story = Story::accepted(None);
    story.last_write.forget_failures();
    assert_eq!(story.after(0), "wait");
    assert!(
        story.last_write.is_unseen(story.now, POLL_INTERVAL)
            && story.last_write.under_way(story.now, POLL_INTERVAL).is_some()
    );
}

#[test]
fn what_is_undone_three_times_in_a_day_waits_until_that_day_is_over() {
    let mut story = Story::new();
    for hours in [0, 1, 1] {
        assert_eq!(story.after(hours * 3600), "send");
        let step = story.plan.steps.pop().unwrap();
        story.last_write.accepted(step.clone(), &story.plan.facts, None, story.now);
        assert_eq!(story.after(0), "finished");
        story.plan.steps.push(step);
    }
    assert_eq!([0, 22 * 3600 - 1, 1].map(|seconds| story.after(seconds)), ["fail", "fail", "send"]);
}

#[test]
fn a_step_in_batches_finishes_once_even_if_the_rest_needs_no_batch() {
    let batch = |number: u8| step("Move", Impact::None).grouped(Grouping::Batch(Key::of(number)));
    let between_batches = || {
        let mut story = Story::new();
        story.last_write.accepted(batch(1), &story.plan.facts, None, story.now);
        story.plan.steps = vec![batch(2)];
        assert_eq!(story.after(1), "send");
        story.plan.steps.clear();
        story
    };
    let mut by_itself = between_batches();
    by_itself.is_busy_for(1);
    let mut by_a_batch = between_batches();
    by_a_batch.last_write.accepted(batch(2), &by_a_batch.plan.facts, None, by_a_batch.now);
    for mut story in [by_itself, by_a_batch] {
        let finished = [(); 2].map(|()| story.last_write.update_from_plan(&story.plan, story.now).len());
        assert_eq!(finished, [1, 0]);
    }
    let mut reverted = between_batches();
    reverted.last_write.forget_failures();
    assert_eq!(reverted.after(1), "done");
}
