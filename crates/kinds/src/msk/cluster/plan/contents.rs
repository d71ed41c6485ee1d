//! What a cluster's topics and clients mean for the cluster's own plan.

use std::collections::HashMap;

use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{Cause, Context, Effect, Impact, Plan, Refusal, Step};
use brokerkeeper_core::resource::{Goal, Header, Resource, ResourceId};
use brokerkeeper_core::text::some_of;

use crate::msk::broker_access::BrokerAccess;
use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::{ClientLogin, Cluster, ClusterClient, Observation, Observed};
use crate::msk::contents::record::{Entry, Subject};
use crate::msk::partitions::factor_tags;
use crate::msk::topic::configs::{self, Configs};
use crate::msk::topic::profile::{self, KAFKA_4};
use crate::msk::topic::{self, Topic, rules};
use crate::msk::{state_tags, user};

const DELETES_RECORDS: Effect =
    Effect::new("data-loss", "topics that inherit their retention may lose records within minutes of the restart");

fn topics<'a>(cluster: &'a Cluster, context: &'a Context) -> impl Iterator<Item = &'a Topic> {
    context.peers.inside(&cluster.name, &cluster.header.place)
}

/// Returns the topics that can stand in the way of an edit. A tenant's cannot, and is itself refused instead.
fn own_topics<'a>(cluster: &'a Cluster, context: &'a Context) -> impl Iterator<Item = &'a Topic> {
    topics(cluster, context).filter(|topic| context.peers.tenant_of(&topic.header().id).is_none())
}

fn is_leaving(id: &ResourceId, context: &Context) -> bool {
    context.standings.leaving_users.contains_key(id)
}

/// Says why a topic must not go with its cluster. A custom resource that is being deleted overrides the record.
fn reason_to_keep(entry: &Entry, context: &Context) -> Option<String> {
    let id = ResourceId::from_path(topic::KIND.name, &entry.manifest);
    let leaving = context.peers.get::<Topic>(&id).filter(|_| is_leaving(&id, context));
    let is_deleted_first = leaving.is_some_and(|topic| !topic.header().retain);
    match &entry.owner {
        Some(owner) if owner != context.owner => Some(format!("belongs to the owner {owner:?}")),
        Some(_) if is_deleted_first || (leaving.is_some() && context.is_operator) => None,
        _ if entry.is_guarded() || entry.hand_over.is_some() => {
            Some("is protected, retained or being handed over".to_owned())
        }
        Some(_) if context.peers.unusable.contains(&id) => Some(format!("is declared by {id}, which is invalid")),
        Some(_) if context.peers.resource(&id).is_some_and(|topic| !topic.is_admitted(context.peers)) => {
            Some(format!("is declared by {id}, which has lost its team"))
        }
        _ => None,
    }
}

fn reason_to_keep_user(entry: &Entry, context: &Context) -> Option<String> {
    let id = ResourceId::from_path(user::KIND.name, &entry.manifest);
    match entry.owner.as_ref()? {
        owner if owner != context.owner => Some(format!("belongs to the owner {owner:?}")),
        _ if context.is_operator && is_leaving(&id, context) => None,
        _ => entry.deletion_protection.as_ref().map(|_| "is protected".to_owned()),
    }
}

/// Refuses a delete that would destroy topics or users that must stay, or break a client in AWS.
pub fn check_delete(cluster: &Cluster, seen: &Observation, context: &Context) -> Result<(), Refusal> {
    let on_record = seen.record.iter().flat_map(|record| record.iter()).filter_map(|(subject, entry)| match subject {
        Subject::Topic(name) => Some(format!("{name} ({})", reason_to_keep(entry, context)?)),
        Subject::Principal(name) => Some(format!("{name} ({})", reason_to_keep_user(entry, context)?)),
        Subject::Team(_) => None,
    });
    // A SCRAM user that goes in this run is deleted first, under its own guards.
    let with_secrets = seen.users.iter().filter_map(|(name, tags)| {
        let (owner, manifest) = (tags.get(ownership::OWNER).cloned(), tags.get(ownership::RESOURCE)?.clone());
        let goes = is_leaving(&ResourceId::from_path(user::KIND.name, &manifest), context);
        let deletion_protection = tags.get(ownership::PROTECTION).filter(|_| !goes).cloned();
        let entry = Entry { owner, manifest, deletion_protection, ..Entry::default() };
        Some(format!("{name} ({})", reason_to_keep_user(&entry, context)?))
    });
    let mut kept: Vec<_> = on_record.chain(with_secrets).collect();
    if kept.is_empty() {
        let guarded =
            topics(cluster, context).filter(|topic| topic.is_guarded && is_leaving(&topic.header().id, context));
        kept.extend(guarded.map(|topic| format!("{} (is protected or retained)", topic.name)));
    }
    if !kept.is_empty() {
        let reason = format!("What is to stay would be lost with the cluster: {}.", some_of(&kept));
        let help = "Have each one's owner delete its manifest, or sync it without the guard, first.";
        return Err(Refusal::new(Cause::InUse, "metadata.name", reason, help));
    }
    let goes_first = |header: &Header| is_leaving(&header.id, context) && !header.outlives_its_manifest();
    let stays =
        |client: &&ClusterClient| !context.peers.claimant(&client.claim, &Default::default()).is_some_and(goes_first);
    let staying: Vec<_> = seen.clients.iter().filter(stays).map(|client| &client.arn).collect();
    if staying.is_empty() {
        return Ok(());
    }
    let reason = format!("A resource that stays still uses the cluster: {}.", some_of(&staying));
    let help = "Delete that first, or pass its manifest too. It must not be retained or read-only.";
    Err(Refusal::new(Cause::InUse, "metadata.name", reason, help))
}

/// Names the recorded topics and principals, since their manifests may not be in the run that deletes the cluster.
pub fn lost_in_delete(seen: &Observation) -> Option<Effect> {
    let names = seen.record.as_ref()?.iter().filter_map(|(subject, _)| match subject {
        Subject::Topic(name) | Subject::Principal(name) => Some(name.clone()),
        Subject::Team(_) => None,
    });
    let effect = Effect::new("deletes-contents", "its topics and ACLs go with it");
    Some(Effect { of: names.chain(seen.users.iter().map(|(name, _)| name.clone())).collect(), ..effect })
        .filter(|effect| !effect.of.is_empty())
}

/// Refuses to create a cluster that would reject its declared topics, since its type cannot change later. The
/// operator skips this check, because there the topics may be other people's and must not block the cluster.
pub fn check_create(cluster: &Cluster, context: &Context) -> Result<(), Refusal> {
    for topic in own_topics(cluster, context).filter(|_| !context.is_operator) {
        if let Some(conflict) = topic.conflicts(context.peers).into_iter().next() {
            let id = &topic.header().id;
            let reason = format!("It would not take {id}: {}: {}", conflict.field, conflict.reason);
            return Err(Refusal::invalid("spec", reason, conflict.help));
        }
    }
    Ok(())
}

pub fn may_cut_off_clients(start: &Settings, target: &Settings) -> bool {
    ClientLogin::ALL.iter().any(|login| login.is_closed_by(start, target))
}

pub(crate) fn check_update(
    cluster: &Cluster,
    [start, target]: [&Settings; 2],
    seen: &Observation,
    context: &Context,
    findings: &mut Findings,
) {
    for login in ClientLogin::ALL.into_iter().filter(|login| login.is_closed_by(start, target)) {
        let clients = seen.clients.iter().filter(|client| client.login == login);
        let clients: Vec<_> = clients.map(|client| &client.claim).collect();
        if !clients.is_empty() {
            let reason = format!("The {} logs in {login}, and would stop working.", some_of(&clients));
            let help = "Leave this as it was until that resource logs in another way, or is deleted.";
            findings.refuse(login.lacking_field(target), reason, help);
        }
    }
    if !start.kafka_version.is_at_least(KAFKA_4) && target.kafka_version.is_at_least(KAFKA_4) {
        let dropped =
            |topic: &Topic| Some((topic.header().id.clone(), rules::dropped_by_kafka_4(&topic.configs).next()?));
        if let Some((id, (name, help))) = own_topics(cluster, context).find_map(dropped) {
            findings.refuse(
                fields::KAFKA_VERSION,
                format!("{id} declares {name}, which Kafka 4 no longer has."),
                format!("There: {help}"),
            );
        }
    }
}

/// Returns the topic configs whose inherited values keep fewer records afterwards.
pub fn shortened(before: &Settings, after: &Settings, seen: &Observation) -> Vec<&'static str> {
    if before.configuration == after.configuration {
        return Vec::new();
    }
    let [from, to] = [before, after].map(|cluster| inherited(cluster, seen));
    configs::losses(&from, &to)
}

fn inherited(cluster: &Settings, seen: &Observation) -> Configs {
    profile::inherited(cluster, cluster.configuration.as_ref().and_then(|revision| seen.properties(revision)))
}

/// Makes a step that shortens inherited retention name the affected topics, and wait for approval.
pub(crate) fn note_losses(
    step: Step,
    [before, after]: [&Settings; 2],
    seen: &Observation,
    header: &Header,
    context: &Context,
) -> Step {
    let (Some(found), names) = (&seen.cluster, shortened(before, after, seen)) else { return step };
    if names.is_empty() {
        return step;
    }
    let inherited = inherited(after, seen);
    // A manifest's removal of its own value may be sent at the same moment as this step.
    let declared: HashMap<_, _> =
        context.peers.inside::<Topic>(&found.name, &header.place).map(|topic| (&topic.name, &topic.configs)).collect();
    let is_hurt = |(topic, own): &(&String, &Configs)| {
        let was_ours = |name: &str| {
            let entry = seen.record.as_ref().and_then(|record| record.get(&Subject::Topic((*topic).clone())));
            entry.is_some_and(|entry| entry.configs.contains(name))
        };
        let is_being_removed =
            |name: &str| was_ours(name) && declared.get(topic).is_some_and(|configs| !configs.contains_key(name));
        let policy = own.get(configs::POLICY).or(inherited.get(configs::POLICY)).map_or("", String::as_str);
        names
            .iter()
            .any(|name| (!own.contains_key(*name) || is_being_removed(name)) && configs::applies_under(name, policy))
    };
    let hurt: Vec<_> = match seen.own_configs.value() {
        Some(all) => all
            .iter()
            .filter(|(name, _)| !topic::is_internal(name))
            .filter(is_hurt)
            .map(|(name, _)| name.clone())
            .collect(),
        None => vec!["any of them, since they cannot be read".to_owned()],
    };
    if hurt.is_empty() {
        return step;
    }
    Step { impact: Impact::DataLoss, ..step }
        .with(Effect { of: hurt, ..DELETES_RECORDS })
        .irreversible()
        .needing_consent()
}

/// Returns the tags of replication factor changes that no `Topic` manifest of this run looks after.
pub fn abandoned_throttles<'a>(cluster: &Cluster, found: &'a Observed, context: &Context) -> Vec<&'a String> {
    let is_ours = context.goal == Goal::Present && ownership::is_ours(&found.tags, &cluster.header, context.owner);
    match is_ours && !cluster.header.read_only && found.state == "ACTIVE" {
        true => factor_tags::abandoned(found, context.peers, &cluster.header.place),
        false => Vec::new(),
    }
}

pub(crate) fn clear_throttles(
    cluster: &Cluster,
    found: &Observed,
    seen: &Observation,
    context: &Context,
    plan: &mut Plan,
) {
    let (tags, access) =
        (abandoned_throttles(cluster, found, context), BrokerAccess::to(found, cluster.handling.login.as_ref()));
    let steps = factor_tags::clear_abandoned(found, &tags, &access, &seen.broker_state);
    if cluster.header.read_only && state_tags::new_replicas(&found.tags).next().is_some() {
        plan.notices.push("A topic's change of factor has the brokers throttled. Only a run of the cluster's owner, without read-only, takes that off.".to_owned());
    }
    if plan.refusals.is_empty() {
        let (free, held): (Vec<_>, Vec<_>) = steps.into_iter().partition(|step| step.holds.is_empty());
        plan.steps = [free, std::mem::take(&mut plan.steps), held].concat();
    } else if !steps.is_empty() && seen.broker_state.failure().is_none() {
        plan.put_off_refusals("the throttle is off", steps);
    }
}
