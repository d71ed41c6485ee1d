//! The boot script under real Docker. The simulator says what an instance is launched with, and boots nothing.

use super::client::Client;
use super::instance::{Disk, Instance};
use super::{contained, shell};
use crate::harness::*;

const BROKER_PROCESS: &str = "$(docker inspect --format {{.State.Pid}} broker)";

#[test]
#[ignore = "needs Docker: run integration/run"]
fn a_retained_message_survives_a_reboot_a_crash_a_hang_and_a_move_of_the_volume() {
    contained(|| {
        let (aws, manifest) = (Aws::new(), telemetry().with_volume());
        aws.sync(&manifest).succeeds();
        let (disk, mut first) = (Disk::blank(&aws), Instance::launch(&aws, "mosquitto"));
        first.wait_for_status("ready");
        first.attach(&aws, &disk);
        first.wait_for_status("healthy");
        let client = |user: &str| Client::new(&aws, "127.0.0.1").as_user(user, &aws.password(user));
        let serves = |what: &str| wait_until(what, || client("ingest").retained("telemetry/kept") == "42");
        assert_eq!(client("vehicle").publish("telemetry/kept", "42"), "");
        assert_eq!(shell(&format!("blkid --probe --output value --match-tag TYPE {}", disk.device)), "ext4\n");

        first.stop();
        first.start();
        first.wait_for_status("healthy");
        serves("the reboot");
        for signal in ["KILL", "STOP"] {
            let before = first.run(&format!("echo {BROKER_PROCESS}; kill -{signal} {BROKER_PROCESS}"));
            serves(signal);
            assert_ne!(first.run(&format!("echo {BROKER_PROCESS}")), before);
        }

        // The two share one network here, so the old one stops sooner than it would.
        aws.sync(&manifest.annotated("brokerkeeper.dev/rollout", "1")).succeeds();
        first.stop();
        let second = Instance::launch(&aws, "mosquitto");
        second.wait_for_status("ready");
        assert_eq!(client("ingest").retained("telemetry/kept"), "");
        second.attach(&aws, &disk);
        second.wait_for_status("healthy");
        serves("the move");
        assert!(!first.console().contains("dead"));
    });
}

#[test]
#[ignore = "needs Docker: run integration/run"]
fn a_broker_that_a_restart_does_not_bring_back_has_its_instance_replaced() {
    contained(|| {
        let aws = Aws::new();
        aws.sync(&telemetry()).succeeds();
        let (before, mut instance) = (aws.estate(), Instance::launch(&aws, "mosquitto"));
        instance.wait_for_status("healthy");
        instance.run(&format!("echo broken >>opt/brokerkeeper/config/mosquitto.conf; kill {BROKER_PROCESS}"));
        wait_until("its end", || instance.has_powered_off());
        assert!(instance.console().contains("Unknown configuration variable"), "{}", instance.console());

        aws.control(Control::PowerOff { instance: before.running[0].clone(), last_words: instance.console() });
        aws.run("plan", &telemetry()).says("is dead: it does not answer, even after a restart");
        aws.sync(&telemetry()).succeeds();
        aws.estate().assert_succeeds(&before);
        assert_ne!(aws.estate().running, before.running);
    });
}

#[test]
#[ignore = "needs Docker: run integration/run"]
fn an_acl_that_is_not_in_force_fails_the_check() {
    contained(|| {
        let aws = Aws::new();
        aws.sync(&telemetry()).succeeds();
        let mut instance = Instance::launch(&aws, "mosquitto");
        instance.wait_for_status("healthy");
        instance.run("sed -i /include_dir/d opt/brokerkeeper/config/mosquitto.conf; docker restart broker");
        let said = instance.run("python3 opt/brokerkeeper/agent.py opt/brokerkeeper prove");
        assert_eq!(said, "port 1883 lets ingest use brokerkeeper-check, which the ACL denies");
    });
}
