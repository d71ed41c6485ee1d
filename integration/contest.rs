//! Two controllers of one owner, with manifests that disagree.

use crate::harness::*;

const UNDONE: &str = "Somebody else has undone this 3 times";

#[test]
fn two_controllers_that_undo_each_other_stop_and_say_so() {
    for (ours, theirs, call) in [
        (
            configuration("tuning", "num.partitions=3"),
            configuration("tuning", "num.partitions=6"),
            "UpdateConfiguration",
        ),
        (
            orders().with("enhancedMonitoring", "DEFAULT"),
            orders().with("enhancedMonitoring", "PER_BROKER"),
            "UpdateMonitoring",
        ),
        (orders().with("tags.team", "a"), orders().with("tags.cost", "b"), "TagResource"),
        (telemetry(), telemetry().with("version", "2.0.21"), "RunInstances"),
    ] {
        let aws = Aws::having(&ours);
        aws.write("theirs.yaml", theirs.text());
        let both = [aws.daemon("", &ours), Daemon::start(&mut aws.command("run -f theirs.yaml"))];
        // A write that is undone before any read has shown it looks like one that had no effect, two minutes later.
        let has_stopped = |daemon: &Daemon| {
            let status = daemon.get("/status");
            status.contains(UNDONE) || status.contains("has not taken effect")
        };
        wait_or_tell(|| match both.iter().any(has_stopped) || aws.calls(call).len() > 20 {
            true => Ok(()),
            false => Err(format!("one to stop {call}: {:?}", both.each_ref().map(|daemon| daemon.get("/status")))),
        });
        wait_until("both to rest", || {
            let states = both.each_ref().map(|daemon| daemon.status()["resources"][0]["state"].take());
            states.iter().all(|state| state == "in-sync" || state == "failed") || aws.calls(call).len() > 20
        });
        let accepted = aws.writes().iter().filter(|write| *write == call).count();
        assert!(accepted <= 12, "{accepted} times {call}");
    }
}

#[test]
fn an_edit_or_a_day_lets_it_try_again() {
    let manifest = orders().with("enhancedMonitoring", "DEFAULT");
    let aws = Aws::having(&manifest);
    let daemon = aws.daemon("", &manifest);
    let is_at = |level: &str| {
        let cluster = aws.cluster("orders");
        cluster["state"] == "ACTIVE" && cluster["provisioned"]["enhancedMonitoring"] == level
    };
    let undo = || {
        wait_until("the repair", || is_at("DEFAULT"));
        daemon.wait_for_states(&["in-sync"]);
        assert_eq!(aws.update("PUT", "monitoring", json!({"enhancedMonitoring": "PER_BROKER"})).0, 200);
    };
    (0..4).for_each(|_| undo());
    daemon.wait_for_states(&["failed"]);
    assert!(daemon.get("/status").contains(UNDONE));
    aws.declare(&manifest.annotated("example.com/ticket", "42"));
    (0..3).for_each(|_| undo());
    daemon.wait_for_states(&["failed"]);
    aws.advance(24 * HOUR);
    wait_until("the repair", || is_at("DEFAULT"));
}
