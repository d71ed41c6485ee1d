//! Picks out of a report what is worth telling a person.

use brokerkeeper_core::plan::{Hold, Key, Outlook, Step};
use brokerkeeper_core::resource::ResourceId;
use brokerkeeper_core::text::{count, some_of};
use brokerkeeper_engine::report::{Event, Report};
use jiff::SignedDuration;
use serde::Serialize;

/// A cluster that is unhealthy for longer than this is reported. A broker that restarts for a patch is back sooner.
const LONGEST_SICKNESS: SignedDuration = SignedDuration::from_mins(30);

/// The reasons to notify, with the most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Occasion {
    Failed,
    Hangs,
    Expires,
    NeedsApproval,
    Finished,
}

#[derive(Serialize)]
pub struct News {
    pub event: Occasion,
    #[serde(flatten)]
    pub about: Option<ResourceId>,
    pub text: String,
    /// Identifies the news, so that it is not sent twice.
    #[serde(skip)]
    pub key: Key,
}

impl News {
    pub fn of_the_run(text: &str) -> Self {
        Self { event: Occasion::Failed, about: None, text: text.replace('\n', " "), key: Key::of(text) }
    }

    fn about(report: &Report, event: Occasion, text: String) -> Self {
        Self { event, about: Some(report.id.clone()), key: Key::of(&text), text }
    }

    pub fn of_progress(report: &Report, event: &Event) -> Option<Self> {
        let news = |occasion, text| Some(Self::about(report, occasion, text));
        match event {
            Event::Failed(error) => news(Occasion::Failed, format!("failed: {error}")),
            Event::Settled if report.state.is_error() => {
                news(Occasion::Failed, format!("{}: {}", report.state.label(), report.reason()))
            }
            Event::Settled if !report.done.is_empty() => {
                let titles: Vec<_> = report.done.iter().map(|step| &step.title).collect();
                let (state, steps) = (report.state.label(), count(titles.len(), "step"));
                news(Occasion::Finished, format!("finished, and is {state} after {steps}: {}.", some_of(&titles)))
            }
            Event::Looked => Self::of_hang(report).or_else(|| Self::of_hold(report)),
            _ => None,
        }
    }

    fn of_hang(report: &Report) -> Option<Self> {
        let now = report.read_at?;
        if let Some(activity) = report.plan.facts.activity.as_ref().filter(|activity| activity.is_overdue(now)) {
            let text = format!("hangs: {}.", activity.in_words(Some(now)));
            return Some(Self { key: Key::of(activity.started), ..Self::about(report, Occasion::Hangs, text) });
        }
        let has_lasted = report.sick_since.is_some_and(|since| now.duration_since(since) > LONGEST_SICKNESS);
        let reason = report.plan.steps.first()?.holds.iter().find_map(|hold| match hold {
            Hold::Health { reason, needs_a_person } if has_lasted || *needs_a_person => Some(reason),
            _ => None,
        })?;
        // The key is fixed, because the reason may count partitions and a new count is not a new problem.
        let text = format!("hangs: It is waiting for {reason}.");
        Some(Self { key: Key::of("health"), ..Self::about(report, Occasion::Hangs, text) })
    }

    fn of_hold(report: &Report) -> Option<Self> {
        if report.plan.facts.activity.is_some() || report.plan.busy.is_some() {
            return None;
        } else if let Some(hold) = report.fleet_hold().filter(|hold| hold.outlook == Outlook::Stopped) {
            return Some(Self::about(report, Occasion::Failed, format!("failed: It is stopped by {}.", hold.reason)));
        }
        let approval =
            |step: &Step| step.holds.iter().find(|hold| matches!(hold, Hold::Approval { .. })).map(Hold::wait);
        let wait = report.plan.steps.iter().find_map(approval)?;
        let held: Vec<_> =
            report.plan.steps.iter().filter(|step| approval(step).is_some()).map(Step::in_words).collect();
        let text = format!("is waiting for {wait} It would: {}.", held.join(". "));
        Some(Self { key: Key::of(wait.to_string()), ..Self::about(report, Occasion::NeedsApproval, text) })
    }

    /// Returns the expiry warnings. A file's text changes when it expires, so it is sent once before and once after.
    pub fn of_expiries(report: &Report) -> Vec<Self> {
        let Some(now) = report.read_at else { return Vec::new() };
        let due = report.plan.facts.expiries.iter().filter(|expiry| expiry.renew_from <= now);
        due.map(|expiry| Self::about(report, Occasion::Expires, format!("{}.", expiry.in_words(now)))).collect()
    }
}
