//! What an owner has in the default region, found with no manifest.

use std::sync::Arc;

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::ownership::{OWNER, Tags};
use brokerkeeper_core::resource::{Place, Resource};
use tokio::time::Instant;

use crate::driver::{Kinds, Search};
use crate::engine::Engine;

pub struct Owned {
    /// The stand-ins have no spec, so they can be looked at only as if they were to be pruned.
    pub stand_ins: Vec<Arc<dyn Resource>>,
    /// These families could not be listed.
    pub unlisted: Vec<(&'static str, CallError)>,
}

pub async fn owned(engine: &Engine) -> Result<Owned, CallError> {
    let (place, is_wanted) = (Place::default(), |_, tags: &Tags| tags.get(OWNER) == Some(&engine.owner));
    let search = Search { since: Instant::now(), kinds: Kinds::All, owner: &engine.owner, is_wanted: &is_wanted };
    let inventory = engine.driver.existing(&place, &search).await?;
    let wholes = inventory.found.into_iter().filter(|found| !found.delete_target.can_stay_behind);
    let stand_ins = wholes.filter_map(|found| found.header(&place).map(found.stand_in));
    Ok(Owned { stand_ins: stand_ins.collect(), unlisted: inventory.unlisted })
}
