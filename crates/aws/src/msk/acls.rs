//! The reads and writes of ACLs. All users of a cluster share one read, and their writes are batched.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::lock::lock;
use brokerkeeper_engine::driver::{Look, Receipt};
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_kafka::{Admin, Grant, Rejections};
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::names;
use brokerkeeper_kinds::msk::user::acl::Rights;
use brokerkeeper_kinds::msk::user::{AclCall, Usage};
use futures::FutureExt;
use tokio::time::Instant;

use super::{brokers, record};
use crate::client::{Aws, Batch, Listing, PerKey, Writer};
use crate::kind::sent_by;

struct Item {
    acls: Vec<Grant>,
    is_removal: bool,
    keeps_closed: bool,
    permit: Permit,
}

#[derive(Default)]
struct Shared {
    rights: Listing<Rights, CallError>,
    usage: Listing<Usage, CallError>,
    batch: Batch<Item>,
}

/// The time at which this process last wrote ACLs or quotas to a cluster, under any login.
#[derive(Default)]
struct LastWrite(Mutex<Option<Instant>>);

fn shared(aws: &Aws, access: &BrokerAccess) -> Arc<Shared> {
    aws.shared::<PerKey<BrokerAccess, Shared>>().of(access.clone())
}

fn last_write(aws: &Aws, access: &BrokerAccess) -> Arc<LastWrite> {
    aws.shared::<PerKey<String, LastWrite>>().of(access.arn.clone())
}

pub fn note_write(aws: &Aws, access: &BrokerAccess) {
    *lock(&last_write(aws, access).0) = Some(Instant::now());
}

/// Returns the time after which a read of ACLs or quotas must have begun, so that one read serves all users of a batch.
pub fn fresh_since(aws: &Aws, access: &BrokerAccess, look: &Look) -> Instant {
    lock(&last_write(aws, access).0).map_or(look.woken_at, |written| written.max(look.woken_at).min(look.since))
}

pub async fn read(aws: &Aws, access: &BrokerAccess, since: Instant) -> Result<Arc<Rights>, CallError> {
    let read = || {
        brokers::read(aws, access, |admin| async { Ok(Rights::new(admin.acls().await?, admin.principal())) }.boxed())
    };
    shared(aws, access).rights.get(since, read).await
}

pub async fn usage(aws: &Aws, access: &BrokerAccess, count: u32, since: Instant) -> Result<Arc<Usage>, CallError> {
    shared(aws, access).usage.get(since, || brokers::read(aws, access, move |admin| admin.usage(count).boxed())).await
}

sent_by!(AclCall, send);

async fn send(call: &AclCall, aws: &Writer<'_>) -> Result<Receipt, CallError> {
    let AclCall { access, acls, is_removal, keeps_closed, edits } = call;
    let item =
        Item { acls: acls.clone(), is_removal: *is_removal, keeps_closed: *keeps_closed, permit: aws.permit.clone() };
    let (shared, looks) =
        (shared(aws, access), record::looks(aws, names::name_in(&access.arn, "cluster").unwrap_or_default()));
    let send = |items: Vec<Item>| async move {
        let count = items.len();
        let outcomes = brokers::write(aws, access, |admin| write(admin, items).boxed()).await;
        note_write(aws, access);
        outcomes.unwrap_or_else(|error| vec![Err(error); count])
    };
    record::around(aws, &access.arn, edits, async {
        shared.batch.join(item, &looks, send).await.map(|()| Receipt::default())
    })
    .await
}

/// Writes a batch. Grants go first, so that a rule which moves from one user to another leaves no gap in access.
/// An outer error is transient, and leaves the outcome of every item unknown.
async fn write(admin: &mut Admin, items: Vec<Item>) -> Result<Vec<Result<(), CallError>>, CallError> {
    let mut outcomes =
        vec![Err(CallError::new(ErrorClass::Withdrawn, "It was withdrawn before it was sent.")); items.len()];
    for is_removal in [false, true] {
        let due: Vec<_> =
            items.iter().enumerate().filter(|(_, item)| item.is_removal == is_removal && item.permit.holds()).collect();
        let acls: BTreeSet<_> = due.iter().flat_map(|(_, item)| item.acls.iter().cloned()).collect();
        let permit = || due.iter().all(|(_, item)| item.permit.holds());
        let result: Result<Rejections, _> = match is_removal {
            false => admin.grant(&acls, &permit).await,
            true if due.iter().any(|(_, item)| item.keeps_closed) => admin.revoke_and_keep_closed(&acls, &permit).await,
            true => admin.revoke(&acls, &permit).await,
        };
        if let Some(error) = result.as_ref().err().filter(|error| error.class.is_transient()) {
            return Err(error.clone());
        }
        for (place, item) in &due {
            let rejection = |rejections: &Rejections| item.acls.iter().find_map(|acl| rejections.get(acl).cloned());
            outcomes[*place] = result.as_ref().map_or_else(|error| Some(error.clone()), rejection).map_or(Ok(()), Err);
        }
    }
    Ok(outcomes)
}
