//! Reads what is needed to tell who may do what in a cluster.

use std::sync::Arc;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::names;
use brokerkeeper_kinds::msk::user::acl::Rights;
use tokio::time::Instant;

use super::{acls, cluster, configuration, login};
use crate::client::Aws;

pub struct Access {
    pub rights: Arc<Rights>,
    pub requires_acls: bool,
    pub notices: Vec<String>,
}

/// `cluster` is a name or an ARN.
pub async fn access(aws: &Aws, cluster: &str, login: Option<&str>) -> Result<Access, CallError> {
    let (since, rejected) = (Instant::now(), |text: String| CallError::new(ErrorClass::Rejected, text));
    let found = cluster::named(Some(names::name_in(cluster, "cluster").unwrap_or(cluster)), aws, since).await?;
    let found = found.filter(|found| [&found.name, &found.arn].contains(&&cluster.to_owned()));
    let found = found.ok_or_else(|| rejected(format!("There is no cluster {cluster} in {}.", aws.region())))?;
    let Some(settings) = found.settings().filter(|settings| settings.has_clients_under_acls()) else {
        return Err(rejected(
            "The cluster has only IAM logins, for which IAM policies decide and ACLs do not.".to_owned(),
        ));
    };
    let login = login::find(aws, &found, login, since).await?;
    let rights = acls::read(aws, &BrokerAccess::to(&found, login.secret.as_ref()), since).await.map_err(|error| {
        CallError { text: login.notice.iter().fold(error.text, |text, notice| format!("{text} {notice}")), ..error }
    })?;
    let requires_acls = configuration::running(aws, &found).await?.is_some_and(|properties| properties.requires_acls());
    let remarks = [
        (settings.authentication.iam, "Clients that log in with IAM are not listed: their IAM policies decide."),
        (!requires_acls, "The cluster lets everybody use whatever has no ACL at all."),
    ];
    let remarks = remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark.to_owned());
    Ok(Access { rights, requires_acls, notices: login.notice.into_iter().chain(remarks).collect() })
}
