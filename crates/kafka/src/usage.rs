//! Reads which topics, groups and transactional ids are in use. Each broker knows only its own.

use std::collections::BTreeSet;

use brokerkeeper_core::error::CallError;
use brokerkeeper_kinds::msk::user::Usage;
use brokerkeeper_kinds::msk::user::acl::{GROUP, TOPIC, TRANSACTION};
use futures::FutureExt;
use kafka_protocol::messages::{ListGroupsRequest, ListTransactionsRequest};

use crate::admin::Admin;
use crate::connection::Connection;
use crate::error::{check, unavailable};
use crate::read;

/// The names in use, or `None` if the broker does not offer the call or denies it.
type Names = Option<Vec<String>>;

fn unless_refused(result: Result<Vec<String>, CallError>) -> Result<Names, CallError> {
    result.map(Some).or_else(|error| if error.class.is_transient() { Err(error) } else { Ok(None) })
}

async fn of_broker(connection: &mut Connection) -> Result<[Names; 3], CallError> {
    let topics = read::replicas(connection).await.map(|replicas| {
        let filled = replicas.into_iter().filter(|(_, partitions)| partitions.iter().any(|(_, size)| *size > 0));
        filled.map(|(topic, _)| topic).collect()
    });
    let groups = connection.call(ListGroupsRequest::default()).await.and_then(|reply| {
        check("to list the groups", reply.error_code, None)?;
        Ok(reply.groups.iter().map(|group| group.group_id.to_string()).collect())
    });
    let transactions = connection.call(ListTransactionsRequest::default()).await.and_then(|reply| {
        check("to list the transactions", reply.error_code, None)?;
        Ok(reply.transaction_states.iter().map(|one| one.transactional_id.to_string()).collect())
    });
    Ok([unless_refused(topics)?, unless_refused(groups)?, unless_refused(transactions)?])
}

async fn active_groups(connection: &mut Connection) -> Result<Vec<String>, CallError> {
    let reply = connection.call(ListGroupsRequest::default()).await?;
    check("to list the groups", reply.error_code, None)?;
    // A broker that is too old to give a state may have members in any group.
    let active = reply.groups.iter().filter(|group| !["Empty", "Dead"].contains(&group.group_state.as_str()));
    Ok(active.map(|group| group.group_id.to_string()).collect())
}

impl Admin {
    /// Returns the consumer groups that have members. It fails unless all `count` brokers have answered.
    pub async fn active_groups(&mut self, count: u32) -> Result<BTreeSet<String>, CallError> {
        let answers = self.ask_each(|_, connection| active_groups(connection).boxed()).await?;
        let answers: Vec<_> = answers.into_iter().map(|(_, answer)| answer).collect::<Result<_, _>>()?;
        if answers.len() < count as usize {
            return Err(unavailable("A broker is down, and only it knows its groups.".to_owned()));
        }
        Ok(answers.into_iter().flatten().collect())
    }

    /// Collects the names in use. A type of resource is left out unless all `count` brokers have answered for it.
    pub async fn usage(&mut self, count: u32) -> Result<Usage, CallError> {
        let answers = self.ask_each(|_, connection| of_broker(connection).boxed()).await?;
        let answers: Vec<_> = answers.into_iter().map(|(_, answer)| answer).collect::<Result<_, _>>()?;
        let names = [TOPIC, GROUP, TRANSACTION].into_iter().enumerate().filter_map(|(place, thing)| {
            let all: Vec<_> = answers.iter().map(|answer| answer[place].as_ref()).collect::<Option<_>>()?;
            (all.len() >= count as usize).then(|| (thing, all.into_iter().flatten().cloned().collect::<BTreeSet<_>>()))
        });
        Ok(Usage { names: names.collect() })
    }
}
