//! What a plan tells a reviewer: the worst first, the time and the cost.

use crate::harness::*;

fn totals(aws: &Aws, flags: &str, manifests: &(impl Input + ?Sized)) -> Value {
    aws.run(&format!("plan -o json {flags}"), manifests).json()["totals"].take()
}

fn minutes(from: &Value, to: &Value) -> i64 {
    let time = |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    (time(to).duration_since(time(from)).as_secs() + 30) / 60
}

#[test]
fn growing_three_large_brokers_to_six_xlarge_costs_what_the_price_list_says() {
    let (aws, grown) = (Aws::having(&orders()), orders().with(TYPE, "kafka.m7g.xlarge").with(BROKERS, 6));
    // 3 x (0.408 - 0.21) x 730, and then 3 x (0.408 x 730 + 100 x 0.10).
    let report = &aws.plan(&grown)[0];
    let costs: Vec<_> = report["steps"].as_array().unwrap().iter().map(|step| &step["monthlyCostChange"]).collect();
    assert_eq!(
        (steps(report), costs),
        (vec!["UpdateBrokerType", "UpdateBrokerCount"], vec![&json!(433.62), &json!(923.52)])
    );
    assert_eq!(aws.calls("GetProducts").len(), 1);
    aws.run("plan", &grown).says("Cost: +$1,357.14 a month.");
}

#[test]
fn every_kind_has_its_price_and_a_delete_gives_it_back() {
    let aws = Aws::new();
    for (manifest, dollars) in [
        // 3 x (0.21 x 8 x 730 + 100 x 0.10 + 250 x 0.08).
        (orders().with(TYPE, "kafka.m5.4xlarge").with_throughput(250), 3769.2),
        // 3 x 0.408 x 730.
        (cluster("express").on_express().annotated(REGION, "eu-west-1"), 893.52),
        // 0.75 x 730.
        (serverless("events"), 547.5),
        // 0.0168 x 730 + 0.005 x 730 + 10 x 0.08 + 0.40 each for the password, the agent and the credentials.
        (
            telemetry()
                .with_volume()
                .with("ec2.dataVolume.retain", false)
                .with("ec2.instanceType", "t4g.small")
                .with("acl", Value::Null)
                .with("users", json!([{"name": "one"}])),
            17.91,
        ),
    ] {
        let created = totals(&aws, "", &manifest);
        assert_eq!(
            json!([created["monthlyCostChange"], created["unpricedSteps"], created["creates"]]),
            json!([dollars, 0, 1])
        );
        aws.sync(&manifest).succeeds();
        assert_eq!(aws.run("delete -o json", &manifest).json()["totals"]["monthlyCostChange"], -dollars);
    }
}

#[test]
fn a_price_that_cannot_be_read_is_left_out_and_a_plan_with_no_change_asks_for_none() {
    let aws = Aws::having(&orders());
    aws.run("plan", &orders()).succeeds().never_says("Cost");
    assert_eq!(aws.simulator.calls().len(), 1);
    assert_eq!(aws.plan(&orders().with(VERSION, "3.9.x"))[0]["steps"][0]["monthlyCostChange"], 0);
    assert_eq!(aws.calls("GetProducts").len(), 0);
    let unlisted = orders().with(TYPE, "kafka.m8g.large").with(VOLUME, 200);
    aws.run("plan", &unlisted).succeeds().says("Cost: +$30.00 a month, and not known for 1 step.");
    aws.inject(Fault::new("GetProducts", Effect::Deny).times(9));
    let plan = aws.run("plan -o json", &unlisted).succeeds().says("allow the IAM action pricing:GetProducts").json();
    assert_eq!(
        [&plan["resources"][0]["steps"][0]["monthlyCostChange"], &plan["totals"]["monthlyCostChange"]],
        [&Value::Null; 2]
    );
}

#[test]
fn the_deletion_of_production_comes_first() {
    let aws = Aws::having(&[cluster("prod"), cluster("a"), cluster("b")]);
    let edited = [cluster("new"), cluster("a").with("tags.team", "x"), cluster("b").with(VERSION, "3.9.x")];
    let page = aws.run("plan -o markdown --prune --owner default", &edited).succeeds().stdout;
    let summary =
        "1 delete (Cluster prod), 2 steps that cannot be undone, 1 restart, 1 create, 1 step that no client notices.";
    assert!(page.contains(summary), "{page}");
    let headings: Vec<_> =
        page.lines().filter_map(|line| line.strip_prefix("### Cluster ")?.split(':').next()).collect();
    assert_eq!(headings, ["prod", "b", "new", "a"]);
}

#[test]
fn a_step_takes_as_long_as_its_like_took_on_that_cluster_for_each_broker() {
    let aws = Aws::having(&[orders(), cluster("other")]);
    let estimate = |manifest: Manifest| aws.plan(&manifest)[0]["steps"][0]["estimate"].clone();
    aws.slow_down();
    aws.run("sync --no-wait", &orders().with(TYPE, "kafka.m5.xlarge")).exits(3);
    aws.speed_up();
    assert_eq!(estimate(orders()), json!({"seconds": 3600, "basis": "history"}));
    aws.sync(&orders().with(TYPE, "kafka.m5.xlarge").with(BROKERS, 6)).succeeds();
    assert_eq!(estimate(orders().with(BROKERS, 6)), json!({"seconds": 7200, "basis": "history"}));
    assert_eq!(estimate(cluster("other").with(TYPE, "kafka.m5.xlarge")), json!({"seconds": 2250, "basis": "typical"}));
}

#[test]
fn the_end_follows_from_the_waves_the_limit_the_soak_and_the_windows() {
    let (aws, mut edited) = (Aws::having(&three_waves(4)[..]), upgraded(&three_waves(4)));
    aws.set_clock(NOON);
    let length = |flags: &str, manifests: &[Manifest]| {
        let totals = totals(&aws, flags, manifests);
        minutes(&totals["start"], &totals["end"])
    };
    assert_eq!(length("--max-disruptions 0", &edited), 3 * 30);
    assert_eq!(length("", &edited), 3 * 60);
    assert_eq!(length("--max-disruptions 1 --soak 1h", &edited), 12 * 30 + 2 * 60);
    edited[5] = edited[5].clone().annotated(WINDOW, "Sat 02:00-06:00 UTC");
    aws.run("plan --max-disruptions 0", &edited[..]).says("it would end at 2030-01-05T03:00:00Z.");
    aws.run("plan -o markdown", &edited[..])
        .says("| 2 | Cluster staging-1 | Sat 2030-01-05 02:00 | Sat 2030-01-05 02:30 |");
    edited[0] = edited[0].clone().asking("required");
    aws.run("plan", &edited[..]).says("later by as long as steps wait for a person");
}

#[test]
fn followers_start_when_their_canary_has_ended_and_what_is_running_counts_once() {
    let fleet = |properties| {
        ["a", "b", "c"]
            .map(|name| cluster(name).annotated(FOLLOWS, "tuning"))
            .into_iter()
            .chain([configuration("tuning", properties)])
            .collect::<Vec<_>>()
    };
    let (aws, edited) = (Aws::having(&fleet("num.partitions=1")[..]), fleet("num.partitions=2"));
    let length = || {
        let totals = totals(&aws, "", &edited[..]);
        minutes(&totals["start"], &totals["end"])
    };
    assert_eq!(length(), 60);
    aws.set_clock(NOON);
    aws.slow_down();
    aws.run("sync --no-wait", &edited[..]).exits(3);
    aws.advance(600);
    assert_eq!(length(), 50);
}
