//! Runs the simulator's scenarios against the account that the SDK is configured for.

use std::sync::Arc;

use brokerkeeper_aws::client::{Aws, Writer};
use brokerkeeper_aws::conformance::{Setup, Stage};
use brokerkeeper_aws::{probes, scenarios};
use brokerkeeper_core::manifest::{Manifests, Problems};
use brokerkeeper_core::plan::{Hold, State};
use brokerkeeper_core::resource::Goal;
use brokerkeeper_core::text::joined;
use brokerkeeper_engine::declared::Declared;
use brokerkeeper_engine::engine::Engine;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_engine::report::Report;
use brokerkeeper_engine::scheduler::{StopPolicy, converge};
use brokerkeeper_engine::survey::{Purpose, survey};
use serde::Serialize;

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub failure: Option<String>,
}

pub struct Run {
    pub engine: Arc<Engine>,
    pub aws: Arc<Aws>,
    pub setup: Setup,
    pub checks: Vec<Check>,
}

pub fn manifests(setup: &Setup, stage: Stage) -> Result<Manifests, Problems> {
    brokerkeeper_kinds::load(scenarios(setup, stage).map(|scenario| scenario.source()))
}

fn all_done(reports: &[Report]) -> Result<(), String> {
    let describe = |report: &Report| {
        let details =
            report.error.clone().unwrap_or_else(|| joined(&report.plan.refusals) + &joined(&report.plan.steps));
        format!("{} is {}: {details}", report.id, report.state.label())
    };
    let unfinished: Vec<String> = reports.iter().filter(|report| !report.state.is_done()).map(describe).collect();
    if unfinished.is_empty() { Ok(()) } else { Err(unfinished.join(" ")) }
}

/// Returns the ARN and the version of the provisioned cluster.
fn cluster_in(reports: &[Report]) -> Option<(String, String)> {
    let facts = &reports.iter().find(|report| report.id.kind == "Cluster")?.plan.facts;
    facts.arn.clone().zip(facts.current_version.clone())
}

impl Run {
    /// Records a check. Returns `None` if it failed, so that `?` stops the run.
    fn record(&mut self, name: &'static str, result: Result<(), String>) -> Option<()> {
        self.checks.push(Check { name, failure: result.clone().err() });
        result.ok()
    }

    async fn converge(&self, stage: Stage, goal: Goal, policy: StopPolicy, permit: &Permit) -> Option<Vec<Report>> {
        Some(
            converge(&self.engine, Declared::of(&manifests(&self.setup, stage).ok()?.resources, goal), policy, permit)
                .await,
        )
    }

    async fn survey(&self, stage: Stage, goal: Goal) -> Option<Vec<Report>> {
        Some(
            survey(&self.engine, &Declared::of(&manifests(&self.setup, stage).ok()?.resources, goal), Purpose::Plan)
                .await,
        )
    }

    /// Runs the scenarios. It stops at the first failure that later ones depend on, or when the permit ends.
    pub async fn play(&mut self, permit: &Permit) -> Option<()> {
        let created = self.converge(Stage::Created, Goal::Present, StopPolicy::AtRest, permit).await?;
        self.record("every kind is created", all_done(&created))?;
        let read_back = self.survey(Stage::Created, Goal::Present).await?;
        self.record("what was created reads back as declared", all_done(&read_back));
        let edited = self.converge(Stage::Edited, Goal::Present, StopPolicy::AtRest, permit).await?;
        self.record("one edit of many fields converges", all_done(&edited))?;
        let read_back = self.survey(Stage::Edited, Goal::Present).await?;
        self.record("what was edited reads back as declared", all_done(&read_back));

        let (aws, (arn, first_version)) = (self.aws.clone(), cluster_in(&created)?);
        let aws = Writer { aws: &aws, permit };
        self.record("a stale version is rejected", probes::update_is_rejected(&aws, &arn, &first_version).await)?;
        let (_, version) = cluster_in(&edited)?;
        let no_change = probes::empty_update_is_rejected(&aws, &arn, &version).await;
        self.record("an update that changes nothing is rejected", no_change)?;
        let unknown_type = probes::unknown_type_is_rejected(&aws, &arn, &version).await;
        self.record("an unknown instance type is rejected at once", unknown_type)?;
        let two_settings = probes::two_connectivity_settings_are_rejected(&aws, &arn, &version).await;
        self.record("two connectivity settings in one call are rejected", two_settings)?;
        let pause = self.engine.poll_interval;
        let replaces = probes::update_of_a_topic_replaces_its_configs(&aws, &arn, pause).await;
        self.record("an update of a topic replaces its configs, and does not merge them", replaces);
        self.record("a topic's name is created once", probes::second_topic_is_rejected(&aws, &arn).await);
        let removal = probes::removal_of_brokers_is_rejected(&aws, &arn, &version, self.setup.subnets.len()).await;
        self.record("brokers that hold partitions are not removed", removal)?;
        self.record("a topic is deleted", probes::topic_is_deleted(&aws, &arn, pause).await)?;
        let listed = probes::parameter_is_listed_at_once(&aws, &self.setup.run).await;
        self.record("a new parameter is listed at once", listed);
        let migrated = self.converge(Stage::Migrated, Goal::Present, StopPolicy::AtRest, permit).await?;
        if self.setup.migrates() {
            self.record("the cluster moves from ZooKeeper to KRaft", all_done(&migrated))?;
        }
        if self.setup.express {
            self.move_to_express(permit).await?;
        }

        let connected = self.converge(Stage::Connected, Goal::Present, StopPolicy::AtRest, permit).await?;
        if self.setup.connects() {
            self.record("what connects to the cluster is created", all_done(&connected))?;
            self.record("that reads back as declared", all_done(&self.survey(Stage::Connected, Goal::Present).await?));
        }

        let (_, idle_version) = cluster_in(&connected)?;
        let busy = self.converge(Stage::Busy, Goal::Present, StopPolicy::NoWait, permit).await?;
        let is_busy = busy.iter().any(|report| report.state == State::Waiting && report.running.is_some());
        self.record("an update is started", is_busy.then_some(()).ok_or_else(|| "None is running.".to_owned()))?;
        // The cluster's description may lag behind the update.
        tokio::time::sleep(self.engine.poll_interval).await;
        let (_, version) = cluster_in(&self.survey(Stage::Busy, Goal::Present).await?)?;
        let has_changed = (version != idle_version).then_some(()).ok_or_else(|| "It is the same.".to_owned());
        self.record("the version changes as soon as an update is accepted", has_changed);
        self.record("a busy cluster takes no update", probes::update_is_rejected(&aws, &arn, &version).await);
        self.record("a busy cluster takes no delete", probes::delete_is_rejected(&aws, &arn, &version).await)
    }

    async fn move_to_express(&mut self, permit: &Permit) -> Option<()> {
        let mixed = self.converge(Stage::OnExpress, Goal::Present, StopPolicy::UntilHeld, permit).await?;
        let token = mixed.iter().flat_map(|report| report.plan.holds()).find_map(|hold| match hold {
            Hold::Approval { token } => Some(token.to_string()),
            _ => None,
        });
        let has_moved = token.as_ref().map(drop).ok_or_else(|| all_done(&mixed).err().unwrap_or_default());
        self.record("the cluster is assessed, and its topics move to new Express brokers", has_moved)?;
        self.setup.approval = token?;
        let ended = self.converge(Stage::OnExpress, Goal::Present, StopPolicy::AtRest, permit).await?;
        self.record("the Standard brokers are removed", all_done(&ended))
    }

    /// Deletes what the run created. It has its own permit, so the signal that stopped the scenarios does not stop it.
    pub async fn clean_up(&mut self) -> Option<()> {
        // What was created a moment ago may not be listed yet.
        tokio::time::sleep(self.engine.poll_interval).await;
        let deleted = self.converge(Stage::Busy, Goal::Absent, StopPolicy::AtRest, &Permit::unlimited()).await?;
        let left = self.survey(Stage::Busy, Goal::Absent).await?;
        self.record("everything is deleted, after any running update", all_done(&deleted).and(all_done(&left)))
    }
}
