//! Every call that deletes something passes one guard. `iam` shows that the policy lists every call.

use std::collections::BTreeSet;

use brokerkeeper_aws::client::{Session, Writer};
use brokerkeeper_core::resource::Place;
use brokerkeeper_engine::permit::Permit;

use crate::harness::*;
use crate::iam::{JOBS, direct_actions};

/// With whether a tag keeps it after the manifest has gone.
const GUARDS: [(&str, &str, bool); 5] = [
    (READ_ONLY, "true", false),
    ("brokerkeeper.dev/paused", "true", false),
    (PROTECTION, "true", true),
    (DELETION_POLICY, "retain", true),
    ("brokerkeeper.dev/approval", "always", true),
];

fn deletes_among(actions: BTreeSet<String>) -> BTreeSet<String> {
    let is_delete = |action: &String| [":Delete", ":Terminate", ":Release"].iter().any(|verb| action.contains(verb));
    let settings = ["ec2:DeleteTags", "kafka:DeleteAssessment", "kafka:DeleteClusterPolicy", "ssm:DeleteParameters"];
    actions.into_iter().filter(|action| is_delete(action) && !settings.contains(&action.as_str())).collect()
}

fn one_of_everything() -> Vec<Manifest> {
    let broker = telemetry().with_volume().with("ec2.dataVolume.retain", false);
    vec![configuration("tuning", "num.partitions=3"), shared_orders(), connection("clients"), broker]
}

#[test]
fn each_guard_stops_every_delete_and_without_one_they_all_go() {
    let (all, anchor) = (one_of_everything(), configuration("anchor", "num.partitions=1"));
    let aws = Aws::having(&all[..]);
    aws.run("delete --yes --owner other", &all[..]).exits(1).says("4 refused");
    for (key, value, is_stored) in GUARDS {
        let guarded: Vec<_> = all.iter().map(|manifest| manifest.clone().annotated(key, value)).collect();
        aws.run("delete --yes --no-wait", &guarded[..]).never_says("deleted,").never_says(" deleted.");
        if is_stored {
            aws.sync(&guarded[..]).succeeds();
            aws.run("sync --prune --owner default --max-deletes 9 --no-wait", &anchor)
                .says("4 resources: 1 in sync, 3 ");
            aws.run("delete --yes --no-wait", &all[1..]).exits(1).says("3 refused");
        }
        assert_eq!(deletes_among(aws.actions()), BTreeSet::new(), "{key}");
    }
    aws.sync(&all[..]).succeeds();
    aws.run("delete --yes", &all[..]).succeeds();
    let sent = aws.actions().into_iter().chain(guard_and_delete_an_application()).collect();
    assert_eq!(deletes_among(sent), deletes_among(direct_actions(&JOBS)));
}

/// Gives the calls of the delete.
fn guard_and_delete_an_application() -> BTreeSet<String> {
    let clusters = [with_logins().annotated(AUTOSCALING, "max=500,target=60"), cluster("standby").secured_by("iam")];
    let inside = [
        topic("events").deletable(),
        user("billing"),
        replicator("copy"),
        connector("lines").configured("topic", "lines"),
    ];
    let (all, aws) = ([&clusters[..], &inside[..]].concat(), Aws::new());
    aws.upload(PLUGIN, "PK one");
    aws.sync(&all[..]).succeeds();
    aws.control(Control::ClearLog);
    for (key, value, _) in GUARDS {
        let guarded: Vec<_> = all.iter().map(|manifest| manifest.clone().annotated(key, value)).collect();
        aws.run("delete --yes --no-wait", &guarded[..]);
        assert_eq!(aws.writes(), [""; 0], "{key}");
    }
    aws.run("sync --adopt", &all[..]).succeeds();
    aws.cut_route();
    aws.see_through(aws.start("delete --yes --only events", &all[..])).succeeds();
    aws.control(Control::ClearFaults);
    aws.run("delete --yes", &all[..]).succeeds();
    aws.actions()
}

#[test]
fn a_delete_that_has_not_passed_the_guard_is_never_sent() {
    let simulated = Aws::new();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let aws = Session::for_simulator(&simulated.url, "us-east-1").at(&Place::default()).unwrap();
        for (number, action) in deletes_among(direct_actions(&JOBS)).into_iter().enumerate() {
            let action: &'static str = action.leak();
            let send = async |permit| {
                Writer { aws: &aws, permit: &permit }.write(action, aws.kafka().list_clusters_v2().send()).await
            };
            assert!(send(Permit::unlimited()).await.is_err_and(|error| error.message.contains("guard")));
            assert!(send(Permit::unlimited().to_delete()).await.is_ok());
            assert_eq!(simulated.simulator.calls().len(), number + 1);
        }
    });
}
