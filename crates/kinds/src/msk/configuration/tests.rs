//! Plans for the configuration `tuning`, and the revision that a cluster follows.

use brokerkeeper_core::plan::Plan;

use super::*;
use crate::msk::cluster::Cluster;
use crate::planning::*;

const ARN: &str = "arn:aws:kafka:us-east-1:123456789012:configuration/tuning/1";
const SAME: &str = "serverProperties: num.partitions=1";
const EDITED: &str = "serverProperties: num.partitions=2";

fn tuning(annotations: &str, spec: &str) -> String {
    of_ack(&manifest("Configuration", "tuning", annotations, &format!("name: tuning, {spec}")))
}

fn of(owner: &str) -> Stored {
    Stored {
        latest: Revision::at(ARN, 2),
        properties: Properties::parse("num.partitions=1"),
        state: "ACTIVE".into(),
        description: Some("Old.".into()),
        owner: Some(owner.to_owned()).filter(|owner| !owner.is_empty()),
        created: Some(at(0)),
        revised: Some(at(1)),
        kafka_versions: ["3.9.x".to_owned()].into(),
    }
}

fn run_by(owner: &str, is_deleting: bool) -> User {
    User { name: "orders".into(), is_deleting, owner: Some(owner.into()) }
}

fn planned(run: Run, stored: impl Into<Option<Stored>>, users: Vec<User>, annotations: &str, spec: &str) -> Plan {
    run.plan(&tuning(annotations, spec), |wanted, context| {
        plan(wanted, &Observation { stored: stored.into(), users }, context)
    })
}

#[test]
fn only_a_change_of_meaning_by_its_owner_makes_a_revision() {
    let synced = |stored: Stored, annotations, spec| planned(Run::sync(), stored, Vec::new(), annotations, spec);
    let unowned = |run, owners: &[&str], annotations| {
        planned(run, of(""), owners.iter().map(|owner| run_by(owner, false)).collect(), annotations, EDITED)
    };
    assert_plans! {
        "new" => planned(Run::sync(), None, Vec::new(), "", "serverProperties: num.partitions=1, description: New., kafkaVersions: [3.9.x]"),
        "the same, under the operator" => planned(Run::sync().by_operator(), of("us"), Vec::new(), "", "serverProperties: 'num.partitions : 1', description: Old., kafkaVersions: [3.9.x]"),
        "edited" => synced(of("us"), "", EDITED),
        "described" => synced(of("us"), "", "serverProperties: num.partitions=1, description: New."),
        "both" => synced(of("us"), "", "serverProperties: num.partitions=2, description: New."),
        "for other versions" => synced(of("us"), "", "serverProperties: '', kafkaVersions: [3.8.x]"),
        "the last revision" => synced(Stored { latest: Revision::at(ARN, 49), ..of("us") }, "", EDITED),
        "one too many" => synced(Stored { latest: Revision::at(ARN, 50), ..of("us") }, "", EDITED),
        "offered" => synced(of("us"), HANDED_OVER, SAME),
        "handed over" => synced(of("them"), HANDED_OVER, EDITED),
        "another's" => synced(of("them"), "", EDITED),
        "another's, and the same" => synced(of("them"), "", SAME),
        "another's, and read-only" => synced(of("them"), READ_ONLY, ""),
        "run by another" => unowned(Run::sync(), &["them"], ""),
        "run by us too" => unowned(Run::sync(), &["them", "us"], ""),
        "run by another, with --adopt" => unowned(Run::sync().adopting(), &["them"], ""),
        "run by another, and adopted" => unowned(Run::sync(), &["them"], ADOPTING),
    }
}

#[test]
fn a_delete_waits_for_the_clusters_that_run_it() {
    let deleted = |run, stored: Stored, users| planned(run, stored, users, "", SAME);
    let with_cluster = |annotations| Run::delete().also_deleting(&cluster_manifest("orders", annotations, &[]));
    assert_plans! {
        "unused" => deleted(Run::delete(), of("us"), Vec::new()),
        "gone" => planned(Run::delete(), None, Vec::new(), "", SAME),
        "being deleted" => deleted(Run::delete(), Stored { state: "DELETING".into(), ..of("us") }, Vec::new()),
        "another's" => deleted(Run::delete(), of("them"), Vec::new()),
        "in use" => deleted(Run::delete(), of("us"), vec![run_by("us", false)]),
        "by a cluster that is being deleted" => deleted(Run::delete(), of("us"), vec![run_by("us", true)]),
        "by one that goes too" => deleted(with_cluster(""), of("us"), vec![run_by("us", false)]),
        "by one that is retained" => deleted(with_cluster(RETAINED), of("us"), vec![run_by("us", false)]),
        "by one that is read-only" => deleted(with_cluster(READ_ONLY), of("us"), vec![run_by("us", false)]),
    }
}

#[test]
fn a_cluster_follows_a_manifest_or_what_is_clearly_its_own() {
    let followed = |run: Run, stored: Option<Stored>, running: Option<(Revision, &str)>| {
        run.with(&cluster_manifest("orders", "", &[]), |cluster: &Cluster, context| {
            let running = running
                .as_ref()
                .map(|(revision, text)| Running { revision, properties: Some(Properties::parse(text)) });
            let followed = Followed::of(context, cluster.header(), "tuning", running.as_ref(), stored).ok()?;
            Some(followed.unless_running_its_like(running))
                .map(|followed| (followed.revision.number, followed.is_stored))
        })
    };
    let declared = |annotations, spec| Run::sync().beside(&tuning(annotations, spec));
    let runs = |number, text| Some((Revision::at(ARN, number), text));
    assert_eq!(followed(declared("", SAME), None, None), Some((1, false)));
    assert_eq!(followed(declared("", EDITED), Some(of("us")), runs(2, "num.partitions=1")), Some((3, false)));
    assert_eq!(followed(declared("", SAME), Some(of("us")), runs(1, "num.partitions=1")), Some((1, true)));
    assert_eq!(followed(declared("services.k8s.aws/region: eu-west-1", SAME), None, None), None);
    assert_eq!(followed(Run::sync().beside_unusable(&tuning("", SAME)), Some(of("us")), None), None);
    let by_name = |owner, running| followed(Run::sync(), Some(of(owner)), running).is_some();
    let other = |text| Some((Revision::at(&ARN.replace("tuning", "other"), 1), text));
    let (renamed, same_manifest) =
        ("# brokerkeeper.dev/resource=default/other", "# brokerkeeper.dev/resource=default/tuning");
    assert!(by_name("", None) && by_name("them", runs(1, "")) && by_name("us", other(renamed)));
    assert!(!by_name("them", None) && !by_name("", other(renamed)) && !by_name("us", other(same_manifest)));
}

#[test]
fn properties_are_read_as_java_does_and_stored_under_their_owner() {
    let stored = Properties::parse(&Properties::parse("a.b=1\n").signed_by("us", "default/tuning"));
    assert_eq!(
        (stored.owner.unwrap(), stored.resource.unwrap(), stored.text),
        ("us".into(), "default/tuning".into(), "a.b=1\n".into())
    );
    let error = |text| Properties::from_manifest(text).unwrap_err();
    assert!(
        error("a=1").starts_with("is neither")
            && error("a.b=").starts_with("has no value")
            && error("a.b=1 c.d=2").starts_with("has a second")
    );
    assert!(findings(&tuning("", "")).contains("spec.serverProperties") && findings(&tuning(READ_ONLY, "")).is_empty());
}
