//! The brokers' security groups, which are set on each broker's network interface.
//!
//! MSK goes on showing the groups of the create, and gives those to every new broker. So the interfaces are read from the
//! first time that the manifest differs from those, and a tag remembers that. Until then, groups set by hand are left alone.

use std::collections::BTreeSet;

use brokerkeeper_core::plan::{Chain, Change, Effect, Grouping, Impact, Key, Refusal, Step};
use brokerkeeper_core::text::joined;

use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::model::calls::Call;
use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::observation::Interface;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::order::updates::Stage;
use crate::msk::cluster::{Cluster, Observation, Observed};
use crate::msk::names::list_value;
use crate::msk::network::Placement;
use crate::msk::state_tags::StateTag;

type Groups = BTreeSet<String>;

const CALL: &str = "ModifyNetworkInterfaceAttribute";
const CUTS_OFF: Effect = Effect::new(
    "cuts-off-clients",
    "clients, connectors and replicators that only the removed groups let in can no longer connect",
);
const KEEP_FIRST: Effect =
    Effect::new("keep-groups", "AWS still gives new brokers the groups of the create, so do not delete those");

pub fn are_managed(cluster: &Cluster, found: &Observed) -> bool {
    let Some(first) = found.settings().map(|settings| &settings.fixed.placement.groups) else { return false };
    cluster.security_groups().is_some_and(|declared| declared != *first)
        || StateTag::SetGroups.value(&found.tags).is_some()
}

/// Returns the subnets and the declared groups, if a broker is to get a group that may not exist.
pub fn to_check(cluster: &Cluster, seen: &Observation) -> Option<Placement> {
    let (found, groups) =
        (seen.cluster.as_ref().filter(|found| are_managed(cluster, found))?, cluster.security_groups()?);
    let is_lacking = seen.interfaces.value()?.iter().any(|one| !groups.is_subset(&one.groups));
    Some(Placement { subnets: found.placement()?.subnets.clone(), groups }).filter(|_| is_lacking)
}

pub struct SecurityGroups<'a> {
    pub cluster: &'a Cluster,
    pub found: &'a Observed,
    pub seen: &'a Observation,
    pub start: &'a Settings,
    pub prefix: &'a str,
}

impl SecurityGroups<'_> {
    fn interfaces(&self) -> &[Interface] {
        self.seen.interfaces.value().map_or(&[], Vec::as_slice)
    }

    /// A manifest that leaves the groups out keeps those of the oldest broker.
    fn wanted(&self) -> Option<Groups> {
        let wanted = self.cluster.security_groups().or_else(|| Some(self.interfaces().first()?.groups.clone()));
        wanted.filter(|_| are_managed(self.cluster, self.found))
    }

    /// Adds the steps for the present brokers. Those that add groups join `first`, so that no partition moves to a broker
    /// that its clients cannot reach.
    pub fn plan(&self, first: &mut Chain, findings: &mut Findings) -> Result<(), Refusal> {
        let Observed { arn, tags, .. } = self.found;
        if !are_managed(self.cluster, self.found) {
            self.note_what_was_set_by_hand(findings);
            return Ok(());
        }
        let (field, plan) = (format!("{}{}", self.prefix, fields::SECURITY_GROUPS), &mut *findings.plan);
        if let Some(hold) = self.seen.interfaces.hold("the brokers' network interfaces to be read") {
            let step =
                Step::new("Compare the security groups", "DescribeNetworkInterfaces", Impact::None, arn, Vec::new());
            plan.push(&mut first.clone(), step.held(Some(hold)));
            return Ok(());
        }
        let Some(wanted) = self.wanted() else { return Ok(()) };
        if let Some((placement, network)) = to_check(self.cluster, self.seen).zip(self.seen.networks.first()) {
            placement.check(network, &format!("{}{}", self.prefix, fields::SUBNETS), &field, plan);
        }
        if !self.cluster.header.read_only {
            if !StateTag::SetGroups.fits(tags) {
                let reason = "A change of them is recorded in a tag, and the cluster has no room for one.";
                return Err(Refusal::invalid(field, reason, "Remove a tag."));
            }
            StateTag::SetGroups
                .step(arn, tags, "true")
                .into_iter()
                .for_each(|step| plan.push(first, step.bookkeeping()));
        }
        let [add, remove] = self.steps(self.interfaces(), &wanted);
        add.into_iter().for_each(|step| plan.push(first, step));
        remove.into_iter().for_each(|step| plan.push(&mut first.clone(), step));
        Ok(())
    }

    fn note_what_was_set_by_hand(&self, findings: &mut Findings) {
        let first = &self.start.fixed.placement.groups;
        if let Some(other) = self.interfaces().iter().find(|one| one.groups != *first) {
            let notice = format!(
                "Broker {} has {}, set by hand. Write those, and every broker gets them.",
                other.broker,
                joined(&other.groups)
            );
            findings.notice(fields::SECURITY_GROUPS, notice);
        }
    }

    /// Returns the step that adds groups and the one that then removes others. Each goes an interface at a time.
    fn steps(&self, interfaces: &[Interface], wanted: &Groups) -> [Option<Step>; 2] {
        let step = |title: &str, impact, one: &Interface, from: &Groups, to: Groups| {
            let change =
                Change::new(format!("{}{}", self.prefix, fields::SECURITY_GROUPS), list_value(from), list_value(&to));
            let batch = Grouping::Batch(Key::of((&one.id, &to)));
            let step =
                Step::new(title, CALL, impact, (&self.found.arn, title, wanted), Vec::new()).showing(vec![change]);
            let call = (!one.id.is_empty()).then(|| Call::SetGroups { interface: one.id.clone(), groups: to });
            step.grouped(batch).instant().sending(call)
        };
        let lacking = interfaces.iter().find(|one| !wanted.is_subset(&one.groups));
        let add = lacking.map(|one| step("Add security groups", Impact::None, one, &one.groups, &one.groups | wanted));
        let unwanted = &interfaces.iter().flat_map(|one| one.groups.clone()).collect() - wanted;
        let remove = interfaces.iter().find(|one| !one.groups.is_subset(wanted)).map(|one| {
            let mut step =
                step("Remove security groups", Impact::Disconnect, one, &(&unwanted | wanted), wanted.clone());
            step = step.with(Effect { of: unwanted.iter().cloned().collect(), ..CUTS_OFF }).approved_with(&unwanted);
            let first = &self.start.fixed.placement.groups;
            if unwanted.is_disjoint(first) { step } else { step.with(KEEP_FIRST) }
        });
        [add, remove]
    }

    /// Puts the steps for new brokers after each stage that adds some.
    pub fn follow_new_brokers(&self, stages: Vec<Stage>) -> Vec<Stage> {
        let Some(wanted) = self.wanted() else { return stages };
        let new = [Interface { id: String::new(), broker: 0, groups: self.start.fixed.placement.groups.clone() }];
        let (mut all, mut brokers) = (Vec::new(), self.start.brokers);
        for stage in stages {
            let after = stage.after.clone();
            all.push(stage);
            if after.brokers > std::mem::replace(&mut brokers, after.brokers) && !self.found.has_mixed_brokers() {
                all.extend(self.steps(&new, &wanted).into_iter().flatten().map(|mut step| {
                    step.because.push("AWS gives new brokers the groups of the create.".to_owned());
                    Stage::new(step, after.clone())
                }));
            }
        }
        all
    }
}
