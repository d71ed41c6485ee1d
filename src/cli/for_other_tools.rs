//! The `reassignment` and `policy` commands, which turn one manifest into a file for another tool.

use std::sync::Arc;

use brokerkeeper_aws::client::Aws;
use brokerkeeper_core::plan::Cause;
use brokerkeeper_core::resource::{Peers, ResourceId};
use brokerkeeper_core::text::count;
use brokerkeeper_engine::survey::Purpose;
use brokerkeeper_kinds::msk::cluster::{self, Cluster};
use brokerkeeper_kinds::msk::connector::{self, Connector};
use brokerkeeper_kinds::msk::team::{self, Team};
use brokerkeeper_kinds::msk::user::acl::ANY;
use brokerkeeper_kinds::msk::user::{self, KafkaUser};
use serde_json::json;

use super::args::{Files, Options, Pace, Scope};
use super::job::{Job, Setup, load};
use super::progress::Progress;
use super::{Exit, Failure, print_json, say};

/// Calls `print` with the selected manifest of one of these kinds, and fails unless there is exactly one.
async fn of_only(
    (noun, kinds): (&str, &[&str]),
    files: &Files,
    options: &Options,
    print: impl AsyncFnOnce(&ResourceId, &Peers, Arc<Aws>, &Job) -> Result<(), Failure>,
) -> Result<Exit, Failure> {
    let (scope, rules) = (Scope::default(), Pace::default().rules(&files.only));
    let job = Job::new(load(files)?, Setup { rules, ..Setup::new(&scope, options, Progress::silent()) }).await?;
    let resources = &job.declared.manifests().resources;
    let headers = resources.iter().map(|resource| resource.header());
    let chosen: Vec<_> =
        headers.filter(|header| kinds.contains(&header.id.kind) && job.engine.rules.selects(&header.id)).collect();
    let [only] = chosen[..] else {
        return Err(Failure::Usage(format!(
            "The manifests have {}, and this is for one. Choose it with --only.",
            count(chosen.len(), noun)
        )));
    };
    print(&only.id, &Peers::new(resources), job.session.at(&only.place)?, &job).await.map(|()| Exit::Done)
}

pub async fn reassignment(files: &Files, options: &Options) -> Result<Exit, Failure> {
    let print = async |id: &ResourceId, peers: &Peers, aws: Arc<Aws>, _: &Job| {
        let Some(cluster) = peers.get::<Cluster>(id) else { return Ok(()) };
        let moves = brokerkeeper_aws::reassignment(cluster, &aws).await?;
        print_json(&json!({"version": 1, "partitions": moves}))?;
        say(&format!(
            "{} to reassign, by their number: AWS does not give their sizes. Run kafka-reassign-partitions with --execute \
             and --throttle, and then with --verify, which removes the throttle.",
            count(moves.len(), "partition")
        ));
        Ok(())
    };
    of_only(("cluster", &[cluster::KIND.name, cluster::SERVERLESS_KIND.name]), files, options, print).await
}

pub async fn policy(files: &Files, options: &Options) -> Result<Exit, Failure> {
    let print = async |id: &ResourceId, peers: &Peers, aws: Arc<Aws>, job: &Job| {
        if let Some(team) = peers.get::<Team>(id) {
            return print_json(&brokerkeeper_aws::team_policy(team, peers, &aws).await?);
        }
        let policy = match (peers.get::<Connector>(id), peers.get::<KafkaUser>(id)) {
            (Some(connector), _) => {
                brokerkeeper_aws::connector_policy(connector, &job.engine.owner, peers, &aws).await?
            }
            (_, Some(user)) if user.rules.iter().any(|acl| acl.host != ANY) => {
                return Err(Failure::Usage(
                    "A rule names a host, which a policy cannot. Remove that field.".to_owned(),
                ));
            }
            (_, Some(user)) => brokerkeeper_aws::policy(user, peers, &aws).await?,
            (None, None) => return Ok(()),
        };
        // The policy is all the access that its role has, so the team has to allow what it asks for.
        for report in job.survey(Purpose::Plan).await?.reports.iter().filter(|report| report.id == *id) {
            if let Some(refusal) = report.plan.refusals.iter().find(|refusal| refusal.cause == Cause::OutsideTeam) {
                return Err(Failure::Failed(format!("{id} is refused: {refusal}")));
            }
            report.error.iter().for_each(|error| say(&format!("Its rules were not checked against a team. {error}")));
        }
        print_json(&policy)
    };
    of_only(
        ("KafkaUser, Team or Connector manifest", &[user::KIND.name, team::KIND.name, connector::KIND.name]),
        files,
        options,
        print,
    )
    .await
}
