//! The `reassignment` and `policy` commands, which turn one manifest into a file for another tool.

use std::sync::Arc;

use brokerkeeper_aws::client::Aws;
use brokerkeeper_core::resource::{Peers, Resource};
use brokerkeeper_core::text::count;
use brokerkeeper_kinds::msk::cluster::Cluster;
use brokerkeeper_kinds::msk::user::KafkaUser;
use brokerkeeper_kinds::msk::user::acl::ANY;
use serde_json::json;

use super::args::{Files, Options, Pace, Scope};
use super::job::{Job, Setup, load};
use super::progress::Progress;
use super::{Exit, Failure, print_json, say};

/// Calls `print` with the selected manifest of type `T`, and fails unless there is exactly one.
async fn of_only<T: Resource>(
    noun: &str,
    files: &Files,
    options: &Options,
    print: impl AsyncFnOnce(&T, &Peers, Arc<Aws>) -> Result<(), Failure>,
) -> Result<Exit, Failure> {
    let (scope, rules) = (Scope::default(), Pace::default().rules(&files.only));
    let job = Job::new(load(files)?, Setup { rules, ..Setup::new(&scope, options, Progress::silent()) }).await?;
    let resources = &job.declared.manifests().resources;
    let (peers, ids) = (Peers::new(resources), resources.iter().map(|resource| &resource.header().id));
    let chosen: Vec<&T> = ids.filter(|id| job.engine.rules.selects(id)).filter_map(|id| peers.get(id)).collect();
    let [only] = chosen[..] else {
        return Err(Failure::Usage(format!(
            "The manifests have {}, and this is for one. Choose it with --only.",
            count(chosen.len(), noun)
        )));
    };
    print(only, &peers, job.session.at(&only.header().place)?).await.map(|()| Exit::Done)
}

pub async fn reassignment(files: &Files, options: &Options) -> Result<Exit, Failure> {
    let print = async |cluster: &Cluster, _: &Peers, aws: Arc<Aws>| {
        let moves = brokerkeeper_aws::reassignment(cluster, &aws).await?;
        print_json(&json!({"version": 1, "partitions": moves}))?;
        say(&format!(
            "{} to reassign, by their number: AWS does not give their sizes. Run kafka-reassign-partitions with --execute \
             and --throttle, and then with --verify, which removes the throttle.",
            count(moves.len(), "partition")
        ));
        Ok(())
    };
    of_only("cluster", files, options, print).await
}

pub async fn policy(files: &Files, options: &Options) -> Result<Exit, Failure> {
    let print = async |user: &KafkaUser, peers: &Peers, aws: Arc<Aws>| {
        if user.rules.iter().any(|acl| acl.host != ANY) {
            return Err(Failure::Usage("A rule names a host, which a policy cannot. Remove that field.".to_owned()));
        }
        print_json(&brokerkeeper_aws::policy(user, peers, &aws).await?)
    };
    of_only("user", files, options, print).await
}
