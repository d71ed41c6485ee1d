//! The migration from Standard to Express brokers, in place. The phase follows from the cluster's instance type.
//!
//!     Standard ─► 3.9 on KRaft ─► assessed ─► mixed ─► topics on Express ─► (approval) ─► Express ─► the rest of the edit
//!         ▲                                     │              │
//!         └──── topics back on Standard ◄───────┴─ a revert ◄──┘
//!
//! AWS takes no other update while the brokers are mixed, so an edit's other changes go first where they can. A tag marks
//! the migration as ours. Without it, a manifest with the Standard type may just be older than a migration made by hand.

mod assessment;
mod blockers;
mod migration;
mod steps;

use brokerkeeper_core::plan::{Chain, Hold, Refusal, Step, Wait};
use brokerkeeper_core::text::some_of;

use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::model::values::{InstanceType, KafkaVersion, Rebalancing};
use crate::msk::cluster::order::migration::ALLOW_MIGRATION;
use crate::msk::cluster::order::updates::Stage;
use crate::msk::cluster::{Cluster, Observation, Observed};
use crate::msk::state_tags::StateTag;

pub use blockers::FACTOR;
pub use migration::Migration;
use migration::VERSION;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Course {
    /// The brokers are Standard, and the manifest has an Express type.
    Start,
    Finish,
    GoBack,
    /// The brokers are mixed, and the manifest allows neither way out.
    Wait,
}

impl Course {
    pub fn of(cluster: &Cluster, found: &Observed) -> Option<Self> {
        let now = &found.settings()?.instance_type;
        let declared = cluster.provisioned().and_then(|spec| spec.broker_node_group_info.instance_type.as_ref());
        let is_ours = StateTag::ExpressMigration.value(&found.tags).is_some();
        match declared {
            Some(declared) if !now.is_mixed() => (declared.is_express() && !now.is_express()).then_some(Self::Start),
            Some(declared) if declared.is_express() && cluster.migrations.express => Some(Self::Finish),
            Some(declared) if declared.is_standard() && is_ours => Some(Self::GoBack),
            _ => now.is_mixed().then_some(Self::Wait),
        }
    }
}

pub fn wait(start: &Settings) -> Wait {
    Wait::new(format!(
        "its move to Express brokers to be ended in AWS, or here with an Express type and {}=express (they are {})",
        ALLOW_MIGRATION.key, start.instance_type.0
    ))
}

/// Returns the step that sets the tag, or that removes it once the brokers are of one type and are to stay so.
pub fn mark(course: Option<Course>, found: &Observed, chain: &mut Chain) -> Result<Option<Step>, Refusal> {
    let (tag, Observed { arn, tags, .. }) = (StateTag::ExpressMigration, found);
    Ok(match course {
        Some(Course::Start | Course::Finish) if !tag.fits(tags) => {
            let reason = "The migration is recorded in a tag, and the cluster has no room for one.";
            return Err(Refusal::invalid(ALLOW_MIGRATION.field(), reason, "Remove a tag."));
        }
        Some(Course::Start | Course::Finish) => tag.step(arn, tags, "true").map(|step| chain.link(step.bookkeeping())),
        Some(Course::GoBack | Course::Wait) => None,
        None => tag.removal(arn, tags).map(|step| step.bookkeeping().independent()),
    })
}

/// Returns the settings of a mixed cluster's Standard half, and the type of its Express brokers.
pub fn halves(mixed: &Settings, seen: &Observation) -> Option<(Settings, InstanceType)> {
    let (instance_type, express) = mixed.instance_type.halves()?;
    // AWS does not say whether it counts both sets of brokers, so the nodes decide once they are read.
    let guess = if mixed.brokers.is_multiple_of(6) { mixed.brokers / 2 } else { mixed.brokers };
    let brokers = seen.migration.mixed.value().map_or(guess, |mixed| mixed.standard_brokers);
    Some((Settings { instance_type, brokers, ..mixed.clone() }, express))
}

/// Returns the settings that the cluster needs before Express brokers are added, and the type of those.
///
/// They have the Standard brokers' size and number, so capacity grows before the migration and shrinks after it.
pub fn departure(start: &Settings, target: &Settings) -> (Settings, InstanceType) {
    let (now, wanted) = (&start.instance_type, &target.instance_type);
    let instance_type = match now.is_smaller_than(wanted) {
        true => InstanceType::of("kafka", if now.is_t3() { "m5" } else { now.family() }, wanted),
        false => now.clone(),
    };
    let express = InstanceType::of("express", wanted.family(), &instance_type);
    let settings = Settings {
        kafka_version: KafkaVersion(VERSION.to_owned()),
        instance_type,
        brokers: start.brokers.max(target.brokers),
        volume: start.volume,
        throughput: start.throughput,
        rebalancing: None,
        ..target.clone()
    };
    (settings, express)
}

/// Returns the settings that the last step leaves.
pub fn arrival(standard: &Settings, express: &InstanceType) -> Settings {
    let (instance_type, rebalancing) = (express.clone(), Some(Rebalancing::Paused));
    Settings { instance_type, volume: None, throughput: None, rebalancing, ..standard.clone() }
}

impl Migration<'_> {
    /// Adds the refusals for all that would block the migration, and returns the hold for what other manifests will mend.
    pub fn check(&self, start: &Settings, target: &Settings, findings: &mut Findings) -> Option<Hold> {
        blockers::of_cluster(self, start, target, findings);
        if !findings.plan.refusals.is_empty() {
            return None;
        }
        if !self.cluster.migrations.express {
            let value = if start.kafka_version.is_kraft() { "express" } else { "kraft,express" };
            findings.refuse(
                fields::INSTANCE_TYPE,
                "Going between Standard and Express brokers moves every topic. That takes hours, and both sets of brokers are billed until you approve the last step, which cannot be undone.",
                format!("If that is meant, annotate it with {}={value}.", ALLOW_MIGRATION.key),
            );
        }
        blockers::of_configuration(self, findings);
        let unread = self.seen.migration.assessments.hold("the assessments to be read");
        blockers::of_topics(self, start, findings).or(unread)
    }

    /// Returns the steps from the assessment to the last one. `earlier` has the steps that make the cluster ready.
    pub fn start(&self, earlier: &[Stage], findings: &mut Findings) -> Vec<Stage> {
        let (assessing, hold) = assessment::steps(self, earlier.is_empty(), findings);
        let is_next = earlier.is_empty() && assessing.is_empty();
        let occasion = self.completed_operations();
        let mut stages = Vec::from_iter(assessing.into_iter().map(|step| Stage::new(step, self.standard.clone())));
        stages.push(Stage::new(self.add_brokers(findings.prefix, is_next, occasion).held(hold), self.mixed()));
        stages.extend(self.end(findings.prefix, true, occasion + 1));
        stages
    }

    /// Returns the steps that leave only the Express brokers of a mixed cluster, or only its Standard ones.
    pub fn finish(&self, is_to_express: bool, findings: &mut Findings) -> Vec<Stage> {
        let declared = self.cluster.provisioned().and_then(|spec| spec.broker_node_group_info.instance_type.as_ref());
        declared
            .filter(|declared| is_to_express && *declared != self.express)
            .inspect(|declared| blockers::of_type(declared, findings));
        if let Some(mixed) = self.seen.migration.mixed.value().filter(|mixed| !mixed.on_standard.is_empty()) {
            let left = Vec::from_iter(&mixed.on_standard);
            findings.notice(
                fields::INSTANCE_TYPE,
                format!("These topics are on the Standard brokers: {}.", some_of(&left)),
            );
        }
        self.end(findings.prefix, is_to_express, self.completed_operations())
    }
}
