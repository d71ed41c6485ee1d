//! The planner of a team. It does no I/O, and its steps write only to the ownership record.

use std::collections::BTreeSet;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{
    Cause, Change, Context, Effect, Hold, Impact, LimitUse, Plan, Refusal, Standing, Step, StepKind, TeamFacts,
};
use brokerkeeper_core::resource::{Conflict, Goal, Resource};
use brokerkeeper_core::text::some_of;

use super::tenancy::{Platform, Teams};
use super::usage::Observation;
use super::{Team, spec};
use crate::msk::contents::record::{Entry, Subject};
use crate::msk::contents::terms::Terms;
use crate::msk::contents::{Gates, RecordedClaim};

const REFUSES_MANIFESTS: Effect = Effect::new(
    "refuses-manifests",
    "these namespaces have no team, so their manifests are refused; what they made stays",
);
const LEAVES_TEAM: Effect =
    Effect::new("refuses-manifests", "manifests that use these are refused from then on; what they made stays");
const TRUSTS_DEFAULT: Effect = Effect::new(
    "trusts-default-namespace",
    "the cluster is in the namespace default, so no team binds a manifest of this owner that leaves its namespace out",
);
const OPENS_CLUSTER: Effect =
    Effect::new("opens-cluster", "it is the cluster's last team, so no prefix or limit binds anybody afterwards");

struct Planner<'a> {
    team: &'a Team,
    seen: &'a Observation<'a>,
    context: &'a Context<'a>,
    claim: RecordedClaim<'a>,
}

pub fn plan(team: &Team, seen: &Observation, context: &Context) -> Plan {
    let (header, host, mut plan) = (&team.header, &seen.host, Plan::default());
    let claim = RecordedClaim { subject: team.subject(), header, host, record: &seen.record, context };
    let planner = Planner { team, seen, context, claim };
    if let Some((cluster, terms)) = host.live().zip(planner.stored()) {
        (plan.facts.arn, plan.facts.state) =
            (Some(format!("{}/{}", cluster.arn, team.name)), Some("ACTIVE".to_owned()));
        let (name, cluster) = (team.name.clone(), cluster.name.clone());
        plan.facts.team = Some(Box::new(TeamFacts { name, cluster, limits: seen.uses(terms) }));
    }
    let mut plan = plan.after(|plan| {
        if context.goal == Goal::Present { planner.keep(plan) } else { planner.remove(plan) }?;
        Gates { header, host, context, is_urgent: false }.apply(plan)
    });
    plan.store_guards_before_refusing(context, || Vec::from_iter(planner.claim.guarding_step(&planner.wanted_entry())));
    plan
}

impl Planner<'_> {
    fn stored(&self) -> Option<&Terms> {
        self.claim.entry()?.terms.as_deref()
    }

    /// Returns the entry with the manifest's owner and guards, and the terms as they are stored.
    fn wanted_entry(&self) -> Entry {
        let stored = self.claim.entry();
        Entry {
            terms: self.stored().cloned().map(Box::new),
            ..Entry::of(&self.team.header, self.context.owner, stored)
        }
    }

    fn step(&self, title: &str, kind: StepKind, to: Option<Entry>) -> Step {
        let terms = [self.stored(), to.as_ref().and_then(|entry| entry.terms.as_deref())];
        let [from, wanted] = terms.map(|terms| terms.map(spec::fields).unwrap_or_default());
        let fields: BTreeSet<_> = from.keys().chain(wanted.keys()).collect();
        let differing = fields.into_iter().filter(|field| from.get(*field) != wanted.get(*field));
        let changes = differing.map(|field| Change::new(field, from.get(field).cloned(), wanted.get(field).cloned()));
        Step { kind, impact: Impact::None, ..self.claim.step(title, changes.collect(), to) }
    }

    fn check_is_the_platforms(&self) -> Result<(), Refusal> {
        let refuse = |reason: String, help: &str| Err(Refusal::new(Cause::NotOurs, "metadata.namespace", reason, help));
        match Platform::of(&self.seen.host, &self.seen.record, self.context) {
            Some(platform) if platform.has(&self.team.header, self.context) => Ok(()),
            Some(Platform { owner, namespace }) => refuse(
                format!("Only the cluster's owner {owner:?} declares its teams, in the namespace {namespace}."),
                "Put this manifest beside the cluster's, and sync it as that owner.",
            ),
            None => refuse(
                "The cluster has no owner, and only its owner declares its teams.".to_owned(),
                "Adopt the cluster first: import prints its manifest.",
            ),
        }
    }

    fn keep(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (Team { header, name, terms, .. }, host, context) = (self.team, &self.seen.host, self.context);
        host.check_is_beside(header, context)?;
        let for_cluster = host.hold(context)?;
        if !header.read_only {
            self.check_is_the_platforms()?;
        }
        self.claim.check_is_alone()?;
        self.claim.check_guards_are_stored(plan);
        for subject in self.seen.record.held_by(header, context.owner) {
            if let Subject::Team(former) = subject
                && former != name
            {
                return Err(Refusal::immutable(&Change::new("spec.name", former.as_str(), name.as_str())));
            }
        }
        let for_others = self.check_overlaps()?;
        let wanted = Entry { terms: Some(Box::new(terms.clone())), ..self.wanted_entry() };
        match self.stored() {
            None => {
                ownership::check_may_create(header)?;
                let step = self.step("Create the team", StepKind::Create, Some(wanted));
                let is_in_default = header.id.namespace == "default" && !context.is_operator;
                let step = if is_in_default { step.with(TRUSTS_DEFAULT) } else { step };
                plan.steps.push(with_names(step, REFUSES_MANIFESTS, self.namespaces_left_out()).held(for_others));
            }
            Some(stored) => {
                plan.steps.extend(self.claim.keeping_step(&self.wanted_entry(), true));
                let lost =
                    stored.namespaces.difference(&terms.namespaces).chain(stored.prefixes.difference(&terms.prefixes));
                let step = with_names(
                    self.step("Change the team", StepKind::Change, Some(wanted)),
                    LEAVES_TEAM,
                    lost.cloned(),
                );
                plan.steps.extend((stored != terms).then(|| step.held(for_others)));
            }
        }
        plan.steps.extend(self.claim.guard_removal_step());
        let for_adoption = host.wait(context, "to be adopted").filter(|_| Platform::in_tags(host).is_none());
        let hold = for_cluster.or(for_adoption);
        plan.steps.iter_mut().for_each(|step| step.holds.extend(hold.clone()));
        plan.notices.extend(self.notices());
        Ok(())
    }

    /// Refuses a new namespace or prefix that another team has. Returns a hold if that team is giving it up.
    fn check_overlaps(&self) -> Result<Option<Hold>, Refusal> {
        let (Team { header, name, terms, .. }, stored) = (self.team, self.stored().cloned().unwrap_or_default());
        let new = Terms {
            namespaces: &terms.namespaces - &stored.namespaces,
            prefixes: &terms.prefixes - &stored.prefixes,
            ..Terms::default()
        };
        let refusal = |Conflict { field, reason, help }| Refusal::invalid(field, reason, help);
        let declared: Vec<_> = self.team.others(self.context.peers).collect();
        let earlier = declared.iter().filter(|other| other.header.id < header.id);
        earlier
            .filter_map(|other| spec::overlap(&new, &other.name, &other.terms))
            .try_for_each(|found| Err(refusal(found)))?;
        let mut hold = None;
        for (other, _, theirs) in self.seen.record.teams().filter(|(other, ..)| other != name) {
            let Some(conflict) = spec::overlap(&new, other, theirs) else { continue };
            // Two teams that swap would wait for each other, so they are refused.
            let gives_it_up = |team: &&&Team| {
                team.name == other && [&new, &stored].iter().all(|own| spec::overlap(own, other, &team.terms).is_none())
            };
            let giver = declared.iter().find(gives_it_up).map(|team| &team.header.id);
            let Some((id, standing)) = giver.and_then(|id| self.context.standings.awaited.get_key_value(id)) else {
                return Err(refusal(conflict));
            };
            let is_stalled = *standing != Standing::Unknown && !standing.is_on_course();
            hold = Some(Hold::Peer { id: id.clone(), to: "to give up what this team is to have", is_stalled });
        }
        Ok(hold)
    }

    /// Returns the namespaces with topics or principals on record, other than the platform's.
    fn namespaces_on_record(&self) -> BTreeSet<String> {
        let entries = self.seen.record.iter().filter_map(|(_, entry)| {
            Some(Platform { owner: entry.owner.as_ref()?, namespace: entry.manifest.split_once('/')?.0 })
        });
        let others = entries.filter(|other| !other.has(&self.team.header, self.context));
        others.map(|other| other.namespace.to_owned()).collect()
    }

    /// Returns the namespaces that the cluster's first team shuts out.
    fn namespaces_left_out(&self) -> BTreeSet<String> {
        let (teams, mut namespaces) =
            (Teams::of(&self.seen.host, &self.seen.record, self.context), self.namespaces_on_record());
        let is_first = self.seen.record.teams().next().is_none();
        namespaces.retain(|namespace| is_first && !teams.all().any(|team| team.terms.namespaces.contains(namespace)));
        namespaces
    }

    fn notices(&self) -> Vec<String> {
        let settings = self.seen.host.live().and_then(|cluster| cluster.settings());
        let is_open = settings.is_some_and(|settings| settings.has_clients_under_acls()) && !self.seen.requires_acls;
        let open = "The cluster lets every login use what has no ACL, so teams' clients are not kept apart. Set allow.everyone.if.no.acl.found=false in its configuration.";
        let past = self.seen.uses(&self.team.terms).into_iter().filter(LimitUse::is_past);
        let past: Vec<_> =
            past.map(|one| format!("{} {}, with {}", one.field, one.limit, one.used.unwrap_or_default())).collect();
        let past =
            (!past.is_empty()).then(|| format!("The team is past a limit, and keeps what it has: {}.", some_of(&past)));
        let beyond = Some(self.seen.acls_beyond(&self.team.name, &self.team.terms)).filter(|acls| !acls.is_empty());
        let beyond = beyond.map(|acls| {
            format!(
                "Its users have ACLs that neither its prefixes nor a share allow, and those stay: {}.",
                some_of(&acls)
            )
        });
        is_open.then(|| open.to_owned()).into_iter().chain(past).chain(beyond).collect()
    }

    fn remove(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (Self { claim, context, .. }, header, host) = (self, &self.team.header, &self.seen.host);
        if header.status_arn.is_some() || !context.is_operator {
            host.check_named()?;
        }
        host.check_is_beside(header, context)?;
        let Some(stored) = self.stored() else { return Ok(()) };
        if host.is_leaving(context) && !header.protected {
            *plan = Plan::lost_with_cluster();
            return Ok(());
        }
        if !ownership::may_delete(plan, claim.tags().as_ref(), header, context)? || claim.succession(plan) {
            return Ok(());
        }
        let step = self.step("Delete the team", StepKind::Change, None);
        // Teams that go in one run cannot see each other leave, so each of them may be the last.
        let stays = |name: &str| {
            let declared = self.team.others(context.peers).find(|other| other.name == name);
            name != self.team.name && declared.is_none_or(|other| context.needs.stays(&other.header().id))
        };
        if self.seen.record.teams().any(|(name, ..)| stays(name)) {
            plan.steps.push(with_names(step, LEAVES_TEAM, stored.namespaces.iter().cloned()));
        } else if self.namespaces_on_record().is_empty() {
            plan.steps.push(step.with(OPENS_CLUSTER));
        } else if context.goal == Goal::Pruned {
            let reason = "No team would be left to bind the cluster's tenants, and a prune has no manifest to approve.";
            let help = "Declare it again. Or give its manifest to delete, and approve that.";
            return Err(Refusal::new(Cause::Guarded, Annotation::APPROVAL.field(), reason, help));
        } else {
            plan.steps.push(step.with(OPENS_CLUSTER).needing_consent());
        }
        Ok(())
    }
}

fn with_names(step: Step, effect: Effect, names: impl IntoIterator<Item = String>) -> Step {
    let of = Vec::from_iter(names);
    if of.is_empty() { step } else { step.with(Effect { of, ..effect }) }
}
