//! Finding what we own and no manifest names.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use brokerkeeper_core::ownership::{DELETION_POLICY, HAND_OVER, OWNER, RESOURCE, Tags};
use brokerkeeper_core::plan::Key;
use brokerkeeper_core::resource::{Header, Place, Resource};
use brokerkeeper_core::text::{count, joined, some_of};
use tokio::time::Instant;

use crate::declared::Declared;
use crate::driver::{Existing, Kinds, Search};
use crate::engine::Engine;

pub struct Orphan {
    pub resource: Arc<dyn Resource>,
    /// The evidence hashes the ARN, version and tags. If it changes, somebody has a manifest that we have not read.
    pub evidence: Key,
    pub age: Option<Duration>,
    /// A guard in the orphan's tags keeps it from being pruned.
    is_kept: bool,
    stays_by_default: bool,
    is_being_deleted: bool,
}

#[derive(Default)]
pub struct Orphans {
    pub found: Vec<Orphan>,
    /// The notices name what could not be listed, and what is no orphan although no manifest manages it.
    pub notices: Vec<String>,
}

/// Returns notices about orphans, for a run that does not prune. It uses only listings that the run makes anyway.
pub async fn notices(engine: &Engine, declared: &Declared, since: Instant) -> Vec<String> {
    let Orphans { found, mut notices } = search(engine, declared, Kinds::Listed, since).await;
    let left = found.iter().filter(|orphan| !orphan.is_kept && !orphan.is_being_deleted);
    let ids: Vec<_> = left.map(|orphan| &orphan.resource.header().id).collect();
    if !ids.is_empty() {
        let (number, names) = (count(ids.len(), "resource"), some_of(&ids));
        notices.push(format!("The owner {:?} has {number} with no manifest here: {names}.", engine.owner));
    }
    notices
}

/// Finds the orphans, and checks that pruning them is safe. The error is a refusal to prune.
pub async fn orphans(engine: &Engine, declared: &Declared, most_deletes: usize) -> Result<Orphans, String> {
    let refuse = |reason: String| Err(format!("--prune is refused: {reason}"));
    let manifests = &declared.manifests;
    if let Some(file) = manifests.empty_files.first() {
        return refuse(format!("{file} is empty, and may be half written. Remove the file if that is meant."));
    }
    if manifests.resources.is_empty() {
        return refuse("the input has no manifest of brokerkeeper's kinds.".to_owned());
    }
    let orphans = search(engine, declared, Kinds::All, Instant::now()).await;
    let to_delete = orphans.found.iter().filter(|orphan| !orphan.is_kept && !orphan.stays_by_default);
    let headers: Vec<&Header> = to_delete.map(|orphan| orphan.resource.header()).collect();
    if headers.len() > most_deletes {
        let (number, names) = (count(headers.len(), "resource"), joined(headers.iter().map(|header| &header.claim)));
        return refuse(format!(
            "it would delete {number} ({names}), and --max-deletes is {most_deletes}. Raise it if that is meant."
        ));
    }
    for Header { id, claim, .. } in headers {
        let is_its_name = |name: &String| *name == id.name || **name == *claim.name;
        if let Some(skipped) = manifests.look_alikes.iter().find(|other| other.names.iter().flatten().any(is_its_name))
        {
            return refuse(format!(
                "the document at {} is skipped as another API group's, and has the name of {id}. Correct its apiVersion, or use delete.",
                skipped.origin
            ));
        }
    }
    Ok(orphans)
}

/// Looks in the default region, and in each that a manifest names.
async fn search(engine: &Engine, declared: &Declared, kinds: Kinds, since: Instant) -> Orphans {
    let mut places: BTreeMap<Place, Vec<&Place>> = BTreeMap::new();
    for written in &declared.peers.places {
        engine.driver.resolve(written).into_iter().for_each(|place| places.entry(place).or_default().push(written));
    }
    let names = Names::of(declared);
    let (mut orphans, mut seen, mut arns) = (Orphans::default(), HashMap::new(), HashSet::new());
    for (place, written) in &places {
        // Nearly everything is where its manifest points, and filtering that out early saves copying it.
        let is_wanted = |family: &'static str, tags: &Tags| {
            let is_managed = names.manifest_of(family, tags).is_some_and(|header| written.contains(&&header.place));
            tags.get(OWNER) == Some(&engine.owner) && !is_managed
        };
        let search = Search { since, kinds, owner: &engine.owner, is_wanted: &is_wanted };
        let region = place.region.as_deref().unwrap_or_default();
        let Ok(mut inventory) = engine.driver.existing(place, &search).await else { continue };
        for (family, error) in inventory.unlisted.iter().filter(|_| kinds == Kinds::All) {
            orphans.notices.push(format!("No {family} is pruned in {region}, since they cannot be listed. {error}"));
        }
        // A topic that stays must not hide one that the same manifest made later.
        inventory.found.sort_by_key(|found| found.stays_by_default);
        // A resource may be listed as several parts, and only the first of them counts.
        let mut passed = HashSet::new();
        for found in inventory.found {
            let Some(header) = found.header(place) else { continue };
            let is_part = found.delete_target.can_stay_behind;
            if is_part && passed.contains(&header.id) {
                continue;
            }
            let reason_to_stay = names.reason_to_stay(engine, &found, &header, declared);
            passed.extend((reason_to_stay.is_none() || !is_part).then(|| header.id.clone()));
            match reason_to_stay {
                Some(notice) => orphans.notices.extend(notice.filter(|_| !found.is_being_deleted)),
                None if *seen.entry(header.id.clone()).or_insert_with(|| found.arn.clone()) != found.arn => {
                    let (arn, id) = (&found.arn, &header.id);
                    orphans.notices.extend(
                        (!is_part && !found.stays_by_default)
                            .then(|| format!("{arn} was made by {id} too. One run prunes one of that name.")),
                    );
                }
                // Two roles can lead to one account.
                None if !arns.insert(found.arn.clone()) => {}
                None => orphans.found.push(Orphan {
                    evidence: Key::of((&found.arn, &found.version, &found.tags)),
                    age: found.age,
                    is_kept: [DELETION_POLICY, HAND_OVER].iter().any(|key| found.tags.contains_key(*key)),
                    stays_by_default: found.stays_by_default,
                    is_being_deleted: found.is_being_deleted,
                    resource: (found.stand_in)(header),
                }),
            }
        }
    }
    orphans
}

/// Indexes the manifests by the paths and ARNs with which they name what they manage.
struct Names<'a> {
    by_path: BTreeMap<(&'static str, &'a str, &'a str), &'a Header>,
    arns: BTreeSet<&'a String>,
}

impl<'a> Names<'a> {
    fn of(declared: &'a Declared) -> Self {
        let headers = || declared.manifests.resources.iter().map(|resource| resource.header());
        let path = |header: &'a Header| (header.family, header.id.namespace.as_str(), header.id.name.as_str());
        Self {
            by_path: headers().map(|header| (path(header), header)).collect(),
            arns: headers().flat_map(|header| header.adopts_arn.iter().chain(&header.status_arn)).collect(),
        }
    }

    fn manifest_of(&self, family: &'static str, tags: &Tags) -> Option<&Header> {
        let (namespace, name) = tags.get(RESOURCE)?.split_once('/')?;
        self.by_path.get(&(family, namespace, name)).copied()
    }

    /// Returns `Some` if the thing is no orphan, with a notice inside if no manifest manages it either.
    fn reason_to_stay(
        &self,
        engine: &Engine,
        found: &Existing,
        header: &Header,
        declared: &Declared,
    ) -> Option<Option<String>> {
        let peers = &declared.peers;
        if peers.declaring(&header.claim, &header.place).next().is_some() && found.cluster.is_some() {
            return Some(None);
        }
        let by_path = self.manifest_of(found.kind.family, &found.tags);
        if let Some((cluster, named)) = found.cluster.as_ref().zip(by_path) {
            // Within one cluster, the manifest's own plan deals with what it named before.
            let has_moved =
                peers.resource(&named.id).and_then(|named| named.within(peers)).is_some_and(|now| now != *cluster);
            return Some(has_moved.then(|| {
                let (claim, id) = (&header.claim, &named.id);
                format!("No manifest manages the {claim}, since {id} names another cluster now. It is never pruned; use delete with the former manifest.")
            }));
        }
        // Either name is enough to keep it: with only one changed, the edit is a rename, and is refused.
        let anywhere = &Place::default();
        let by_claim =
            || peers.claimant(&header.claim, anywhere).or_else(|| peers.declaring(&header.claim, anywhere).next());
        if let Some(named) = by_path.or_else(by_claim) {
            let is_here = engine.driver.resolve(&named.place).is_some_and(|place| place.may_be(&header.place));
            let has_moved = !is_here && !found.delete_target.can_stay_behind;
            return Some(has_moved.then(|| {
                let (arn, id) = (&found.arn, &named.id);
                format!("No manifest manages {arn}, since {id} points elsewhere. It is never pruned; use delete.")
            }));
        }
        if self.arns.contains(&found.arn) || declared.peers.unusable.contains(&header.id) {
            return Some(None);
        }
        let (name, user) = declared.needs.user_of(&found.delete_target.names)?;
        Some(Some(format!("{name} has no manifest, and stays since {user} refers to it.")))
    }
}
