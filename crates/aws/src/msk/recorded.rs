//! Finds an owner's topics, principals and teams in the ownership records.

use std::sync::Arc;

use brokerkeeper_core::resource::{Goal, Header};
use brokerkeeper_engine::driver::{Existing, Kinds, Search};
use brokerkeeper_kinds::msk::cluster::Observed;
use brokerkeeper_kinds::msk::contents::record::{Entry, Record, Subject};
use brokerkeeper_kinds::msk::contents::segment;
use brokerkeeper_kinds::msk::link::Host;
use brokerkeeper_kinds::msk::team::{self, Team};
use brokerkeeper_kinds::msk::topic::{self, Topic};
use brokerkeeper_kinds::msk::user::{self, KafkaUser};
use tokio::time::Instant;

use super::{cluster, record};
use crate::client::{Aws, AwsError, Listing};
use crate::kind::Reader;

/// Each cluster that is up and has an ownership record comes with that record.
type Records = Vec<(Arc<Observed>, Arc<Record>)>;

async fn read(aws: &Aws, paths: Vec<String>, since: Instant) -> Result<Records, AwsError> {
    let mut records = Records::new();
    if !paths.is_empty() {
        for cluster in cluster::fleet(aws, since).await?.by_name.values() {
            if Observed::is_up(&cluster.state) && paths.contains(&segment::path_of(&cluster.arn)) {
                records.push((cluster.clone(), record::read(aws, &cluster.arn, since).await?));
            }
        }
    }
    Ok(records)
}

async fn read_all(aws: &Aws, since: Instant) -> Result<Records, AwsError> {
    read(aws, record::list(aws, segment::ROOT).await?.into_keys().collect(), since).await
}

/// Finds the record of a manifest whose link leads nowhere, as after a typo, so that its new guards can be stored.
pub async fn of_unlinked(
    Reader { aws, look, .. }: Reader<'_>,
    header: &Header,
    host: &mut Host<'_>,
) -> Result<Arc<Record>, AwsError> {
    if host.cluster.is_some() || host.manifest.is_some() || look.context().goal != Goal::Present {
        return Ok(Arc::default());
    }
    let all = aws.shared::<Listing<Records>>().get(look.woken_at, || read_all(aws, look.woken_at)).await?;
    let is_its_own = |subject: &Subject| match subject {
        Subject::Topic(_) => header.id.kind == topic::KIND.name,
        Subject::Principal(_) => header.id.kind == user::KIND.name,
        Subject::Team(_) => header.id.kind == team::KIND.name,
    };
    let found = all.iter().find(|(_, record)| record.held_by(header, look.context().owner).iter().any(is_its_own));
    let Some((cluster, _)) = found else { return Ok(Arc::default()) };
    record::read(aws, host.recorded_in.insert(cluster.arn.clone()), look.woken_at).await
}

pub async fn existing(aws: &Aws, search: &Search<'_>) -> Result<Vec<Existing>, AwsError> {
    let listed = || record::read_since(aws, search.since).iter().map(|arn| segment::path_of(arn)).collect();
    let records = match search.kinds {
        Kinds::All => read_all(aws, search.since).await?,
        Kinds::Listed => read(aws, listed(), search.since).await?,
        Kinds::Family(_) => Records::new(),
    };
    let entries = records.iter().flat_map(|(cluster, record)| record.iter().map(move |entry| (cluster, entry)));
    let ours = entries.filter(|(_, (_, entry))| entry.owner.as_deref() == Some(search.owner));
    Ok(ours.map(|(cluster, (subject, entry))| of_entry(cluster, subject, entry)).collect())
}

fn of_entry(cluster: &Observed, subject: &Subject, entry: &Entry) -> Existing {
    let (of, stored, tags) = (cluster.arn.clone(), entry.clone(), entry.tags());
    let existing = match subject.clone() {
        Subject::Topic(name) => Existing::new(&topic::KIND, &topic::arn_of(&of, &name), &tags, move |header| {
            Topic::stand_in(header, &of, &name, &stored)
        }),
        Subject::Principal(name) => Existing::new(&user::KIND, &format!("{of}/{name}"), &tags, move |header| {
            KafkaUser::principal_stand_in(header, &of, &name, &stored)
        }),
        Subject::Team(name) => Existing::new(&team::KIND, &format!("{of}/{name}"), &tags, move |header| {
            Team::stand_in(header, &of, &name, &stored)
        }),
    };
    Existing {
        claim: Some(subject.claim(&cluster.name)),
        cluster: Some(cluster.name.clone()),
        stays_by_default: matches!(subject, Subject::Topic(_)) && !entry.is_deletable(),
        version: entry.deletion_policy.clone(),
        ..existing
    }
}
