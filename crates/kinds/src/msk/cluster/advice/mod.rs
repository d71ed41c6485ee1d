//! Sizing advice: the cheapest edit that keeps a cluster within AWS's limits with a zone lost. It does no I/O.
//!
//! 1. A cluster that is past a limit gets the cheapest size that is past none.
//! 2. One that is within them gets a cheaper size only if that has room to spare, and saves enough.
//!
//! So a size that either rule has given draws no advice from the other.

pub mod demand;
mod limits;
pub mod sizing;
#[cfg(test)]
mod tests;

use brokerkeeper_core::plan::{Change, Cost};
use brokerkeeper_core::text::{dollars, duration};
use serde::Serialize;

use super::manifest::handling::{PARTITIONS, REBALANCE};
use super::model::fields;
use super::model::scaling::{AUTOSCALING, Autoscaling};
use super::model::settings::Settings;
use super::{Cluster, Form};
use crate::msk::load::gate::{BUSIEST_CPU, BUSIEST_CPU_FOR_MOVES, is_full};
use sizing::{DAYS_AHEAD, Sizing, Usage};

/// A cheaper size may use this share of each limit.
const SHARE_WHEN_SAVING: f64 = 0.8;
/// It must save this share of the cost.
const LEAST_SAVING: f64 = 0.1;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    pub changes: Vec<Change>,
    pub because: Vec<String>,
    pub monthly_cost_change: Cost,
    #[serde(skip)]
    pub target: Settings,
}

#[derive(Debug, Default, Serialize)]
pub struct Assessment {
    /// The list has one edit at most.
    pub advice: Vec<Advice>,
    /// These sentences give the load that was measured. There are none if the cluster could not be judged.
    pub evidence: Vec<String>,
    pub notices: Vec<String>,
}

impl Assessment {
    pub fn impossible(why: impl Into<String>) -> Self {
        Self { notices: vec![why.into()], ..Self::default() }
    }
}

/// Returns whether the two differ in what advice is about.
pub fn differ_in_size(one: &Settings, other: &Settings) -> bool {
    let size =
        |all: &Settings| (all.instance_type.clone(), all.brokers, all.volume, all.throughput, all.storage_mode.clone());
    size(one) != size(other)
}

pub fn assess(cluster: &Cluster, sizing: &Sizing) -> Assessment {
    let Sizing { current, demand, .. } = *sizing;
    let (Some(usages), Some(cost)) = (sizing.usages(current), sizing.cost(current)) else {
        return Assessment::impossible(format!(
            "The limits or the price of {} are not known.",
            current.instance_type.0
        ));
    };
    let (fits, is_express) = (sizing.fits(current, 1.0), current.instance_type.is_express());
    let mut notices = Vec::new();
    let cheapest = |is_express| match fits {
        false => sizing.cheapest(is_express, 1.0),
        true if !demand.is_enough_to_shrink() || demand.hottest_cpu > BUSIEST_CPU => None,
        true => sizing.cheapest(is_express, SHARE_WHEN_SAVING).filter(|(_, new)| *new <= cost * (1.0 - LEAST_SAVING)),
    };
    let (edit, mut on_express) = (cheapest(is_express), if is_express { None } else { cheapest(true) });
    let best = edit.or_else(|| on_express.take_if(|_| !fits));
    let best_cost = best.as_ref().map_or(cost, |(_, cost)| *cost);
    if let Some((other, dollars_there)) = on_express.filter(|(_, other)| *other <= best_cost * (1.0 - LEAST_SAVING)) {
        let (brokers, change) = (brokers_of(&other), dollars(cents(dollars_there - cost)));
        notices.push(format!(
            "A new cluster of {brokers} would carry the load too, for about {change} a month. {NO_EDIT}"
        ));
    }
    if !demand.is_enough_to_shrink() {
        notices
            .push("There is too little data to tell whether a cheaper size would do. That needs two weeks.".to_owned());
    }
    if !fits && best.is_none() {
        notices.push(
            "It is past AWS's limits, and no size within the quota of brokers would do. Split it, or ask AWS for more."
                .to_owned(),
        );
    }
    let mean_disk = demand.stored * 100.0 / f64::from(current.brokers * current.volume.unwrap_or(1));
    let is_uneven = demand.hottest_cpu > BUSIEST_CPU.max(demand.peak_cpu * 1.2)
        || (is_full(Some(demand.fullest_disk)) && demand.fullest_disk > mean_disk * 1.2);
    notices.extend(is_uneven.then(|| {
        format!(
            "The load is uneven: one broker's CPU has reached {:.0}%, and one disk {:.0}%. A new value of {} evens it out, once no CPU is over {BUSIEST_CPU_FOR_MOVES}%. That may need a larger instanceType for a while.",
            demand.hottest_cpu, demand.fullest_disk, REBALANCE.key
        )
    }));
    let advice = best.map(|(target, new_cost)| Advice {
        changes: changes(cluster, current, &target),
        because: because(sizing, &usages, &target),
        monthly_cost_change: Cost::Cents(cents(new_cost - cost)),
        target,
    });
    Assessment { advice: Vec::from_iter(advice), evidence: evidence(sizing, &usages), notices }
}

const NO_EDIT: &str = "Going to Express brokers is a migration, which docs/express.md describes.";

fn cents(dollars: f64) -> i64 {
    (dollars * 100.0).round() as i64
}

fn brokers_of(cluster: &Settings) -> String {
    format!("{} x {}", cluster.brokers, cluster.instance_type.0)
}

fn changes(cluster: &Cluster, current: &Settings, target: &Settings) -> Vec<Change> {
    let prefix = if let Form::Provisioned { prefix, .. } = cluster.form { prefix } else { "spec." };
    // Added brokers stay empty, and others cannot go, unless somebody moves the partitions.
    let needs_moves = target.brokers != current.brokers && !cluster.handling.is_managed && !current.is_rebalancing();
    let moves = needs_moves.then(|| Change::setting(PARTITIONS.field(), "managed"));
    let outgrown = cluster.autoscaling.flatten().zip(target.volume).filter(|(scaling, volume)| scaling.max < *volume);
    let scaling = outgrown.map(|(Autoscaling { max, target }, volume)| {
        let [before, after] = [max, volume].map(|max| format!("max={max},target={target}"));
        Change::new(AUTOSCALING.field(), before, after)
    });
    fields::changes(prefix, current, target).map(|(_, change)| change).chain(moves).chain(scaling).collect()
}

fn against(Usage { unit, load, limit, .. }: &Usage) -> String {
    let digits = usize::from(*unit == " MiB/s");
    format!("{load:.digits$}{unit} (limit {limit:.digits$}{unit})")
}

fn evidence(Sizing { current, demand, .. }: &Sizing, usages: &[Usage]) -> Vec<String> {
    let traffic = format!(
        "Over {}, producers sent up to {:.1} MiB/s, and consumers read up to {:.1} MiB/s.",
        duration(demand.span.as_secs()),
        demand.peak_intake,
        demand.peak_output
    );
    let stored = current.volume.map(|_| {
        let (stored, daily) = (demand.stored, demand.stored_each_day);
        format!("The disks hold {stored:.0} GiB, and gain {daily:.0} GiB a day. Disk use is as it will be in {DAYS_AHEAD} days.")
    });
    let loads = Vec::from_iter(usages.iter().map(|usage| format!("{} {}", usage.what, against(usage)))).join(", ");
    let each = format!("Against AWS's limits, each of {} has: {loads}.", brokers_of(current));
    [Some(traffic), stored, Some(each)].into_iter().flatten().collect()
}

fn because(sizing: &Sizing, before: &[Usage], target: &Settings) -> Vec<String> {
    let after = sizing.usages(target).unwrap_or_default();
    let mended = before.iter().filter(|usage| usage.load > usage.limit).map(|usage| {
        let then = after
            .iter()
            .find(|other| other.what == usage.what)
            .map(|other| format!(" It would be {}.", against(other)));
        format!("A broker's {} is past AWS's limit: {}.{}", usage.what, against(usage), then.unwrap_or_default())
    });
    let mut reasons = Vec::from_iter(mended);
    let tightest = after.iter().max_by(|one, other| (one.load / one.limit).total_cmp(&(other.load / other.limit)));
    if let Some(usage) = tightest.filter(|_| reasons.is_empty()) {
        let brokers = brokers_of(target);
        reasons.push(format!(
            "The load also fits {brokers}, whose {} would be nearest to its limit: {}.",
            usage.what,
            against(usage)
        ));
    }
    if target.instance_type.is_express() != sizing.current.instance_type.is_express() {
        reasons.push(format!("No size of Standard brokers is enough. {NO_EDIT}"));
    } else if target.storage_mode != sizing.current.storage_mode {
        let topics = "give the large topics remote.storage.enable and a local.retention.ms, or the disks go on filling";
        reasons.push(format!("Tiered storage costs less than volumes that large. It cannot be undone. Then {topics}."));
    }
    reasons
}
