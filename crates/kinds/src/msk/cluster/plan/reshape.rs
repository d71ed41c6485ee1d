//! The operations that take an existing provisioned cluster to its manifest, through a migration if one is needed.

use brokerkeeper_core::plan::Plan;

use super::express::{self, Course, Migration};
use super::{Planner, contents, notices};
use crate::msk::cluster::Observed;
use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::manifest::spec::ProvisionedSpec;
use crate::msk::cluster::manifest::target;
use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::order::cut_over::CUT_OVER;
use crate::msk::cluster::order::rules::Transition;
use crate::msk::cluster::order::updates::Stage;
use crate::msk::cluster::order::{doubts, lockdown, migration};

impl Planner<'_> {
    pub fn reshape(
        &self,
        spec: &ProvisionedSpec,
        found: &Observed,
        shown: &Settings,
        findings: &mut Findings,
    ) -> Vec<Stage> {
        let Self { cluster, seen, context } = *self;
        let (course, halves) = (Course::of(cluster, found), express::halves(shown, seen));
        if course == Some(Course::Wait) {
            return Vec::new();
        }
        let start = halves.as_ref().map_or(shown, |(standard, _)| standard);
        let start = &Settings { is_zookeeper_closed: seen.has_closed_zookeeper, ..start.clone() };
        let target = target::of(spec, seen.followed_revision(), start, findings);
        let staying =
            Settings { throughput: start.throughput.filter(|_| !target.instance_type.is_express()), ..start.clone() };
        target::note_what_is_left_on(spec, cluster.follows.is_some(), &staying, findings);
        notices::of_target(&target, seen, findings);
        if start.instance_type.is_express() && target.instance_type.is_standard() {
            let help = format!("Write {} again. {CUT_OVER}", start.instance_type.0);
            findings.refuse(fields::INSTANCE_TYPE, "Between Standard and Express brokers there is no way back.", help);
            return Vec::new();
        }
        let (ready, express) =
            halves.map_or_else(|| express::departure(start, &target), |(_, express)| (start.clone(), express));
        let migration = Migration { cluster, found, seen, context, standard: &ready, express: &express };
        let hold = (course == Some(Course::Start)).then(|| migration.check(start, &target, findings)).flatten();
        migration::refuse_unless_allowed(start, &target, cluster.migrations.kraft, findings);
        let whole = Transition { before: start, after: &target, target: &target, knowledge: &seen.knowledge };
        lockdown::refuse_if_nobody_could_write_acls(cluster, whole, context, findings);
        contents::check_update(cluster, [start, &target], seen, context, findings);

        let mut stages = match course {
            Some(Course::Start) if !findings.plan.refusals.is_empty() => Vec::new(),
            Some(Course::Start) => {
                let mut stages = self.between(start, &ready, findings);
                stages.extend(migration.start(&stages, findings));
                stages.iter_mut().take(1).for_each(|stage| stage.step.holds.extend(hold.clone()));
                stages
            }
            Some(course) => migration.finish(course == Course::Finish, findings),
            None => self.between(start, &target, findings),
        };
        if let Some(arrived) = stages.last().map(|last| last.after.clone()).filter(|_| course.is_some()) {
            let target =
                Settings { rebalancing: target.rebalancing.clone().or(arrived.rebalancing.clone()), ..target.clone() };
            for mut stage in self.between(&arrived, &target, findings) {
                stage.step.because = vec!["AWS takes it only once the brokers are of one type.".to_owned()];
                stage.step.delivery.action = None;
                stages.push(stage);
            }
        }
        if findings.plan.facts.operation.is_some() && start.fixed == target.fixed {
            // The running operation is about to change the values that these refusals rest on.
            let Plan { refusals, notices, .. } = &mut *findings.plan;
            for refusal in refusals.drain(..) {
                notices.push(format!("Unless the running operation changes it, this will be refused: {refusal}"));
            }
        }
        stages
    }

    fn between(&self, start: &Settings, target: &Settings, findings: &mut Findings) -> Vec<Stage> {
        let doubtful = doubts::note(start, target, &self.seen.knowledge, findings);
        self.stages(start, target, &doubtful, findings)
    }
}
