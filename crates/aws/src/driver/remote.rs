//! Implements the engine's [`Remote`] for one resource in AWS.

use std::collections::BTreeMap;
use std::sync::Arc;

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::plan::{Action, Facts, HealthReport, Key, Operation};
use brokerkeeper_engine::driver::{HealthCheck, Look, LookOutcome, Progress, Receipt, Remote, Reply};
use brokerkeeper_engine::permit::Permit;
use jiff::Timestamp;
use tokio::time::Instant;

use super::table::{clients_of, send};
use crate::client::{Aws, Session, Writer};
use crate::kind::{Detail, ManagedKind, Reader};
use crate::msk::record;

pub struct InAws<K> {
    pub aws: Arc<Aws>,
    pub session: Arc<Session>,
    pub resource: Arc<K>,
}

impl<K: ManagedKind> InAws<K> {
    async fn observe(&self, look: &Look<'_>) -> Result<LookOutcome, CallError> {
        let (resource, aws) = (&*self.resource, &*self.aws);
        let reader = Reader { aws, session: &self.session, look, clients_of };
        // Writes inside one cluster are batched, and a batch waits for the looks that may add to it.
        let looks = resource.within(look.context().peers).map(|cluster| record::looks(aws, &cluster));
        let _looking = looks.as_ref().map(|looks| looks.enter());
        let mut seen = resource.observe(reader).await?;
        let draft = resource.plan(&seen, &look.context());
        let key = match resource.detail(&seen, &draft, look) {
            Detail::NotNeeded => return Ok(draft.into()),
            Detail::Needed => None,
            Detail::UnlessParked => Some(Key::of((&draft, &draft.busy))),
        };
        if key.is_some_and(|key| look.is_parked_on(key)) {
            return Ok(LookOutcome::Unchanged);
        }
        // The future is boxed because most looks return above, and a large fleet has many looks at once.
        let detail: Reply<()> = Box::pin(resource.read_more(reader, &draft, &mut seen));
        detail.await?;
        Ok(LookOutcome::Planned { plan: Box::new(resource.plan(&seen, &look.context())), draft: key })
    }
}

impl<K: ManagedKind> Remote for InAws<K> {
    fn queue(&self) -> &str {
        self.aws.queue()
    }

    fn region(&self) -> &str {
        self.aws.region()
    }

    fn account(&self, since: Option<Instant>) -> Reply<'_, Option<String>> {
        Box::pin(async move {
            match self.resource.header().place.account() {
                Some(of_role) => Ok(Some(of_role.to_owned())),
                None => Ok(self.aws.account_id(since).await?),
            }
        })
    }

    fn now(&self) -> Timestamp {
        self.aws.now()
    }

    fn observe_and_plan<'a>(&'a self, look: &'a Look) -> Reply<'a, LookOutcome> {
        Box::pin(self.aws.in_turn(self.observe(look)))
    }

    fn send<'a>(&'a self, action: &'a dyn Action, permit: &'a Permit) -> Reply<'a, Receipt> {
        Box::pin(async move { send(action, &Writer { aws: &self.aws, permit }).await })
    }

    fn progress<'a>(&'a self, operation: &'a str) -> Reply<'a, Progress> {
        Box::pin(self.resource.progress(&self.aws, operation))
    }

    fn record_change<'a>(&'a self, of: Key, permit: &'a Permit) -> Reply<'a, ()> {
        Box::pin(async move { Ok(crate::last_change::record(&Writer { aws: &self.aws, permit }, of).await?) })
    }

    fn last_change(&self, of: Key, since: Instant) -> Reply<'_, Option<Timestamp>> {
        Box::pin(async move { Ok(crate::last_change::read(&self.aws, of, since).await?) })
    }

    fn history<'a>(&'a self, facts: &'a Facts) -> Reply<'a, Vec<Operation>> {
        Box::pin(self.resource.history(&self.aws, facts))
    }

    fn health<'a>(&'a self, check: &'a HealthCheck) -> Reply<'a, Option<HealthReport>> {
        Box::pin(self.resource.health(&self.aws, &self.session, check))
    }

    fn endpoints<'a>(&'a self, facts: &'a Facts) -> Reply<'a, BTreeMap<String, String>> {
        Box::pin(self.resource.endpoints(&self.aws, facts))
    }

    fn credentials<'a>(&'a self, owner: &'a str, facts: &'a Facts) -> Reply<'a, BTreeMap<String, String>> {
        Box::pin(self.resource.credentials(&self.aws, owner, facts))
    }
}
