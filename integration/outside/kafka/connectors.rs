//! Connectors as real Kafka Connect workers, on real brokers.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::process::Stdio;
use std::time::Duration;

use super::{bootstrap, java, unborn};
use crate::harness::*;
use crate::outside::installed;

/// Starts Kafka's own consumer, which prints the topic from its start.
fn consume(aws: &Aws, bootstrap: &str, topic: &str) -> Running {
    let from = format!("--bootstrap-server {bootstrap} --topic {topic} --from-beginning");
    Running::start(&mut java(aws, &format!("org.apache.kafka.tools.consumer.ConsoleConsumer {from}")), "")
}

#[test]
#[ignore = "needs Kafka"]
fn a_file_source_delivers_its_lines_once_through_every_change_and_a_bad_one_is_sent_once() {
    let site = unborn();
    let (aws, cluster) = (&site.aws, managed(3).with("clientAuthentication.sasl.iam.enabled", true));
    let with = |connector: &Manifest| [cluster.clone(), topic("events").with("partitions", 1), connector.clone()];
    let (file, jar) = (aws.write("lines.txt", ""), std::fs::read(installed("connect-file.jar")).unwrap());
    aws.upload(PLUGIN, jar.clone());
    let first = connector("lines").configured("file", file.to_str().unwrap());
    site.sync(&with(&first)).succeeds();

    let (consumer, mut written) = (consume(aws, &bootstrap(aws, ""), "events"), String::new());
    // A line that came twice would come before those that are added here.
    let mut assert_delivers = |after: &str| {
        let lines = String::from_iter((0..100).map(|number| format!("{after} {number}\n")));
        std::fs::OpenOptions::new().append(true).open(&file).unwrap().write_all(lines.as_bytes()).unwrap();
        written += &lines;
        wait_until(after, || consumer.stdout().ends_with(&lines));
        assert_eq!(consumer.stdout(), written);
    };
    assert_delivers("the create");
    let configured = first.configured("batch.size", "700");
    site.sync(&with(&configured)).succeeds();
    assert_delivers("a new configuration");

    aws.write("plugin/lib/connect-file.jar", jar);
    run(aws.program("jar").args(["--create", "--file", "plugin.zip", "-C", "plugin", "."])).succeeds();
    aws.upload("msk-plugins/file.zip", std::fs::read(aws.directory.path().join("plugin.zip")).unwrap());
    let swapped = configured.with("plugin", "s3://msk-plugins/file.zip");
    site.sync(&with(&swapped)).succeeds();
    assert_delivers("a new plugin");
    let grown = swapped.with("capacity.workers", 2);
    site.sync(&with(&grown)).succeeds();
    assert_delivers("a new capacity");

    aws.control(Control::ClearLog);
    let bad = with(&grown.clone().configured("batch.size", "many"));
    (0..2).for_each(|_| drop(site.sync(&bad).exits(1).says("Not a number of type INT")));
    assert_eq!(aws.writes(), ["UpdateConnector"]);
    assert_delivers("a rollback");

    let (old, replaced) = (aws.connector().id, grown.with("login", "TLS").with("capacity.workers", 1));
    site.sync(&aws.approve_last(with(&replaced))).succeeds();
    assert_ne!(aws.connector().id, old);
    assert_delivers("a replacement");
    assert_eq!(aws.parts(), [1, 1]);
}

/// The guide says how to make the plugin, whose path is in `MQTT_PLUGIN`. `MQTT_CONFIG` may have `NAME=VALUE` pairs to try.
#[test]
#[ignore = "needs Camel's connector, and is run by hand"]
fn by_hand_a_killed_worker_loses_only_the_mqtt_messages_that_it_held() {
    const MESSAGES: usize = 10_000;
    let site = unborn();
    let aws = &site.aws;
    aws.simulator.boot_instances(&aws.url, vec![installed("bin"), installed("sbin")]).unwrap();
    let plugin = std::fs::read(std::env::var("MQTT_PLUGIN").expect("MQTT_PLUGIN must name the ZIP file")).unwrap();
    aws.upload("msk-plugins-example/camel-mqtt5.zip", plugin);
    // The test's consumer has no IAM login, so the example's cluster gets an open listener too.
    let mut manifests = documents(&MQTT_TO_KAFKA.replace("name: fleet", "name: orders"));
    manifests[0] = (manifests[0].clone().with("clientAuthentication.unauthenticated.enabled", true))
        .with("encryptionInfo.encryptionInTransit.clientBroker", "TLS_PLAINTEXT");
    let changes = std::env::var("MQTT_CONFIG").unwrap_or_default();
    for (name, value) in changes.split_whitespace().filter_map(|change| change.split_once('=')) {
        manifests[3] = manifests[3].clone().configured(name, value);
    }
    site.sync(&manifests[..]).succeeds();

    let consumer = consume(aws, &bootstrap(aws, ""), "positions");
    let arrived = || BTreeSet::from_iter(consumer.stdout().lines().filter_map(|line| line.parse::<usize>().ok()));
    let url = aws.run("status -o json", &manifests[..]).reports()[2]["endpoints"]["private"].take();
    let host = url.as_str().unwrap().split(['/', ':']).nth(3).unwrap();
    let secret = json!({"SecretId": "brokerkeeper/default/default/vehicles/users/vehicle"});
    let password = aws.secrets_manager("GetSecretValue", secret)["SecretString"].as_str().unwrap().to_owned();
    let mut publish = aws.program(installed("bin/mosquitto_pub"));
    publish.args(["-h", host, "-u", "vehicle", "-P", &password, "-t", "positions/1", "-q", "1", "-l"]);
    let mut publisher = publish.stdin(Stdio::piped()).spawn().unwrap();
    let mut input = publisher.stdin.take().unwrap();
    let mut send = |numbers: Range<usize>, pause| {
        for number in numbers {
            writeln!(input, "{number}").unwrap();
            std::thread::sleep(pause);
        }
    };
    let caught_up_to = |number| wait_or_tell(|| arrived().contains(&number).then_some(()).ok_or(format!("{number}")));
    // Each kill comes in a steady stream, so the worker holds messages that Kafka does not have yet.
    let (steady, mut kills) = (Duration::from_millis(1), Vec::new());
    for start in [0, 3000] {
        send(start..start + 1000, steady);
        caught_up_to(start + 500);
        send(start + 1000..start + 1500, steady);
        aws.control(Control::KillWorkers { connector: "positions-from-mqtt".into() });
        send(start + 1500..start + 3000, steady);
        kills.push(arrived().len());
        assert!(arrived().len() < start + 3000, "the worker was not killed");
        caught_up_to(start + 2999);
    }
    // The rest comes in one burst, which is larger than the connector's own queue.
    send(6000..MESSAGES, Duration::ZERO);
    caught_up_to(MESSAGES - 1);
    drop(input);
    assert!(publisher.wait().unwrap().success());
    let missing = &BTreeSet::from_iter(0..MESSAGES) - &arrived();
    eprintln!("killed at {kills:?}; {} of {MESSAGES} are missing: {missing:?}", missing.len());
    // A task can hold its queue and a batch, of a thousand each.
    assert!(missing.len() <= kills.len() * 2000 && missing.first().is_none_or(|first| *first >= 500));
}
