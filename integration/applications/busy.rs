//! What a cluster's state, approval and window mean for its topics and users.

use crate::harness::*;

fn contents(retention: i64, readable: &str) -> [Manifest; 2] {
    [topic("events").with_retention(retention), reader("legacy", readable)]
}

fn inside(cluster: Manifest, contents: [Manifest; 2]) -> Vec<Manifest> {
    [&contents[..], &[cluster]].concat()
}

fn updating() -> Aws {
    let aws = Aws::having(&inside(with_logins(), contents(9000, "events"))[..]);
    aws.control(Control::HoldState { cluster: "orders".into(), state: "UPDATING".into(), seconds: HOUR });
    aws
}

#[test]
fn a_plan_that_is_saved_while_the_cluster_is_busy_has_its_contents_and_is_applied_later() {
    let (aws, edit) = (updating(), inside(with_logins(), contents(1000, "other")));
    aws.run("plan --out plan.json", &edit[..]).succeeds().says("Keep fewer records").says("Remove ACLs");
    let mut sync = aws.start("sync --plan plan.json", &edit[..]);
    sync.wait_for("UPDATING");
    aws.wait_for_polls();
    assert_eq!(aws.all_writes(), [""; 0]);
    aws.advance(HOUR);
    sync.finish().succeeds();
    assert_eq!(aws.contents().configs("events")["retention.ms"], "1000");
}

#[test]
fn a_plan_that_could_not_read_the_contents_is_not_saved() {
    let aws = updating();
    aws.cut_route();
    aws.run("plan --out plan.json", &inside(with_logins(), contents(1000, "other"))[..]).exits(1);
    assert!(!aws.directory.path().join("plan.json").exists());
}

#[test]
fn an_urgent_edit_passes_a_busy_cluster_and_its_window_once() {
    let (aws, closed) = (updating(), with_logins().annotated(WINDOW, "Sat 02:00-06:00 UTC"));
    let urgent = |retention, readable| contents(retention, readable).map(|one| one.annotated(URGENT, "INC-1"));
    aws.run("sync --only events --only legacy", &inside(closed.clone(), urgent(1000, "other"))[..]).succeeds();
    assert_eq!(aws.contents().configs("events")["retention.ms"], "1000");
    assert!(!aws.contents().acls().contains(&"User:legacy 3 events".to_owned()));
    aws.control(Control::ClearLog);
    aws.run("sync --no-wait", &inside(closed, urgent(500, "third"))[..]).exits(3).says("spent on an earlier edit");
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn the_approval_and_the_window_of_a_cluster_cover_its_contents() {
    let aws = Aws::having(&inside(with_logins(), contents(9000, "events"))[..]);
    aws.set_clock(NOON);
    let holds = |cluster: Manifest, contents| {
        let codes = |report: &Value| report["steps"].as_array().unwrap().last().unwrap()["holds"][0]["code"].clone();
        aws.plan(&inside(cluster, contents)[..])[..2].iter().map(codes).collect::<Value>()
    };
    let (edit, urgent) = (contents(1000, "other"), contents(1000, "other").map(|one| one.annotated(URGENT, "INC-1")));
    assert_eq!(holds(with_logins().annotated(WINDOW, "Sat 02:00-06:00 UTC"), edit.clone()), json!(["window", null]));
    assert_eq!(holds(with_logins().asking("required"), edit.clone()), json!(["approval", "approval"]));
    assert_eq!(holds(with_logins().asking("required"), urgent), json!(["approval", "approval"]));
    aws.sync(&with_logins().asking("required")).succeeds();
    aws.run("sync --exit-when-held", &edit.map(|one| aws.by_arn(one))).exits(3).says("approval");
    assert_eq!(aws.writes(), ["TagResource", "CreateAcls"]);
}

#[test]
fn the_timeline_has_a_topic_wait_for_its_clusters_window_unless_it_is_urgent() {
    let cluster = || orders().annotated(WINDOW, "Sat 02:00-06:00 UTC");
    let events = |retention| topic("events").annotated(WINDOW, "Fri,Sat 02:00-06:00 UTC").with_retention(retention);
    let aws = Aws::having(&[cluster(), events(-1)]);
    let end = |topic: Manifest| {
        let plan: Value = serde_json::from_str(&aws.plan_at_noon("-o json", &[cluster(), topic])).unwrap();
        plan["totals"]["end"].as_str().unwrap()[..10].to_owned()
    };
    assert_eq!(end(events(1000)), "2030-01-05");
    assert_eq!(end(events(1000).annotated("brokerkeeper.dev/urgent", "a full disk")), "2030-01-02");
}
