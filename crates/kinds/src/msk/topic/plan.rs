//! The planner of a topic. It does no I/O.

use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{Cause, Change, Context, Effect, Facts, Health, Hold, Impact, Plan, Refusal, Step, Wait};
use brokerkeeper_core::resource::{Conflict, Goal, Resource};

use super::calls::{Call, Write, arn_of};
use super::config_steps::{self, Difference};
use super::configs::{self, MIN_IN_SYNC};
use super::observation::{Observation, Observed, Route};
use super::planner::Planner;
use super::profile::{KAFKA_4, Profile};
use super::rules::{self, Outcome};
use super::{Topic, collision_key, configs_of_new_topic, replicas};
use crate::msk::contents::record::{Edits, Entry, Subject};
use crate::msk::contents::{Gates, RecordedClaim};
use crate::msk::team::tenancy::Teams;

const REORDERS_KEYS: Effect = Effect::new(
    "reorders-keys",
    "a key may go to another partition from then on, so its new records can be read before its old ones",
);

pub fn plan(topic: &Topic, seen: &Observation, context: &Context) -> Plan {
    let (header, host, mut plan) = (&topic.header, &seen.host, Plan::default());
    let now = host.cluster.as_ref().map(|found| Profile::of(found, seen.properties.as_ref(), &seen.inherited));
    let claim = RecordedClaim { subject: topic.subject(), header, host, record: &seen.record, context };
    let teams = Teams::of(host, &seen.record, context);
    let planner = Planner { topic, seen, context, claim, teams, now: now.unwrap_or_default() };
    if let Some((cluster, found)) = host.live().zip(seen.topic.as_ref()) {
        plan.facts.arn = Some(arn_of(&cluster.arn, &topic.name));
        plan.facts.state = Some(found.transition.clone().unwrap_or_else(|| "ACTIVE".to_owned()));
        plan.busy = found.transition.as_ref().map(|state| Wait::new(format!("the topic to leave the state {state}")));
    }
    plan.busy = plan
        .busy
        .or_else(|| host.busy().filter(|_| seen.route == Route::None))
        .or_else(|| {
            topic.while_login_is_behind(context).filter(|_| seen.route == Route::None && host.active().is_some())
        })
        .or_else(|| planner.while_reads_are_stale());
    plan.is_unread = plan.busy.is_some();
    if replicas::is_under_way(host, &topic.name) {
        plan.facts.health = Health::Disrupted;
    }
    let mut plan = plan.after(|plan| {
        let result = if context.goal == Goal::Present { planner.keep(plan) } else { planner.remove(plan) };
        let is_urgent = topic.urgency.holds(planner.claim.entry().and_then(|entry| entry.urgent.as_ref()), plan);
        result.and_then(|()| Gates { header, host, context, is_urgent }.apply(plan))
    });
    if context.goal == Goal::Present {
        planner.store_guards_first(&mut plan);
    }
    // A refusal must not tell a stranger what the cluster has.
    if planner.tenant().is_err() && !planner.claim.is_ours() {
        plan.facts = Facts::default();
    } else {
        replicas::clear_up(&planner, &mut plan);
    }
    plan.facts.team = planner.teams.tenant(header).ok().flatten().map(|tenant| tenant.facts(host, context));
    plan
}

impl Planner<'_> {
    pub(super) fn step(&self, title: &str, call: &'static str, impact: Impact, changes: Vec<Change>) -> Step {
        let Topic { header, link, .. } = self.topic;
        // A create can follow that of the cluster, which has no ARN yet.
        let arn = self.seen.host.live().filter(|_| self.seen.topic.is_some()).map(|cluster| &cluster.arn);
        let thing = (self.context.location(header, []), link.name(self.context.peers), arn);
        Step::new(title, call, impact, thing, changes).instant()
    }

    /// Builds a write. The ownership entry becomes `during` just before it, and `afterwards` once it is accepted.
    pub(super) fn call(&self, write: Write, during: Option<Entry>, afterwards: Option<Entry>) -> Option<Call> {
        let is_by_aws = self.is_by_aws();
        let before =
            self.claim.edit(if is_by_aws { during.map(|entry| self.with_write_by_aws(entry)) } else { during });
        // AWS answers before the write is done, so only a later look can give anything up.
        let after = Some(before.then(afterwards)).filter(|after| !is_by_aws && after.from != after.to);
        let access = self.seen.host.access(self.topic.login.as_ref())?;
        let edits = Edits { before: vec![before], after: Vec::from_iter(after) };
        Some(Call { access, is_by_aws, name: self.topic.name.clone(), write, edits })
    }

    /// Returns the ownership entry with the manifest's owner and guards, and the rest as it is stored.
    pub(super) fn wanted_entry(&self) -> Entry {
        let (Topic { header, deletion_policy, login, urgency, .. }, stored) = (self.topic, self.claim.entry());
        Entry {
            deletion_policy: deletion_policy.clone(),
            configs: stored.map(|entry| entry.configs.clone()).unwrap_or_default(),
            login: self.seen.host.login(login.as_ref()).cloned(),
            urgent: urgency.to_store(stored.and_then(|entry| entry.urgent.as_ref())),
            write_by_aws: stored.and_then(|entry| entry.write_by_aws.clone()),
            shared_with: stored.map(|entry| entry.shared_with.clone()).unwrap_or_default(),
            ..Entry::of(header, self.context.owner, stored)
        }
    }

    /// Returns the fields in which the topic differs from the manifest.
    pub(super) fn differences(&self, found: &Observed) -> Vec<String> {
        let Topic { name, partitions, factor, configs, .. } = self.topic;
        let all = configs::laid_over(&self.now.inherited, &configs::all_plain(&found.configs));
        let of_configs = configs::all_plain(configs).into_iter().filter(|(name, value)| all.get(name) != Some(value));
        // Partitions differ in their replica counts during a change of factor, so one that is under way matches.
        let has_factor =
            factor.is_none_or(|factor| found.factors == [factor; 2]) || replicas::is_under_way(&self.seen.host, name);
        let others = [
            ("spec.partitions", partitions.is_none_or(|count| count == found.partitions)),
            ("spec.replicationFactor", has_factor),
        ];
        let others = others.into_iter().filter(|(_, matches)| !matches).map(|(field, _)| field.to_owned());
        others.chain(of_configs.map(|(name, _)| format!("spec.configs.{name}"))).collect()
    }

    fn keep(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (Self { claim, context, .. }, host, header) = (self, &self.seen.host, &self.topic.header);
        host.check_named()?;
        host.check_is_beside(header, context)?;
        if claim.is_handed_over() {
            return ownership::note_hand_over(header, context, plan);
        }
        let tenant = self.tenant()?;
        claim.check_is_alone()?;
        let is_owned = claim.check_owner()?;
        claim.check_guards_are_stored(plan);
        plan.notices.extend(self.former_names().map(|former| format!(
            "A topic cannot be renamed: {former} stays as it is, with its records. To keep or delete it, give it a manifest of its own."
        )));
        match &self.seen.topic {
            _ if plan.busy.is_some() => {}
            None => self.create(plan)?,
            Some(found) => {
                let result = self.update(found, is_owned, plan);
                plan.refusals.extend(result.err());
            }
        }
        if plan.busy.is_none() {
            tenant.into_iter().for_each(|tenant| self.check_limits(tenant, plan));
            plan.steps.extend(claim.guard_removal_step());
            self.keep_shares(plan)?;
        }
        let hold = host.hold(context)?;
        plan.steps.iter_mut().for_each(|step| step.holds.extend(hold.clone()));
        tenant.into_iter().for_each(|tenant| tenant.hold(&mut plan.steps, context));
        Ok(())
    }

    fn former_names(&self) -> impl Iterator<Item = &String> {
        let held = self.seen.record.held_by(&self.topic.header, self.context.owner).iter();
        let names = held.filter_map(|subject| if let Subject::Topic(name) = subject { Some(name) } else { None });
        names.filter(|name| **name != self.topic.name)
    }

    /// A prune goes by the record. So a topic that the manifest no longer names stops being deletable, and a guard
    /// is stored although the rest of its edit is refused.
    fn store_guards_first(&self, plan: &mut Plan) {
        let spare = |former: &String| {
            let claim = RecordedClaim { subject: Subject::Topic(former.clone()), ..self.claim };
            let is_due = claim.entry()?.is_deletable() && claim.duplicates().next().is_none();
            let step = claim.guarding_step(&Entry::default()).filter(|_| is_due)?;
            Some(Step { title: format!("Keep the topic {former}"), ..step }.bookkeeping().independent())
        };
        let mut steps: Vec<_> = self.former_names().filter_map(spare).collect();
        if plan.refusals.is_empty() {
            plan.steps.splice(..0, steps);
            return;
        }
        steps.extend(self.claim.guarding_step(&self.wanted_entry()));
        plan.store_guards_before_refusing(self.context, || steps);
    }

    /// Refuses what the declared cluster would reject. Returns a hold if only the current cluster would reject it.
    fn check(&self, plan: &mut Plan, conflicts: impl Fn(&Profile) -> Vec<Conflict>) -> Option<Hold> {
        let (host, refusal) =
            (&self.seen.host, |Conflict { field, reason, help }| Refusal::invalid(field, reason, help));
        plan.refusals.extend(conflicts(&self.declared()).into_iter().map(refusal));
        host.wait(self.context, "to be ready for it")
            .filter(|_| host.live().is_some() && !conflicts(&self.now).is_empty())
    }

    /// Returns the cluster's profile once its manifest is applied.
    pub(super) fn declared(&self) -> Profile {
        let host = &self.seen.host;
        host.manifest.map_or(self.now.clone(), |cluster| {
            Profile::declared(cluster, host.cluster.clone(), &self.now, self.context.peers)
        })
    }

    /// Refuses unknown config names up front, since Kafka would reject them only after other steps had been sent.
    fn check_config_names(&self, plan: &mut Plan) {
        let shown = self.seen.topic.iter().map(|found| &found.configs).chain([&self.seen.inherited]);
        let (is_listed, has_list) =
            (|name| shown.clone().any(|all| all.contains_key(name)), !self.seen.inherited.is_empty());
        let unknown =
            self.topic.configs.keys().filter(|name| has_list && !configs::is_known(name) && !is_listed(*name));
        for name in unknown.filter(|name| configs::nearest(name).is_none()) {
            plan.refusals.push(Refusal::invalid(
                format!("spec.configs.{name}"),
                "The brokers have no topic config of this name.",
                "Correct it, or remove it.",
            ));
        }
    }

    fn check_name_is_free(&self) -> Result<(), Refusal> {
        let (Topic { header, name, link, .. }, peers) = (self.topic, self.context.peers);
        let declared = link
            .name(peers)
            .filter(|_| name.contains(['.', '_']))
            .into_iter()
            .flat_map(|cluster| peers.inside::<Topic>(cluster, &header.place));
        let mut earlier = declared.take_while(|other| other.header().id < header.id).map(|other| &other.name);
        let collides = |other: &&String| {
            other.len() == name.len() && *other != name && collision_key(other) == collision_key(name)
        };
        self.seen.colliding.as_ref().or_else(|| earlier.find(collides)).map_or(Ok(()), |other| {
            let reason = format!("Kafka takes no topic whose name differs from {other} only in dots and underscores.");
            Err(Refusal::invalid("spec.name", reason, format!("Write {other}, or choose another name.")))
        })
    }

    fn create(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (Topic { header, name, partitions, factor, .. }, declared) = (self.topic, self.declared());
        ownership::check_may_create(header)?;
        self.check_name_is_free()?;
        self.check_config_names(plan);
        let (partitions, factor) = (partitions.unwrap_or(1), factor.unwrap_or(rules::default_factor(&declared)));
        let configs = configs_of_new_topic(self.topic, &declared);
        let hold = self.check(plan, |profile| Outcome::of_create(profile, &configs, factor, partitions).conflicts());
        let mut changes = vec![
            Change::setting("spec.name", name.as_str()),
            Change::setting("spec.partitions", partitions),
            Change::setting("spec.replicationFactor", factor),
        ];
        for (name, value) in &configs {
            changes.push(Change::setting(format!("spec.configs.{name}"), value.as_str()));
        }
        let step = self.step("Create the topic", "CreateTopic", Impact::None, changes);
        let entry = Some(Entry { configs: configs.keys().cloned().collect(), ..self.wanted_entry() });
        let call = self.call(Write::Create { partitions, factor, configs }, entry.clone(), entry);
        plan.steps.push(step.creating().held(hold).sending(call).independent());
        Ok(())
    }

    fn update(&self, found: &Observed, is_owned: bool, plan: &mut Plan) -> Result<(), Refusal> {
        let Topic { header, partitions, factor, .. } = self.topic;
        let (differences, difference) = (self.differences(found), Difference::of(self, found));
        let entry = Entry { configs: difference.names_on_record.clone(), ..self.wanted_entry() };
        let keeping = self.claim.keeping_step(&entry, differences.is_empty());
        if !is_owned {
            self.claim.check_match(differences, &entry)?;
        }
        if let Some(fewer) = partitions.filter(|count| *count < found.partitions) {
            let count = found.partitions;
            let reason = format!("The topic has {count}, the manifest has {fewer}, and Kafka takes no partition away.");
            return Err(Refusal::new(Cause::Immutable, "spec.partitions", reason, format!("Write {count}.")));
        }
        let more = partitions.filter(|count| *count > found.partitions);
        let has_new_factor = factor.is_some_and(|factor| found.factors != [factor; 2]);
        if factor.is_none() && found.factors[0] != found.factors[1] {
            let [fewest, most] = found.factors;
            plan.notices.push(format!(
                "Its partitions have from {fewest} to {most} replicas. Write replicationFactor to even that out."
            ));
        }
        let mut steps = Vec::new();
        if more.is_some() || has_new_factor || !difference.changes.is_empty() {
            self.check_config_names(plan);
            let own = &difference.own_afterwards();
            let factor = factor.unwrap_or(found.factors[0]);
            let new_partitions = more.map_or(0, |more| more - found.partitions);
            let hold = self.check(plan, |profile| {
                let changed = difference.changes.keys().map(String::as_str).collect();
                Outcome { profile, own, changed, is_new: false, factor, has_new_factor, new_partitions }.conflicts()
            });
            if plan.refusals.is_empty() {
                steps = self.changing_steps(found, &difference, &entry, more)?;
                steps.iter_mut().for_each(|step| step.holds.extend(hold.clone()));
            }
        }
        self.check_dropped_configs(plan);
        let is_outdated = self.claim.entry().is_some_and(|stored| stored.configs != entry.configs) && !header.read_only;
        let listing = || self.claim.step("Record which configs the manifest sets", Vec::new(), Some(entry.clone()));
        let first = keeping.or_else(|| (is_outdated && difference.changes.is_empty()).then(listing));
        steps.iter_mut().for_each(|step| step.also_needs(first.as_ref().map(|first| first.key)));
        plan.steps.extend(first.map(|first| first.independent()).into_iter().chain(steps));
        Ok(())
    }

    /// Refuses configs that Kafka 4 has dropped, since they may match today and would not after the upgrade.
    fn check_dropped_configs(&self, plan: &mut Plan) {
        if !plan.refusals.is_empty() {
            return;
        }
        for (name, help) in rules::dropped_by_kafka_4(&self.topic.configs) {
            if self.declared().version.is_some_and(|version| version.is_at_least(KAFKA_4)) {
                let field = format!("spec.configs.{name}");
                plan.refusals.push(Refusal::invalid(field, "Kafka 4 no longer has this config.", help));
            }
        }
    }

    /// Orders the steps. `min.insync.replicas` is lowered before replicas go, and raised after they are added.
    /// What cannot be undone comes after the configs, which are the likeliest to be rejected.
    fn changing_steps(
        &self,
        found: &Observed,
        difference: &Difference,
        entry: &Entry,
        more: Option<u32>,
    ) -> Result<Vec<Step>, Refusal> {
        let config_steps::Steps { announcement, mut harmless, mut lossy } = difference.steps(self, found, entry)?;
        let least = [&difference.before, &difference.after].map(|configs| configs::number(configs, MIN_IN_SYNC));
        let mut moves = replicas::steps(self, found)?;
        let keys = |steps: &[Step]| Vec::from_iter(steps.iter().map(|step| step.key));
        let awaits_replicas = least[1] > least[0] && !moves.is_empty();
        let mut grow = more.map(|more| {
            let changes = vec![Change::new("spec.partitions", found.partitions, more)];
            let step = self.step("Add partitions", "UpdateTopic", Impact::None, changes);
            let call = self.call(Write::Grow(more), Some(entry.clone()), Some(entry.clone()));
            step.with(REORDERS_KEYS).irreversible().sending(call).independent()
        });
        // Where all the configs go in one call, the minimum is in the step that loses data.
        let has_one_step = harmless.is_none();
        if let Some(with_minimum) = harmless.as_mut().or(lossy.as_mut()) {
            if awaits_replicas {
                with_minimum.also_needs(keys(&moves));
            } else if least[1] < least[0] {
                moves
                    .iter_mut()
                    .filter(|step| step.impact == Impact::Restart)
                    .for_each(|step| step.also_needs([with_minimum.key]));
            }
        }
        let ahead = keys(harmless.as_slice());
        lossy.iter_mut().filter(|_| !awaits_replicas).for_each(|step| step.also_needs(ahead.clone()));
        grow.iter_mut().for_each(|step| step.also_needs([ahead.clone(), keys(&moves)].concat()));
        let configured =
            announcement.into_iter().chain(harmless).chain(lossy.take_if(|_| has_one_step || !awaits_replicas));
        let ordered: Vec<_> = if awaits_replicas {
            lossy.into_iter().chain(moves).chain(configured).collect()
        } else {
            configured.chain(moves).collect()
        };
        Ok(ordered.into_iter().chain(grow).collect())
    }
}
