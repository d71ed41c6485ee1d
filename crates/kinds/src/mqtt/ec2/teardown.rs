//! The steps that delete a broker.

use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{Chain, Change, Context, Cost, Effect, Estimate, Impact, Item, Plan, Step};

use super::Ec2Broker;
use super::calls::Call;
use super::elastic_ip::release;
use super::inventory::Instance;
use super::observation::Observation;
use super::passwords::delete_secret;
use super::planner::{BrokerLocation, pending};

pub fn plan(broker: &Ec2Broker, seen: &Observation, context: &Context, plan: Plan) -> Plan {
    let tags = seen.group().map(|group| &group.tags).or(seen.volume().map(|volume| &volume.tags));
    plan.after(|plan| {
        if !ownership::may_delete(plan, tags, &broker.header, context)? {
            return Ok(());
        }
        let (holdings, location) = (&seen.holdings, BrokerLocation::of(broker, context));
        let left = holdings.instances.iter().find(|instance| instance.state != "terminated");
        let hold = pending(left.map(|instance| format!("{} to be terminated", instance.id)));
        let mut steps = Vec::new();
        // If the broker is declared again, an instance that we ended during its check must not count as a failure.
        if seen.last_launch() > seen.settled_launch() && seen.live().any(|instance| !instance.is_checked()) {
            steps.push(location.settle_launch(seen.last_launch(), seen));
        }
        for instance in seen.live() {
            steps.push(terminate("Terminate the instance", instance, Impact::Outage).with(Effect::CUTS_OFF_CLIENTS));
        }
        let releases = holdings.addresses.iter().flat_map(|address| release(address, Impact::None));
        steps.extend(releases.map(|step| step.held(hold.clone())));
        let deletes_volume =
            broker.machine.volume.as_ref().is_some_and(|declared| !declared.retain) && holdings.volumes.len() == 1;
        let keeps_data = !holdings.volumes.is_empty() && !deletes_volume;
        let passwords = broker.password_name(context.owner, "");
        let secrets = seen.own_secrets.iter().filter(|(name, _)| !keeps_data || !name.starts_with(&passwords));
        steps.extend(secrets.filter_map(|(name, stored)| delete_secret(name, stored, broker, context)));
        for group in &holdings.groups {
            let changes = vec![Change::removing("group", group.id.as_str())];
            let delete =
                Step::new("Delete the security group", "DeleteSecurityGroup", Impact::None, &group.id, changes);
            let delete = delete.held(hold.clone()).sending(Some(Call::DeleteGroup { id: group.id.clone() }));
            // A resource that shows up in listings only after the group has gone would be left behind, so look twice.
            steps.push(delete.confirmed_after_lag(true));
        }
        let mut last = Chain::default();
        let whole = location.key(("delete", seen.group().map(|group| &group.id)));
        steps.into_iter().for_each(|step| plan.push(&mut last, step.approved_as(whole)));
        // The volume goes after the group, whose id is in its client token. Reuse would return a deleted volume.
        for volume in &holdings.volumes {
            if deletes_volume {
                let changes = vec![Change::removing("volume", volume.id.as_str())];
                let delete = Step::new("Delete the data volume", "DeleteVolume", Impact::DataLoss, &volume.id, changes);
                let delete = delete
                    .costing(Cost::of(Item::Volume, -i64::from(volume.size)))
                    .with(Effect::DATA_LOSS)
                    .irreversible()
                    .held(hold.clone());
                plan.push(&mut last, delete.sending(Some(Call::DeleteVolume { id: volume.id.clone() })));
            } else {
                plan.notices.push(format!(
                    "The data volume {} stays in AWS, with the generated passwords. A broker of the same name will use them again.",
                    volume.id
                ));
            }
        }
        Ok(())
    })
}

pub fn terminate(title: &str, instance: &Instance, impact: Impact) -> Step {
    let changes = vec![Change::removing("instance", instance.id.as_str())];
    Step::new(title, "TerminateInstances", impact, &instance.id, changes)
        .taking(Estimate::minutes(1))
        .costing(Cost::of(Item::Instance(instance.instance_type.clone()), -1))
        .sending(Some(Call::Terminate { id: instance.id.clone() }))
}
