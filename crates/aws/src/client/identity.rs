//! Finds the account that the credentials belong to. The call needs no IAM permission.

use tokio::time::Instant;

use super::{Aws, AwsError, Listing};

struct AccountId(Option<String>);

impl Aws {
    /// Returns the cached id. A failed read is repeated if it began before `since`, or else after ten minutes.
    pub async fn account_id(&self, since: Option<Instant>) -> Result<Option<String>, AwsError> {
        let read = || async {
            Ok(AccountId(self.read("sts:GetCallerIdentity", || self.sts().get_caller_identity().send()).await?.account))
        };
        let known = self.shared::<Listing<AccountId>>();
        let found = match since {
            Some(since) => known.recent_success(since, read).await,
            None => known.recent(read).await,
        };
        Ok(found?.0.clone())
    }
}
