//! A producer with `acks=all` and a consumer group, from Kafka's own system tests. Each prints a line for each record.

use std::collections::HashSet;

use super::{bootstrap, java};
use crate::harness::*;
use crate::partitions::scenarios::TOPIC;

pub struct Traffic {
    producer: Running,
    consumer: Running,
    /// So many were acknowledged before the group had its position.
    skipped: usize,
}

/// Each is the event's partition, offset and value.
fn records(process: &Running, event: &str) -> Vec<String> {
    let output = process.stdout();
    let lines =
        output.lines().filter(|line| line.contains(event)).filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.map(|line| format!("{} {} {}", line["partition"], line["offset"], line["value"])).collect()
}

impl Traffic {
    pub fn start(aws: &Aws) -> Self {
        let start = |tool: &str, flags: &str| {
            let to = format!("--bootstrap-server {} --topic {TOPIC}", bootstrap(aws, ""));
            Running::start(&mut java(aws, &format!("org.apache.kafka.tools.{tool} {to} {flags}")), "")
        };
        // The tool turns retries off, which no application does.
        aws.write("producer.properties", "retries=1000\nenable.idempotence=true\n");
        let producer = start(
            "VerifiableProducer",
            "--acks -1 --throughput 40 --repeating-keys 997 --producer.config producer.properties",
        );
        let consumer = start("VerifiableConsumer", "--group-id billing --reset-policy latest --verbose");
        let mut traffic = Self { producer, consumer, skipped: 0 };
        wait_or_tell(|| {
            let partitions: HashSet<_> =
                traffic.consumed().into_iter().map(|one| one.split(' ').next().unwrap().to_owned()).collect();
            (partitions.len() == 24).then_some(()).ok_or_else(|| traffic.complaints())
        });
        traffic.skipped = traffic.acknowledged().len();
        traffic
    }

    fn acknowledged(&self) -> Vec<String> {
        records(&self.producer, "producer_send_success")
    }

    fn consumed(&self) -> HashSet<String> {
        records(&self.consumer, "record_data").into_iter().collect()
    }

    fn complaints(&self) -> String {
        format!("the clients:\n{}\n{}", self.producer.stderr(), self.consumer.stderr())
    }

    /// Also that the producer is still at work, and that none of its sends has failed.
    pub fn assert_nothing_lost(&self) {
        let so_far = self.acknowledged().len();
        wait_or_tell(|| (self.acknowledged().len() > so_far + 100).then_some(()).ok_or_else(|| self.complaints()));
        let acknowledged = self.acknowledged().split_off(self.skipped);
        wait_or_tell(|| {
            let consumed = self.consumed();
            let lost: Vec<_> = acknowledged.iter().filter(|record| !consumed.contains(*record)).collect();
            lost.is_empty().then_some(()).ok_or_else(|| format!("the records {lost:.2000?}"))
        });
        assert!(!self.producer.stdout().contains("producer_send_error"));
        eprintln!("{} records were acknowledged, and all were consumed", acknowledged.len());
    }
}
