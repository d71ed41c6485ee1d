//! The migration from Standard to Express brokers, forwards and back.

use crate::harness::*;

const MIXED: &str = "kafka.m5.large-express.m7g.large";
const MOVE: &str = "StartTopicReassignment";

fn standard() -> [Manifest; 2] {
    orders().with(VERSION, "3.9.x.kraft").running(CLEAN_ELECTIONS)
}

fn express() -> [Manifest; 2] {
    let [tuning, cluster] = standard();
    [tuning, cluster.on_express().annotated(ALLOW_MIGRATION, "express")]
}

fn with_topics() -> Aws {
    let aws = Aws::having(&standard());
    ["a", "b", "c", "d"].iter().for_each(|name| aws.create_topic(name, 3, 3));
    aws
}

fn instance_type(aws: &Aws) -> Value {
    aws.cluster("orders")["provisioned"]["brokerNodeGroupInfo"]["instanceType"].take()
}

fn topics_on(aws: &Aws, sort: &str) -> Value {
    aws.items("cluster").remove(0).details["topicsOn"][sort].take()
}

fn operations(aws: &Aws) -> Vec<String> {
    aws.writes().into_iter().filter(|action| !action.ends_with("agResource")).collect()
}

fn titles(report: &Value) -> Vec<&str> {
    report["steps"].as_array().unwrap().iter().map(|step| step["title"].as_str().unwrap()).collect()
}

#[test]
fn from_3_6_on_zookeeper_to_express_on_4_1_goes_by_exactly_the_steps_of_the_plan() {
    let aws = Aws::having(&orders().with(VERSION, "3.6.0"));
    aws.create_topic("events", 6, 3);
    let edited = orders().on_express().with(VERSION, "4.1.x.kraft").annotated(ALLOW_MIGRATION, "kraft,express");
    let edited = edited.running(CLEAN_ELECTIONS);
    let text =
        aws.run("plan --out plan.json", &edited).says("both sets of brokers are billed").never_says("approved-plan");
    text.never_says("can never move to Express");
    let plan = aws.plan(&edited).remove(1);
    assert_eq!(
        titles(&plan),
        [
            "Set tags",
            "Upgrade Kafka",
            "Turn off ZooKeeper access",
            "Move from ZooKeeper to KRaft",
            "Apply the configuration",
            "Have AWS assess the cluster",
            "Add the Express brokers",
            "Move the topics to the Express brokers",
            "Remove the Standard brokers",
            "Upgrade Kafka"
        ]
    );
    let [added, removed] = [6, 8].map(|step| plan["steps"][step]["monthlyCostChange"].as_f64().unwrap());
    assert!(added > 0.0 && removed < 0.0);

    aws.sync_until_approval("--plan plan.json", &edited);
    assert_eq!((instance_type(&aws), topics_on(&aws, "standard")), (MIXED.into(), json!([])));
    let approved = aws.approve_last(edited);
    aws.sync(&approved).succeeds();
    let planned = steps(&plan).into_iter().filter(|call| *call != "TagResource");
    assert_eq!(operations(&aws)[1..], Vec::from_iter(planned));
    let cluster = aws.cluster("orders");
    assert_eq!(cluster["provisioned"]["currentBrokerSoftwareInfo"]["kafkaVersion"], "4.1.x.kraft");
    assert_eq!(
        (instance_type(&aws), &cluster["provisioned"]["numberOfBrokerNodes"]),
        ("express.m7g.large".into(), &3.into())
    );
    assert!(!cluster["tags"].to_string().contains("express-migration"));
    aws.assert_converged(&approved);
    aws.assert_refused(&standard(), "no way back");
}

#[test]
fn a_revert_goes_back_from_every_phase_and_its_token_is_spent() {
    let aws = with_topics();
    aws.sync_until_approval("", &express());
    let approved = aws.approve_last(express());
    aws.control(Control::ClearLog);
    aws.sync(&standard()).succeeds();
    assert_eq!(
        (operations(&aws), instance_type(&aws)),
        (vec![MOVE.into(), "UpdateBrokerType".into()], "kafka.m5.large".into())
    );
    aws.sync_until_approval("", &approved);
    aws.sync(&standard()).succeeds();
    stop_half_way(&aws);
    aws.assert_converged(&standard());
}

/// Reverts the manifest while the topics are moving.
fn stop_half_way(aws: &Aws) {
    aws.slow_down();
    while aws.run("sync --no-wait", &express()).exits(3).stdout.matches("reassignment to end").count() == 0 {
        aws.advance(HOUR / 4);
    }
    aws.advance(HOUR / 2);
    assert!([topics_on(aws, "standard"), topics_on(aws, "express")].iter().all(|topics| *topics != json!([])));
    aws.control(Control::SetOperationTime { millis: 40 });
    let before = operations(aws).len();
    aws.sync(&standard()).succeeds();
    assert_eq!(operations(aws)[before..], ["StopTopicReassignment", MOVE, "UpdateBrokerType"]);
}

/// Makes every call of a migration, and of a change of security groups.
pub fn tour(aws: &Aws) {
    aws.sync(&standard()).succeeds();
    ["a", "b", "c", "d"].iter().for_each(|name| aws.create_topic(name, 3, 3));
    aws.configure_topic("a", "min.insync.replicas", "2");
    aws.cut_route();
    aws.sync(&express()).exits(1);
    aws.control(Control::ClearFaults);
    aws.delete_topic("a");
    stop_half_way(aws);
    let [tuning, cluster] = standard();
    aws.sync(&[tuning, cluster.with(GROUPS, ["sg-b"])]).succeeds();
    aws.run("delete --yes", &standard()).succeeds();
}

#[test]
fn every_blocker_is_named_with_its_manifest_before_the_first_write() {
    let [tuning, cluster] = orders().running("log.retention.hours=72");
    let events = topic("events").with_configs(json!({"min.insync.replicas": 2}));
    let aws = Aws::having(&[tuning.clone(), cluster.clone(), events.clone()]);
    aws.create_topic("by-hand", 1, 2);
    let edited = [tuning, cluster.on_express().with(VERSION, "3.9.x.kraft"), events];
    let mut output = aws.sync(&edited).exits(1);
    for text in [
        "allow-migration=kraft,express",
        "In Configuration tuning, write unclean.leader.election.enable=false",
        "write log.retention.ms=259200000 in its place",
        "blocked by Topic events, which has min.insync.replicas: 2",
        "blocked by the topic by-hand, which has replicationFactor: 2",
    ] {
        output = output.says(text);
    }
    assert_eq!(aws.all_writes(), [""; 0]);
}

#[test]
fn one_edit_can_mend_the_topics_too() {
    let events = topic("events").with("replicationFactor", 2).with_configs(json!({"segment.ms": 600_000}));
    let aws = Aws::having(&[&standard()[..], &[events]].concat()[..]);
    let [tuning, cluster] = express();
    let mut edited = [
        tuning,
        cluster.with(BROKERS, 6).annotated(PARTITIONS, "managed"),
        topic("events").with("replicationFactor", 3),
    ];
    let in_a_later_wave = [edited[0].clone(), edited[1].clone(), edited[2].clone().in_wave(1)];
    aws.run("plan", &in_a_later_wave).says("in an earlier edit of its own");
    let events = std::mem::replace(&mut edited[2], topic("large").with("partitions", 3001));
    aws.run("plan", &edited).says("Each broker would have 1502 replicas");
    edited[2] = events;
    aws.sync_until_approval("", &edited[..]);
    assert_eq!(topics_on(&aws, "express"), json!(["events"]));
}

#[test]
fn what_only_the_assessment_finds_is_refused_until_it_is_mended() {
    let aws = with_topics();
    aws.configure_topic("a", "min.insync.replicas", "2");
    aws.cut_route();
    for _ in 0..2 {
        aws.sync(&express())
            .exits(1)
            .says("AWS's assessment says of the topic a: The topic overrides min.insync.replicas");
        assert_eq!(operations(&aws), ["CreateAssessment"]);
    }
    aws.delete_topic("a");
    aws.sync_until_approval("", &express());
    assert_eq!(operations(&aws)[1..], ["DeleteAssessment", "CreateAssessment", "UpdateBrokerType", MOVE]);
}

#[test]
fn a_failed_move_is_a_failure_and_a_topic_that_is_left_behind_is_moved_before_the_last_step() {
    let aws = with_topics();
    aws.inject(Fault::new(MOVE, Effect::FailOperation { message: "A broker is full".into() }));
    aws.sync(&express()).exits(1).says("A broker is full");
    aws.run("sync --no-retry", &express()).exits(1).says("A broker is full");
    assert_eq!((aws.calls(MOVE).len(), topics_on(&aws, "standard")), (1, json!(["c", "d"])));
    aws.sync_until_approval("", &express());
    let approved = aws.approve_last(express());
    aws.create_topic("late", 6, 3);
    aws.advance(FIVE_MINUTES);
    aws.control(Control::ClearLog);
    aws.sync(&approved).succeeds();
    assert_eq!(operations(&aws), [MOVE, "UpdateBrokerType"]);
}

#[test]
fn the_express_brokers_get_the_declared_groups_before_any_topic_and_autoscaling_goes_with_the_disks() {
    let regrouped = |[tuning, cluster]: [Manifest; 2]| [tuning, cluster.with(GROUPS, ["sg-a", "sg-b"])];
    let (aws, [tuning, cluster]) = (with_topics(), regrouped(standard()));
    aws.sync(&[tuning, cluster.annotated(AUTOSCALING, "max=500,target=60")]).succeeds();
    aws.control(Control::ClearLog);
    aws.sync_until_approval("", &regrouped(express()));
    let set = "ModifyNetworkInterfaceAttribute";
    assert_eq!(operations(&aws), ["CreateAssessment", "UpdateBrokerType", set, set, set, MOVE]);
    aws.sync(&aws.approve_last(regrouped(express()))).succeeds();
    assert_eq!(operations(&aws)[6..], ["DeregisterScalableTarget", "UpdateBrokerType"]);
}

#[test]
fn one_token_lasts_through_the_steps_that_it_was_printed_for_and_a_window_holds_them_together() {
    let edit = |[tuning, cluster]: [Manifest; 2], size: &str| [tuning, cluster.with(TYPE, size).asking("required")];
    let [tuning, cluster] = edit(standard(), "kafka.m5.4xlarge");
    let old = [tuning, cluster.with_throughput(300).annotated(AUTOSCALING, "max=500,target=60")];
    let (aws, new) = (Aws::having(&old), edit(express(), "express.m7g.2xlarge"));
    aws.create_topic("events", 3, 3);
    aws.sync_until_approval("", &aws.approve_last(new.clone()));
    aws.sync(&aws.approve_last(old)).succeeds();
    aws.sync_until_approval("", &aws.approve_last(new.clone()));

    let [tuning, cluster] = aws.approve_last(new);
    aws.set_clock(NOON);
    aws.control(Control::ClearLog);
    aws.run("sync --exit-when-held", &[tuning.clone(), cluster.clone().annotated(WINDOW, "Sat 02:00-06:00 UTC")])
        .exits(3);
    assert_eq!(operations(&aws), [""; 0]);
    aws.create_topic("late", 6, 3);
    aws.sync(&[tuning, cluster]).succeeds();
    assert_eq!(operations(&aws), [MOVE, "DeregisterScalableTarget", "UpdateBrokerType", "UpdateBrokerType"]);
}

#[test]
fn neither_a_denial_nor_a_typo_comes_after_a_step_that_cannot_be_undone() {
    let aws = Aws::having(&orders().with(VERSION, "3.9.x").running(CLEAN_ELECTIONS));
    let [tuning, cluster] = express();
    let edited = [tuning.clone(), cluster.annotated(ALLOW_MIGRATION, "kraft,express")];
    aws.inject(Fault::new("ListAssessments", Effect::Deny).times(u32::MAX));
    aws.sync(&edited).exits(1).says("kafka:ListAssessments");
    assert_eq!(operations(&aws), [""; 0]);
    aws.control(Control::ClearFaults);
    aws.sync_until_approval("", &edited);
    let [_, approved] = aws.approve_last(edited);
    aws.assert_refused(&[tuning, approved.with(TYPE, "express.m7g.lage")], "Did you mean express.m7g.large");
}

#[test]
fn a_revert_waits_for_no_group_and_its_failures_do_not_count_in_the_next_migration() {
    let regrouped = |[tuning, cluster]: [Manifest; 2]| [tuning, cluster.with(GROUPS, ["sg-b"])];
    let aws = Aws::having(&standard());
    aws.create_topic("events", 3, 3);
    aws.sync(&regrouped(standard())).succeeds();
    aws.inject(Fault::new(MOVE, Effect::FailOperation { message: "A broker is full".into() }));
    aws.sync(&regrouped(express())).exits(1);
    aws.sync(&regrouped(standard())).succeeds();
    aws.advance(HOUR);
    aws.inject(Fault::new("ModifyNetworkInterfaceAttribute", Effect::Deny).times(u32::MAX));
    aws.sync(&regrouped(express())).exits(1);
    aws.sync(&regrouped(standard())).succeeds();
    aws.control(Control::ClearFaults);
    aws.sync_until_approval("--no-retry", &regrouped(express()));
}

#[test]
fn a_deleted_group_of_the_create_blocks_it() {
    let regrouped = |[tuning, cluster]: [Manifest; 2]| [tuning, cluster.with(GROUPS, ["sg-b"])];
    let aws = with_topics();
    aws.sync(&regrouped(standard())).succeeds();
    aws.control(Control::Remove { id: "sg-a".into() });
    aws.assert_refused(&regrouped(express()), "no longer exist: sg-a");
}

#[test]
fn a_migration_by_hand_is_waited_for_and_never_rolled_back_but_can_be_taken_over() {
    let aws = with_topics();
    assert_eq!(aws.update("PUT", "nodes/type", json!({"targetInstanceType": MIXED})).0, 200);
    aws.advance(HOUR);
    aws.control(Control::ClearLog);
    let [tuning, cluster] = standard();
    for manifest in [cluster.clone(), cluster.clone().with(VOLUME, 200), cluster.on_express()] {
        aws.run("sync --no-wait", &[tuning.clone(), manifest]).exits(3).says("its move to Express brokers");
    }
    assert_eq!((aws.writes().len(), aws.calls("DescribeClusterV2").len()), (0, 0));
    aws.run_alone("import").succeeds().says("both Standard and Express");
    aws.sync_until_approval("", &express());
    aws.sync(&aws.approve_last(express())).succeeds();
}
