//! Reads what the planner of an MQTT broker needs.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::InstanceAttributeName;
use base64::prelude::{BASE64_STANDARD, Engine};
use brokerkeeper_core::resource::{Goal, Resource};
use brokerkeeper_engine::driver::Look;
use brokerkeeper_kinds::mqtt::bundle::Pin;
use brokerkeeper_kinds::mqtt::ec2::inventory::Holdings;
use brokerkeeper_kinds::mqtt::ec2::observation::{LastGood, Observation, Stored};
use brokerkeeper_kinds::mqtt::ec2::user_data::{self, Payload};
use brokerkeeper_kinds::mqtt::ec2::{Ec2Broker, secrets_of_launch};

use super::inventory::{inventory, named_address};
use super::secrets;
use super::site::site;
use crate::client::{Aws, AwsError, Memo, if_found};

pub async fn listing(broker: &Ec2Broker, aws: &Aws, look: &Look<'_>) -> Result<Observation, AwsError> {
    let context = look.context();
    let (prefix, tags) = (broker.secret_prefix(context.owner), (context.owner.to_owned(), broker.header().id.path()));
    let inventory = inventory(aws, look.since).await?;
    let holdings = inventory.get(&tags).cloned().unwrap_or_default();
    let listed = secrets::list(aws, look.since).await?;
    let own_secrets = listed
        .range(prefix.clone()..)
        .take_while(|(name, _)| name.starts_with(&prefix))
        .map(|(name, stored)| (name.clone(), stored.clone()))
        .collect();
    let mut seen = Observation { holdings, own_secrets, ..Observation::default() };
    if context.goal != Goal::Present {
        return Ok(seen);
    }
    // The listing lags by minutes, in which a revert would seem to be done already.
    if let Some(serving) = seen.serving().filter(|serving| serving.enforces().is_some()) {
        let name = broker.credentials_name(context.owner, serving.revision());
        describe(aws, name, look, &mut seen).await?;
    }
    if let Some(id) = &broker.machine.allocation {
        seen.named_address = named_address(aws, id).await?;
        let holder = seen.named_address.as_ref().and_then(|address| address.instance.as_ref());
        let has_it = |other: &Holdings| other.instances.iter().any(|instance| Some(&instance.id) == holder);
        let takers = inventory.iter().filter_map(|(broker, other)| Some((other.took_address_at(id)?, broker)));
        seen.last_address_holder = takers.max().map(|(at, broker)| (at, broker.clone()));
        let present = inventory.iter().find(|(_, other)| has_it(other)).map(|(broker, _)| broker.clone());
        let is_free = seen.named_address.as_ref().is_some_and(|address| address.association.is_none());
        seen.address_holder =
            present.or(seen.last_address_holder.clone().filter(|_| is_free).map(|(_, broker)| broker));
    }
    seen.site = Some(Box::pin(site(aws, &broker.machine)).await?);
    for store in broker.broker.secrets().map(|(_, secret)| &secret.store).collect::<BTreeSet<_>>() {
        seen.referenced.extend(secrets::referenced(aws, store, look).await?.map(|pin| (store.clone(), pin)));
    }
    Ok(seen)
}

/// Reads one of our secrets afresh, in place of what the listing has for it.
async fn describe(aws: &Aws, name: String, look: &Look<'_>, seen: &mut Observation) -> Result<(), AwsError> {
    let listed = seen.own_secrets.remove(&name);
    seen.own_secrets.extend(secrets::own(aws, &name, listed.as_ref(), look).await?.map(|stored| (name, stored)));
    Ok(())
}

/// Reads the credentials of the revisions that serve. They hold no secret values, only where those are kept.
async fn read_credentials(
    broker: &Ec2Broker,
    aws: &Aws,
    look: &Look<'_>,
    seen: &mut Observation,
) -> Result<(), AwsError> {
    for revision in Vec::from_iter(seen.serving_revisions().into_iter().map(str::to_owned)) {
        let name = broker.credentials_name(look.context().owner, &revision);
        if !seen.own_secrets.contains_key(&name) {
            describe(aws, name.clone(), look, seen).await?;
        }
        if let Some(Pin { id, version }) = seen.own_secrets.get(&name).and_then(Stored::pin) {
            let packed = crate::secrets::value(aws, &id, Some(&version)).await?;
            seen.credentials
                .extend(packed.as_deref().and_then(user_data::unpack_credentials).map(|read| (revision, read)));
        }
    }
    Ok(())
}

/// Makes the further reads that a write depends on.
pub async fn detail(broker: &Ec2Broker, aws: &Aws, look: &Look<'_>, seen: &mut Observation) -> Result<(), AwsError> {
    let (context, listed) = (look.context(), std::mem::take(&mut seen.own_secrets));
    let generated = broker.broker.generated_users().map(|user| broker.password_name(context.owner, user));
    for name in listed.keys().cloned().chain(generated).collect::<BTreeSet<_>>() {
        seen.own_secrets.extend(secrets::own(aws, &name, listed.get(&name), look).await?.map(|stored| (name, stored)));
    }
    if context.goal != Goal::Present {
        return Ok(());
    }
    for name in secrets_of_launch(broker, seen, &context).into_iter().filter(|name| !listed.contains_key(name)) {
        describe(aws, name, look, seen).await?;
    }
    let newest_first = || seen.holdings.instances.iter().rev();
    let on_trial = newest_first().filter(|instance| !instance.is_checked() && instance.state != "pending").take(2);
    let stopped = newest_first().filter(|instance| instance.is_checked() && instance.state.starts_with("stop"));
    let reloading = seen.reloading(broker, context.owner).into_iter().map(|(instance, _)| instance);
    let mut consoles = Vec::new();
    for instance in on_trial.chain(stopped).chain(reloading) {
        let request = aws.ec2().get_console_output().instance_id(&instance.id).latest(instance.state == "running");
        let output =
            if_found(aws.read("ec2:GetConsoleOutput", || request.clone().send()).await)?.and_then(|reply| reply.output);
        let bytes = BASE64_STANDARD
            .decode(output.unwrap_or_default().split_whitespace().collect::<String>())
            .unwrap_or_default();
        consoles.push((instance.id.clone(), String::from_utf8_lossy(&bytes).into_owned()));
    }
    seen.consoles.extend(consoles);
    if let Some((id, revision)) = seen.serving().map(|serving| (serving.id.clone(), serving.revision().to_owned())) {
        // No rollout depends on this read, so a failure is ignored.
        let packed = aws.shared::<Memo<String, Option<String>>>().get(id.clone(), || packed_of(aws, &id)).await;
        seen.serving_document = packed.ok().and_then(|packed| user_data::unpack(packed.as_deref()?));
        let copy = broker.last_good_name(context.owner, &revision);
        if !listed.contains_key(&copy) {
            seen.own_secrets.extend(secrets::own(aws, &copy, None, look).await?.map(|stored| (copy, stored)));
        }
    }
    seen.is_detailed = true;
    if let Some(name) = seen.last_good_secret(broker, context.owner).cloned() {
        let packed = crate::secrets::value(aws, &name, None).await?;
        let document = packed.as_deref().and_then(user_data::unpack);
        seen.last_good = document.as_ref().and_then(|document| LastGood::read(&name, document));
        seen.serving_document = seen.serving_document.take().or(document);
    }
    read_credentials(broker, aws, look, seen).await?;
    seen.serving_inputs = seen.serving_document.as_ref().and_then(user_data::inputs_in);
    Ok(())
}

async fn packed_of(aws: &Aws, instance: &str) -> Result<Option<String>, AwsError> {
    let request =
        aws.ec2().describe_instance_attribute().instance_id(instance).attribute(InstanceAttributeName::UserData);
    let reply = aws.read("ec2:DescribeInstanceAttribute", || request.clone().send()).await?;
    Ok(match reply.user_data.and_then(|data| user_data::payload_of(&data.value?)) {
        Some(Payload::Secret(name)) => crate::secrets::value(aws, &name, None).await?,
        Some(Payload::Inline(packed)) => Some(packed),
        None => None,
    })
}
