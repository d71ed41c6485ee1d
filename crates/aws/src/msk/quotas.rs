//! The reads and writes of client quotas. All users of a cluster share one read, and their writes are batched.

use std::sync::Arc;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_kafka::Admin;
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::names;
use brokerkeeper_kinds::msk::quota::{Call, ClientQuotas};
use futures::FutureExt;
use tokio::time::Instant;

use super::{acls, brokers, record};
use crate::client::{Aws, Batch, Listing, PerKey, Writer};
use crate::kind::sent_by;

#[derive(Default)]
struct Shared {
    quotas: Listing<ClientQuotas, CallError>,
    batch: Batch<(Call, Permit)>,
}

fn shared(aws: &Aws, access: &BrokerAccess) -> Arc<Shared> {
    aws.shared::<PerKey<BrokerAccess, Shared>>().of(access.clone())
}

pub async fn read(aws: &Aws, access: &BrokerAccess, since: Instant) -> Result<Arc<ClientQuotas>, CallError> {
    shared(aws, access).quotas.get(since, || brokers::read(aws, access, |admin| admin.quotas().boxed())).await
}

sent_by!(Call, send);

async fn send(call: &Call, aws: &Writer<'_>) -> Result<Receipt, CallError> {
    let access = &call.access;
    let looks = record::looks(aws, names::name_in(&access.arn, "cluster").unwrap_or_default());
    let send = |items: Vec<_>| async move {
        let count = items.len();
        let outcomes = brokers::write(aws, access, |admin| write(admin, items).boxed()).await;
        acls::note_write(aws, access);
        outcomes.unwrap_or_else(|error| vec![Err(error); count])
    };
    shared(aws, access).batch.join((call.clone(), aws.permit.clone()), &looks, send).await.map(|()| Receipt::default())
}

async fn write(admin: &mut Admin, items: Vec<(Call, Permit)>) -> Result<Vec<Result<(), CallError>>, CallError> {
    let items: Vec<_> = items.iter().map(|item| Some(item).filter(|(_, permit)| permit.holds())).collect();
    let due: Vec<_> = items.iter().flatten().map(|(call, _)| call).collect();
    let rejections = admin.alter_quotas(&due, &|| items.iter().flatten().all(|(_, permit)| permit.holds())).await?;
    let outcome = |item: &Option<&(Call, Permit)>| match item {
        Some((call, _)) => call.principals.iter().find_map(|name| rejections.get(name).cloned()).map_or(Ok(()), Err),
        None => Err(CallError::new(ErrorClass::Withdrawn, "It was withdrawn before it was sent.")),
    };
    Ok(items.iter().map(outcome).collect())
}
