//! The brokers' security groups, which are set on each broker's network interface.
//!
//! MSK goes on showing the groups of the create, and gives those to every new broker. So the interfaces are read from the
//! first time that the manifest differs from those, and a tag remembers that. Until then, groups set by hand are left alone.

use std::collections::BTreeSet;

use brokerkeeper_core::plan::{Chain, Change, Effect, Grouping, Impact, Key, Refusal, Step};
use brokerkeeper_core::text::joined;

use super::express::Course;
use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::model::calls::Call;
use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::observation::Interface;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::order::cut_over::CUT_OVER;
use crate::msk::cluster::order::updates::Stage;
use crate::msk::cluster::{Cluster, Observation, Observed};
use crate::msk::names::list_value;
use crate::msk::network::Placement;
use crate::msk::state_tags::StateTag;

type Groups = BTreeSet<String>;

/// A tag takes 256 characters. A longer list of groups is stored as its hash.
const LONGEST_LIST: usize = 240;
const USUAL_MOST: usize = 5;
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

/// A manifest that leaves the groups out keeps those of the oldest broker.
fn wanted(cluster: &Cluster, seen: &Observation) -> Option<Groups> {
    cluster.security_groups().or_else(|| Some(seen.interfaces.value()?.first()?.groups.clone()))
}

/// Returns the subnets and the groups to look up, if a broker is to get a group that may not exist.
pub fn to_check(cluster: &Cluster, seen: &Observation) -> Option<Placement> {
    let found = seen.cluster.as_ref().filter(|found| are_managed(cluster, found))?;
    let (first, declared) = (found.placement()?, wanted(cluster, seen)?);
    let is_lacking = seen.interfaces.value()?.iter().any(|one| !declared.is_subset(&one.groups));
    let (start, target) = cluster.start_and_target(seen)?;
    let adds_brokers = target.brokers > start.brokers || Course::of(cluster, found) == Some(Course::Start);
    (is_lacking || adds_brokers)
        .then(|| Placement { subnets: first.subnets.clone(), groups: &declared | &first.groups })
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

    fn wanted(&self) -> Option<Groups> {
        wanted(self.cluster, self.seen).filter(|_| are_managed(self.cluster, self.found))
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
        self.check(&wanted, findings);
        let plan = &mut *findings.plan;
        if !self.cluster.header.read_only {
            if !StateTag::SetGroups.fits(tags) {
                let reason = "A change of them is recorded in a tag, and the cluster has no room for one.";
                return Err(Refusal::invalid(field, reason, "Remove a tag."));
            }
            StateTag::SetGroups
                .step(arn, tags, &self.record(&wanted))
                .into_iter()
                .for_each(|step| plan.push(first, step.bookkeeping()));
        }
        let [add, remove] = self.steps(self.interfaces(), &wanted);
        // The way back must not wait for the groups of the brokers that it removes.
        let (mut own, is_going_back) = (first.clone(), Course::of(self.cluster, self.found) == Some(Course::GoBack));
        let chain = if is_going_back { &mut own } else { first };
        add.into_iter().for_each(|step| plan.push(chain, step));
        remove.into_iter().for_each(|step| plan.push(&mut chain.clone(), step));
        Ok(())
    }

    /// Returns the tag's value: a number for each new set, so that a token approves no later removal, and then the groups.
    fn record(&self, wanted: &Groups) -> String {
        let listed =
            Some(Vec::from_iter(wanted.iter().cloned()).join(" ")).filter(|listed| listed.len() <= LONGEST_LIST);
        let (stored, key) =
            (StateTag::SetGroups.value(&self.found.tags), listed.unwrap_or(Key::of(wanted).to_string()));
        let (number, of) = stored.and_then(|stored| stored.split_once(' ')).unwrap_or_default();
        format!("{} {key}", number.parse::<u64>().unwrap_or(0).saturating_add((of != key).into()))
    }

    fn check(&self, wanted: &Groups, findings: &mut Findings) {
        if let Some(crowded) = self
            .interfaces()
            .iter()
            .find(|one| !wanted.is_subset(&one.groups) && (&one.groups | wanted).len() > USUAL_MOST)
        {
            let notice = format!(
                "For a moment a broker has the old and the new groups, which are {}. EC2 takes {USUAL_MOST} unless your quota is higher, so add some in a later edit.",
                (&crowded.groups | wanted).len()
            );
            findings.notice(fields::SECURITY_GROUPS, notice);
        }
        let (Some(network), first) = (self.seen.networks.first(), &self.start.fixed.placement) else { return };
        let [subnets, groups] =
            [fields::SUBNETS, fields::SECURITY_GROUPS].map(|field| format!("{}{field}", self.prefix));
        Placement { groups: wanted.clone(), ..first.clone() }.check(network, &subnets, &groups, findings.plan);
        let gone = joined(
            first.groups.iter().filter(|id| network.as_ref().is_ok_and(|found| !found.group_vpcs.contains_key(*id))),
        );
        let reason = format!("AWS gives new brokers the groups of the create, and these no longer exist: {gone}.");
        match Course::of(self.cluster, self.found) {
            _ if gone.is_empty() => {}
            // A migration takes steps that cannot be undone before it adds any broker.
            Some(Course::Start) => {
                findings.refuse(fields::SECURITY_GROUPS, reason, format!("Ask AWS Support. {CUT_OVER}"))
            }
            _ => findings.notice(fields::SECURITY_GROUPS, format!("{reason} Adding brokers may fail.")),
        }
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
        let first = &self.start.fixed.placement.groups;
        // If the oldest broker of each zone is done, no client can still rely on the groups that new brokers came with.
        let are_done = self.interfaces().iter().take(self.start.zones() as usize).all(|old| old.groups == *wanted);
        let is_new = |one: &Interface| one.id.is_empty() || (are_done && one.groups == *first);
        let lacks_some = |one: &Interface| !wanted.is_subset(&one.groups);
        let with_added = |one: &Interface| if is_new(one) { wanted.clone() } else { &one.groups | wanted };
        let add = interfaces.iter().find(|one| lacks_some(one));
        let add = add.map(|one| step("Add security groups", Impact::None, one, &one.groups, with_added(one)));
        let left = interfaces.iter().filter(|one| !(one.groups.is_subset(wanted) || (is_new(one) && lacks_some(one))));
        let unwanted = &left.clone().flat_map(|one| one.groups.clone()).collect() - wanted;
        let remove = left.clone().next().map(|one| {
            let step = |impact| step("Remove security groups", impact, one, &(&unwanted | wanted), wanted.clone());
            if left.clone().all(is_new) {
                return step(Impact::None);
            }
            let mut step = step(Impact::Disconnect).with(Effect { of: unwanted.iter().cloned().collect(), ..CUTS_OFF });
            step.effects.extend((!unwanted.is_disjoint(first)).then_some(KEEP_FIRST));
            step.approved_with((&unwanted, self.record(wanted)))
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
