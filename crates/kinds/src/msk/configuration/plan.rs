//! The planner of a configuration. It does no I/O.

use std::collections::BTreeSet;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{
    Action, Cause, Change, Context, DeleteTarget, Effect, Facts, Hold, Impact, Key, Plan, Refusal, Repeat, Step, Wait,
};
use brokerkeeper_core::resource::{Adoption, Claim, Goal};
use brokerkeeper_core::text::time;
use serde_json::{Value, json};

use super::properties::OWNER_LINE;
use super::{Configuration, Stored};
use crate::msk::names::list_value;

const MOST_REVISIONS: i64 = 50;

#[derive(Debug)]
pub enum Call {
    Create { name: String, text: String, description: Option<String>, kafka_versions: BTreeSet<String> },
    Revise { arn: String, text: String, description: Option<String> },
    Delete { arn: String },
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        match self {
            Self::Delete { arn } => Some(DeleteTarget::named(arn)),
            Self::Create { .. } | Self::Revise { .. } => None,
        }
    }
}

/// A cluster that runs one of the configuration's revisions.
pub struct User {
    pub name: String,
    pub is_deleting: bool,
    pub owner: Option<String>,
}

pub struct Observation {
    pub stored: Option<Stored>,
    pub users: Vec<User>,
}

pub fn plan(wanted: &Configuration, Observation { stored, users }: &Observation, context: &Context) -> Plan {
    let Some(stored) = stored else {
        if context.goal != Goal::Present {
            return Plan::default();
        }
        return Plan::default().after(|plan| create(wanted, context, plan));
    };
    let facts = Facts {
        arn: stored.latest.arn.clone(),
        state: Some(stored.state.clone()),
        current_version: Some(stored.latest.number.to_string()),
        ack_status: context.is_operator.then(|| ack_status(stored).into()),
        ..Facts::default()
    };
    let is_settled = ["ACTIVE", "DELETE_FAILED"].contains(&stored.state.as_str());
    let mut plan = Plan {
        facts,
        busy: (!is_settled).then(|| Wait::new(format!("the configuration to leave the state {}", stored.state))),
        ..Plan::default()
    };
    let is_ours = check_owner(wanted, stored, users, context);
    if context.goal != Goal::Present {
        return match (ownership::may_delete(&mut plan, None, &wanted.header, context), is_ours) {
            (Ok(false), _) => plan,
            (Err(refusal), _) | (_, Err(refusal)) => plan.refused(refusal),
            (Ok(true), Ok(())) => delete(wanted, stored, users, context, plan),
        };
    }
    if wanted.header.new_owner.as_ref().is_some_and(|new_owner| stored.owner.as_ref() == Some(&new_owner.owner)) {
        return plan.after(|plan| ownership::note_hand_over(&wanted.header, context, plan));
    }
    plan = plan.after(|plan| revise(wanted, stored, context, plan));
    match is_ours {
        Err(refusal) if !plan.steps.is_empty() => plan.refused(refusal),
        Err(refusal) => Plan { notices: vec![format!("{} An edit would be refused.", refusal.reason)], ..plan },
        Ok(()) => plan,
    }
}

fn ack_status(stored: &Stored) -> Value {
    let latest = json!({
        "revision": stored.latest.number,
        "creationTime": stored.revised.map(time),
        "description": stored.description,
    });
    json!({"creationTime": stored.created.map(time), "latestRevision": latest})
}

/// Refuses another owner's configuration. One that names no owner belongs to the owner whose clusters run it.
fn check_owner(wanted: &Configuration, stored: &Stored, users: &[User], context: &Context) -> Result<(), Refusal> {
    let header = &wanted.header;
    let refuse = |reason, help| Err(Refusal::new(Cause::NotOurs, "spec.name", reason, help));
    let owners = || users.iter().filter_map(|user| user.owner.as_deref());
    match (stored.owner.as_deref(), owners().next()) {
        _ if header.read_only => Ok(()),
        (Some(owner), _) if owner != context.owner => refuse(
            format!(
                "The {} belongs to the owner {owner:?}, and this run's owner is {:?}.",
                header.claim, context.owner
            ),
            format!(
                "Choose another name. To hand it over, annotate its present manifest with {}={owner}; if that is gone, \
                 store a revision that has the line \"{OWNER_LINE}{owner}\".",
                Annotation::HAND_OVER_TO.key,
                owner = context.owner,
            ),
        ),
        (None, Some(owner))
            if !owners().any(|owner| owner == context.owner) && !context.adopt && header.adoption == Adoption::No =>
        {
            let reason =
                format!("The {} names no owner, and the clusters of the owner {owner:?} run it.", header.claim);
            refuse(reason, ownership::how_to_adopt(context))
        }
        _ => Ok(()),
    }
}

fn create(wanted: &Configuration, context: &Context, plan: &mut Plan) -> Result<(), Refusal> {
    let Configuration { header, name, properties, description, kafka_versions } = wanted;
    ownership::check_may_create(header)?;
    let Some(properties) = properties else { return Ok(()) };
    let call = Call::Create {
        name: name.clone(),
        text: properties.signed_by(context.owner, &header.id.path()),
        description: description.clone(),
        kafka_versions: kafka_versions.clone(),
    };
    let changes = [vec![Change::setting("spec.name", name.as_str())], properties.changes_from(None)].concat();
    let location = context.location(header, []);
    let step = Step::new("Create the configuration", "CreateConfiguration", Impact::None, location, changes);
    plan.steps.push(step.creating().sending(Some(call)));
    Ok(())
}

fn revise(wanted: &Configuration, stored: &Stored, context: &Context, plan: &mut Plan) -> Result<(), Refusal> {
    let Configuration { header, name: _, properties, description, kafka_versions } = wanted;
    if !kafka_versions.is_empty() && *kafka_versions != stored.kafka_versions {
        let change = Change::new("spec.kafkaVersions", list_value(&stored.kafka_versions), list_value(kafka_versions));
        return Err(Refusal::immutable(&change));
    }
    let properties = properties.as_ref().unwrap_or(&stored.properties);
    let mut changes = properties.changes_from(Some(&stored.properties));
    // Clusters that follow it compare properties, so a revision with the same ones restarts nothing.
    let keeps_properties = changes.is_empty();
    if keeps_properties && description.is_some() && *description != stored.description {
        changes.push(Change::new("spec.description", stored.description.clone(), description.clone()));
    }
    if let Some(new_owner) = &header.new_owner {
        changes.push(Change::new(Annotation::HAND_OVER_TO.field(), stored.owner.clone(), new_owner.owner.as_str()));
    }
    if changes.is_empty() {
        return Ok(());
    }
    if stored.latest.number >= MOST_REVISIONS {
        let reason = format!("The configuration has {MOST_REVISIONS} revisions, which is all that AWS allows.");
        return Err(Refusal::invalid("spec.serverProperties", reason, "Give it a new spec.name."));
    }
    let (owner, path) = header
        .new_owner
        .as_ref()
        .map_or((context.owner, header.id.path()), |new_owner| (&new_owner.owner, new_owner.path.clone()));
    let call = stored.latest.arn.clone().map(|arn| Call::Revise {
        arn,
        text: properties.signed_by(owner, &path),
        description: description.clone().or_else(|| stored.description.clone().filter(|_| keeps_properties)),
    });
    let title = format!("Store revision {}", stored.latest.number + 1);
    let step = Step::new(title, "UpdateConfiguration", Impact::None, &stored.latest.arn, changes);
    let approval = Key::of((step.key, stored.latest.number));
    let unused = Effect::new("stored-only", "only clusters that follow this configuration move to the new revision");
    let step = if keeps_properties { step } else { step.with(unused) };
    plan.steps.push(step.sending(call).repeated(Repeat::NotIdempotent).approved_as(approval));
    Ok(())
}

fn delete(wanted: &Configuration, stored: &Stored, users: &[User], context: &Context, plan: Plan) -> Plan {
    let mut held = None;
    for user in users {
        let leaving = context
            .peers
            .claimant(&Claim::new("cluster", &user.name), &wanted.header.place)
            .filter(|header| !header.retain && !header.read_only);
        held = match leaving {
            Some(header) => Some(Hold::User(header.id.clone())),
            None if user.is_deleting => Some(Hold::Pending(format!("the cluster {} to be gone", user.name))),
            None => {
                return plan.refused(Refusal::new(
                    Cause::InUse,
                    "spec.name",
                    format!("The cluster {} runs this configuration.", user.name),
                    "Move it to another, or delete it too.",
                ));
            }
        };
    }
    let arn = &stored.latest.arn;
    let changes = vec![Change::removing("arn", arn.clone())];
    let step = Step::new("Delete the configuration", "DeleteConfiguration", Impact::DataLoss, arn, changes);
    let step = step.irreversible().held(held).sending(arn.clone().map(|arn| Call::Delete { arn }));
    Plan { steps: plan.busy.is_none().then_some(step).into_iter().collect(), ..plan }
}
