//! The reads and writes of MQTT brokers on EC2.

mod inventory;
mod observe;
mod secrets;
mod send;
mod site;

use std::collections::{BTreeMap, HashSet};

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::{Context, DeleteTarget, Facts, Plan};
use brokerkeeper_core::resource::Resource;
use brokerkeeper_engine::driver::{Existing, Look, Search};
use brokerkeeper_kinds::mqtt::ec2::calls::secret_as_target;
use brokerkeeper_kinds::mqtt::ec2::inventory::Group;
use brokerkeeper_kinds::mqtt::ec2::observation::{Observation, Stored};
use brokerkeeper_kinds::mqtt::ec2::{Ec2Broker, plan};
use brokerkeeper_kinds::mqtt::{KIND, by_secret_key};
use brokerkeeper_kinds::msk::connector::mqtt::Resolved;
use brokerkeeper_kinds::msk::connector::observation::BrokerLogin;

use crate::client::{Aws, Listing};
use crate::kind::{Async, Detail, Imported, Importer, ManagedKind, Reader};

impl ManagedKind for Ec2Broker {
    type Observation<'a> = Observation;

    async fn observe<'a>(&'a self, reader: Reader<'a>) -> Result<Observation, CallError> {
        Ok(observe::listing(self, reader.aws, reader.look).await?)
    }

    fn plan(&self, seen: &Observation, context: &Context) -> Plan {
        plan(self, seen, context)
    }

    fn detail(&self, seen: &Observation, draft: &Plan, look: &Look) -> Detail {
        // No listing shows that an instance has reported on a reload.
        if !seen.reloading(self, look.context().owner).is_empty() {
            return Detail::Needed;
        }
        Detail::UnlessParked.only_if(!draft.steps.is_empty() || !draft.refusals.is_empty())
    }

    async fn read_more(&self, reader: Reader<'_>, _: &Plan, seen: &mut Self::Observation<'_>) -> Result<(), CallError> {
        Ok(observe::detail(self, reader.aws, reader.look, seen).await?)
    }

    fn is_listed(aws: &Aws) -> bool {
        aws.shared::<Listing<Vec<Group>>>().is_used() && aws.shared::<Listing<BTreeMap<String, Stored>>>().is_used()
    }

    fn existing(aws: &Aws, search: &Search) -> impl Async<Vec<Existing>> {
        existing(aws, search)
    }

    /// There is nothing to import, since a broker exists only where a manifest made it.
    async fn import(_: &mut Importer<'_>) -> Result<Vec<Imported>, CallError> {
        Ok(Vec::new())
    }

    async fn credentials(&self, aws: &Aws, owner: &str, _: &Facts) -> Result<BTreeMap<String, String>, CallError> {
        let mut passwords = BTreeMap::new();
        for user in self.broker.generated_users() {
            let password = crate::secrets::value(aws, &self.password_name(owner, user), None).await?;
            passwords.extend(password.map(|password| (user.clone(), password)));
        }
        Ok(by_secret_key(passwords))
    }
}

/// Reads what a connector needs to follow a broker: its private address, and the version of a user's password.
pub async fn login_of(of: &Resolved<'_>, aws: &Aws, look: &Look<'_>) -> Result<BrokerLogin, CallError> {
    let owner = look.context().owner;
    let (holder, groups) =
        ((owner.to_owned(), of.broker.header().id.path()), inventory::groups(aws, look.since).await?);
    let group = groups.iter().find(|group| inventory::holder_of(&group.tags) == holder);
    let pin = secrets::referenced(aws, &of.store(owner), look).await?;
    Ok(BrokerLogin { address: group.and_then(Group::address).cloned(), password_version: pin.map(|pin| pin.version) })
}

/// Finds the brokers' security groups, then their secrets. A secret may be listed minutes late, and outlast its group.
async fn existing(aws: &Aws, search: &Search<'_>) -> Result<Vec<Existing>, CallError> {
    let (groups, secrets) = (inventory::groups(aws, search.since).await?, secrets::list(aws, search.since).await?);
    let is_wanted = |tags: &Tags| (search.is_wanted)(KIND.family, tags);
    let existing = |arn: &String, tags: &Tags, group: Option<&Group>, delete_target| Existing {
        site: group.and_then(Group::subnet).cloned(),
        age: aws.age_of(group.and_then(Group::created)),
        delete_target,
        ..Existing::new(&KIND, arn, tags, Ec2Broker::stand_in)
    };
    let mut secrets: Vec<_> = secrets.iter().filter(|(_, secret)| is_wanted(&secret.tags)).collect();
    let with_group: HashSet<_> = groups.iter().map(|group| inventory::holder_of(&group.tags)).collect();
    if secrets.iter().any(|(_, secret)| !secret.is_deleted && !with_group.contains(&inventory::holder_of(&secret.tags)))
    {
        // A deleted broker's passwords are kept for as long as its data volume is.
        let all = inventory::inventory(aws, search.since).await?;
        secrets.retain(|(name, secret)| {
            let holdings = all.get(&inventory::holder_of(&secret.tags));
            let has_only_data = holdings.is_some_and(|held| held.groups.is_empty() && !held.volumes.is_empty());
            !has_only_data || name.rsplit('/').nth(1) != Some("users")
        });
    }
    let groups = groups.iter().filter(|group| is_wanted(&group.tags));
    let secrets = secrets.into_iter().map(|(_, secret)| secret);
    Ok((groups.map(|group| existing(&group.arn, &group.tags, Some(group), DeleteTarget::named(&group.id))))
        .chain(secrets.map(|secret| existing(&secret.arn, &secret.tags, None, secret_as_target(&secret.arn))))
        .collect())
}
