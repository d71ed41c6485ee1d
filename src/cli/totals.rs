//! Sums up a whole plan: the harm that it can do, its time and its cost.

use brokerkeeper_core::plan::{Impact, Step, StepKind};
use brokerkeeper_core::resource::Goal;
use brokerkeeper_core::text::{count, dollars, duration, joined, some_of, time};
use brokerkeeper_engine::declared::Declared;
use brokerkeeper_engine::forecast::Forecast;
use brokerkeeper_engine::report::Report;
use serde::Serialize;

/// The kinds of harm that a step can do, with the worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    Delete,
    Irreversible,
    Outage,
    Restart,
    Disconnect,
    Create,
    Other,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    /// Deletes and creates count resources, and the others count steps.
    deletes: usize,
    irreversible: usize,
    outages: usize,
    restarts: usize,
    disconnects: usize,
    creates: usize,
    other_steps: usize,
    /// The sum over the steps that have a price. It is `None` if that is zero and other steps have no price.
    monthly_cost_change: Option<f64>,
    unpriced_steps: usize,
    #[serde(flatten)]
    pub forecast: Option<Forecast>,
    #[serde(skip)]
    cents: i64,
    /// The number of `other_steps` that are bookkeeping, which the text leaves out.
    #[serde(skip)]
    unshown_steps: usize,
    /// The number of `restarts` that move partitions. They are held as restarts are, but the text names them apart.
    #[serde(skip)]
    moves: usize,
    #[serde(skip)]
    deleted: Vec<String>,
    /// The worst harm of each report, in the order of the reports.
    #[serde(skip)]
    pub worst: Vec<Harm>,
}

/// Returns how a step interrupts clients, or `None` if it does not.
fn harm_to_clients(step: &Step) -> Option<Harm> {
    match step.impact {
        Impact::Outage => Some(Harm::Outage),
        Impact::Restart => Some(Harm::Restart),
        Impact::Disconnect => Some(Harm::Disconnect),
        Impact::DataLoss if step.takes_brokers_down() => Some(Harm::Restart),
        // Other data loss is counted among the steps that cannot be undone.
        Impact::Tag | Impact::None | Impact::Repair | Impact::DataLoss => None,
    }
}

impl Totals {
    pub fn of(reports: &[Report], declared: &Declared, forecast: Option<Forecast>) -> Self {
        let mut totals = Self { forecast, ..Self::default() };
        for report in reports {
            let harms =
                harms(report, declared.header(&report.id).is_none() || declared.goal(&report.id) != Goal::Present);
            totals.worst.push(harms.iter().copied().min().unwrap_or(Harm::Other));
            totals.deleted.extend(harms.contains(&Harm::Delete).then(|| report.id.to_string()));
            let unshown = report.plan.steps.len() - super::render::shown(&report.plan.steps).len();
            totals.unshown_steps += unshown.min(harms.iter().filter(|harm| **harm == Harm::Other).count());
            totals.moves += report.plan.steps.iter().filter(|step| step.kind == StepKind::Move).count();
            harms.into_iter().for_each(|harm| *totals.count_of(harm) += 1);
        }
        let costs = || reports.iter().flat_map(|report| &report.plan.steps).map(|step| step.cost.cents());
        (totals.cents, totals.unpriced_steps) = (costs().flatten().sum(), costs().filter(Option::is_none).count());
        totals.monthly_cost_change =
            (totals.cents != 0 || totals.unpriced_steps == 0).then(|| totals.cents as f64 / 100.0);
        totals
    }

    fn count_of(&mut self, harm: Harm) -> &mut usize {
        match harm {
            Harm::Delete => &mut self.deletes,
            Harm::Irreversible => &mut self.irreversible,
            Harm::Outage => &mut self.outages,
            Harm::Restart => &mut self.restarts,
            Harm::Disconnect => &mut self.disconnects,
            Harm::Create => &mut self.creates,
            Harm::Other => &mut self.other_steps,
        }
    }

    /// Returns the summary lines, each with its heading. A plan with nothing to do has none.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let counts = [
            (self.deletes, "delete", format!(" ({})", some_of(&self.deleted))),
            (self.irreversible, "step", " that cannot be undone".to_owned()),
            (self.outages, "outage", String::new()),
            (self.restarts.saturating_sub(self.moves), "restart", String::new()),
            (self.moves, "move", " of partitions".to_owned()),
            (self.disconnects, "step", " to cut off clients".to_owned()),
            (self.creates, "create", String::new()),
            (self.other_steps - self.unshown_steps, "step", " that no client notices".to_owned()),
        ];
        let counts = joined(
            counts.iter().filter(|(number, ..)| *number > 0).map(|(number, noun, rest)| count(*number, noun) + rest),
        );
        let time = self.forecast.as_ref().map(|Forecast { start, end, needs_a_person, .. }| {
            let unless = if *needs_a_person { ", and later by as long as steps wait for a person" } else { "" };
            format!("about {}; it would end at {}{unless}.", duration(end.duration_since(*start).as_secs()), time(*end))
        });
        let cost = match (self.cents, self.unpriced_steps) {
            (0, 0) => "no change.".to_owned(),
            (0, unpriced) => format!("not known for {}.", count(unpriced, "step")),
            (cents, 0) => format!("{} a month.", dollars(cents)),
            (cents, unpriced) => format!("{} a month, and not known for {}.", dollars(cents), count(unpriced, "step")),
        };
        let has_steps = !counts.is_empty();
        let lines = [("Steps", has_steps.then(|| counts + ".")), ("Time", time), ("Cost", has_steps.then_some(cost))];
        lines.into_iter().filter_map(|(heading, text)| Some((heading, text?))).collect()
    }
}

/// Returns the harms in a resource's plan. A step that restarts brokers and cannot be undone counts as both.
fn harms(report: &Report, is_leaving: bool) -> Vec<Harm> {
    let steps = &report.plan.steps;
    let irreversible = steps.iter().filter(|step| !step.can_be_undone).map(|_| Harm::Irreversible);
    if is_leaving && steps.iter().any(|step| step.impact != Impact::Tag) {
        return steps.first().map(|_| Harm::Delete).into_iter().chain(irreversible).collect();
    } else if report.plan.goes_with_cluster && !report.state.is_error() {
        return vec![Harm::Delete];
    } else if report.plan.creates() {
        // A new user's first ACL can cut off the clients of others.
        let to_others = steps.iter().filter(|step| step.gating.needs_consent).filter_map(harm_to_clients);
        return to_others.chain([Harm::Create]).collect();
    }
    let to_clients =
        steps.iter().filter_map(|step| harm_to_clients(step).or(step.can_be_undone.then_some(Harm::Other)));
    irreversible.chain(to_clients).collect()
}
