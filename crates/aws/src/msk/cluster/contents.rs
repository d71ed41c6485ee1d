//! Reads the topics and clients that deleting or editing a cluster would affect. Other plans skip these reads.

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::resource::Goal;
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::cluster::plan::contents;
use brokerkeeper_kinds::msk::cluster::{Cluster, Observation, Observed};
use brokerkeeper_kinds::msk::optional_read::OptionalRead;
use brokerkeeper_kinds::msk::user::{is_secret_of, names_in};

use crate::kind::Reader;
use crate::msk::{record, topic, user_secrets};

pub async fn observe(cluster: &Cluster, reader: Reader<'_>, seen: &mut Observation) -> Result<(), CallError> {
    let Reader { aws, look, clients_of, .. } = reader;
    let Some(found) = seen.cluster.clone().filter(|found| found.state != "DELETING") else { return Ok(()) };
    if look.context().goal != Goal::Present {
        seen.record = Some(record::read(aws, &found.arn, look.since).await?);
        seen.clients = clients_of(aws, &found.arn, look.since).await?;
        let has_scram = Observed::is_up(&found.state) && found.settings().is_some_and(|now| now.authentication.scram);
        let attached = if has_scram { super::secrets(aws, &found.arn).await? } else { Default::default() };
        if attached.iter().any(|arn| is_secret_of(arn, &found.name)) {
            for secret in
                user_secrets::list(aws, look.since).await?.values().filter(|secret| attached.contains(&secret.arn))
            {
                seen.users
                    .extend(names_in(&secret.name).map(|(_, name)| (format!("User:{name}"), secret.tags.clone())));
            }
        }
        return Ok(());
    }
    let Some((start, target)) = cluster.start_and_target(seen).filter(|_| Observed::is_up(&found.state)) else {
        return Ok(());
    };
    if contents::may_cut_off_clients(&start, &target) {
        seen.clients = clients_of(aws, &found.arn, look.since).await?;
    }
    if !contents::shortened(&start, &target, seen).is_empty() {
        let own =
            topic::own_configs(aws, &found, &BrokerAccess::to(&found, cluster.handling.login.as_ref()), look.since)
                .await;
        seen.own_configs =
            own.map_or_else(|error| OptionalRead::Failed(error.text), |own| OptionalRead::Made(own.into()));
        seen.record = Some(record::read(aws, &found.arn, look.since).await?);
    }
    Ok(())
}
