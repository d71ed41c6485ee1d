//! The run that is meant for a real account, put to the simulator.

use crate::harness::*;

const COMMAND: &str = "conformance --subnet subnet-a,subnet-b,subnet-c --instance-profile mqtt-broker \
    --kms-key alias/msk --has-route --security-group sg-a --vpc vpc-1 --replicator-role arn:aws:iam::123456789012:role/msk-replicator \
    --connector-role arn:aws:iam::123456789012:role/msk-connect --connector-plugin s3://msk-plugins/file.jar";

/// An operation outlasts the probes of a busy cluster however slow the machine is, since the test ends each one.
fn finish(aws: &Aws, running: Running) -> Finished {
    let mut told = 0;
    wait_until("the run to end", || {
        let is_probing =
            aws.writes().contains(&"UpdateMonitoring".to_owned()) && !running.stderr().contains("Deleting what");
        if !is_probing && aws.simulator.calls().len() > told + 20 {
            told = aws.simulator.calls().len();
            aws.advance(60);
        }
        !running.stdout().is_empty()
    });
    running.finish()
}

fn slow_aws() -> Aws {
    Aws::with_timing(|timing| timing.operation = std::time::Duration::from_secs(60))
}

fn left_in(aws: &Aws) -> Vec<String> {
    let items = aws.simulator.inventory().into_iter();
    items
        .filter(|item| !["terminated", "deleted"].contains(&item.state.as_str()))
        .filter(|item| !item.id.contains(":kafkaconnect:") || item.state != "DELETING")
        .map(|item| item.id)
        .collect()
}

#[test]
fn it_passes_and_leaves_only_what_was_there() {
    let aws = Aws::having(&orders());
    aws.upload(PLUGIN, "PK one");
    let before = left_in(&aws);
    aws.control(Control::SetOperationTime { millis: 60_000 });
    let output = finish(&aws, Running::start(&mut aws.command(COMMAND), "yes\n")).succeeds();
    assert_eq!(output.stdout.matches("passed").count(), 21, "{}", output.stdout);
    assert_eq!(left_in(&aws), before);
}

#[test]
fn it_can_try_a_new_security_group_and_the_move_to_express() {
    let aws = slow_aws();
    let command =
        "conformance --subnet subnet-a,subnet-b,subnet-c --security-group sg-a --second-security-group sg-b --express";
    let output = finish(&aws, Running::start(&mut aws.command(command), "yes\n")).succeeds();
    output.says("as many express.m7g.large").says("passed  the Standard brokers are removed");
    assert_eq!((aws.calls("ModifyNetworkInterfaceAttribute").len(), left_in(&aws).len()), (12, 0));
}

#[test]
fn it_says_what_it_will_create_and_does_nothing_without_a_yes() {
    let aws = Aws::new();
    for answer in ["", "no\n", "y\n"] {
        let output = Running::start(&mut aws.command(COMMAND), answer).finish();
        output.exits(2).says("6 kafka.m5.large brokers").says("t4g.small").says("Nothing was created");
    }
    aws.run_alone(&format!("{COMMAND} --clean-up orders")).exits(2);
    assert_eq!(aws.simulator.calls().len(), 0);
}

#[test]
fn an_aws_that_behaves_otherwise_fails_it_and_is_cleaned_up_all_the_same() {
    let aws = slow_aws();
    aws.inject(Fault::new("UpdateBrokerType", Effect::FailOperation { message: "No capacity".into() }));
    let output = finish(&aws, Running::start(&mut aws.command(COMMAND), "yes\n"));
    output.exits(1).says("FAILED  one edit of many fields converges").says("No capacity");
    assert_eq!(left_in(&aws), [""; 0]);
}

#[test]
fn an_interrupted_run_cleans_up_and_a_killed_one_can_be_cleaned_up() {
    for signal in ["INT", "KILL"] {
        let aws = slow_aws();
        let mut running = Running::start(&mut aws.command(COMMAND), "yes\n");
        running.wait_for("started: Create the cluster");
        running.signal(signal);
        if signal == "KILL" {
            let name = &aws.calls("CreateConfiguration")[0].resource;
            running.finish().says(&format!("--clean-up {name}"));
            finish(&aws, Running::start(&mut aws.command(&format!("{COMMAND} --clean-up {name}")), "")).succeeds();
        } else {
            finish(&aws, running).exits(1);
        }
        assert_eq!(left_in(&aws), [""; 0]);
    }
}
