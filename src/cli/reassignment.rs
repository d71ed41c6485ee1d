//! `reassignment`: the moves for a cluster whose partitions are not managed.

use std::any::Any;

use brokerkeeper_core::resource::Resource;
use brokerkeeper_core::text::count;
use brokerkeeper_kinds::msk::cluster::Cluster;
use serde_json::json;

use super::args::{Files, Options, Pace, Scope};
use super::job::{Job, Setup, load};
use super::progress::Progress;
use super::{Exit, Failure, print_json, say};

pub async fn print_moves(files: &Files, options: &Options) -> Result<Exit, Failure> {
    let (scope, rules) = (Scope::default(), Pace::default().rules(&files.only));
    let job = Job::new(load(files)?, Setup { rules, ..Setup::new(&scope, options, Progress::silent()) }).await?;
    let resources = job.declared.manifests().resources.iter();
    let clusters = resources.filter_map(|resource| (resource.as_ref() as &dyn Any).downcast_ref::<Cluster>());
    let chosen: Vec<_> = clusters.filter(|cluster| job.engine.rules.selects(&cluster.header().id)).collect();
    let [cluster] = chosen[..] else {
        let found = count(chosen.len(), "cluster");
        return Err(Failure::Usage(format!(
            "The manifests have {found}, and a reassignment is for one. Choose it with --only."
        )));
    };
    let moves = brokerkeeper_aws::reassignment(cluster, &*job.session.at(&cluster.header().place)?).await?;
    print_json(&format!("{:#}", json!({"version": 1, "partitions": moves})))?;
    say(&format!(
        "{} to reassign, by their number: AWS does not give their sizes. Run kafka-reassign-partitions with --execute \
         and --throttle, and then with --verify, which removes the throttle.",
        count(moves.len(), "partition")
    ));
    Ok(Exit::Done)
}
