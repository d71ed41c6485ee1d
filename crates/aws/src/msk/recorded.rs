//! Finds an owner's topics and principals in the ownership records.

use std::sync::Arc;

use brokerkeeper_engine::driver::{Existing, Kinds, Search};
use brokerkeeper_kinds::msk::cluster::Observed;
use brokerkeeper_kinds::msk::contents::record::{Entry, Subject};
use brokerkeeper_kinds::msk::contents::segment;
use brokerkeeper_kinds::msk::topic::{self, Topic};
use brokerkeeper_kinds::msk::user::{self, KafkaUser};

use super::{cluster, record};
use crate::client::{Aws, AwsError};

pub async fn existing(aws: &Aws, search: &Search<'_>) -> Result<Vec<Existing>, AwsError> {
    let paths: Vec<_> = match search.kinds {
        Kinds::All => record::list(aws, segment::ROOT).await?.into_keys().collect(),
        Kinds::Listed => record::read_since(aws, search.since).iter().map(|arn| segment::path_of(arn)).collect(),
        Kinds::Family(_) => Vec::new(),
    };
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let (fleet, mut found) = (cluster::fleet(aws, search.since).await?, Vec::new());
    let has_record =
        |cluster: &&Arc<Observed>| Observed::is_up(&cluster.state) && paths.contains(&segment::path_of(&cluster.arn));
    for cluster in fleet.by_name.values().filter(has_record) {
        let record = record::read(aws, &cluster.arn, search.since).await?;
        let ours = record.iter().filter(|(_, entry)| entry.owner.as_deref() == Some(search.owner));
        found.extend(ours.map(|(subject, entry)| of_entry(cluster, subject, entry)));
    }
    Ok(found)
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
    };
    Existing {
        claim: Some(subject.claim(&cluster.name)),
        cluster: Some(cluster.name.clone()),
        stays_by_default: matches!(subject, Subject::Topic(_)) && !entry.is_deletable(),
        version: entry.deletion_policy.clone(),
        ..existing
    }
}
