//! Put both to the model and to real Kafka. Each begins and ends with three brokers, and a full [`TOPIC`].

use crate::harness::*;

pub const TOPIC: &str = "events";
const PASSWORD: &str = "s3cret, with = signs";

pub struct Site {
    pub aws: Aws,
    pub flags: &'static str,
}

pub fn slowly(brokers: u32) -> Manifest {
    managed(brokers).annotated(MOVE_RATE, "1KiB")
}

impl Site {
    pub fn start(&self, command: &str, manifest: &(impl Input + ?Sized)) -> Running {
        self.aws.start(&format!("{command} {}", self.flags), manifest)
    }

    pub fn sync(&self, manifest: &(impl Input + ?Sized)) -> Finished {
        self.aws.see_through(self.start("sync", manifest))
    }

    /// A `sync` that is in the middle of a copy, and will be for long.
    pub fn copying(&self, manifest: &Manifest) -> Running {
        let mut sync = self.start("sync", manifest);
        wait_or_tell(|| {
            assert!(!sync.has_ended(), "{}", sync.stderr());
            let has_much_left = ["MiB to go", "00 KiB to go"].iter().any(|left| sync.stderr().contains(left));
            let is_copying = has_much_left && self.aws.contents().is_reassigning();
            is_copying.then_some(()).ok_or_else(|| format!("a copy:\n{}", sync.stderr()))
        });
        assert!(self.aws.contents().throttles().iter().any(|one| one.ends_with(&format!("{FOLLOWER_RATE}=1024"))));
        sync
    }

    /// With one `sync`, after which nothing is left behind.
    #[track_caller]
    pub fn resize(&self, manifest: &Manifest) -> Finished {
        let finished = self.sync(manifest).succeeds();
        self.assert_at_rest(manifest);
        finished
    }

    #[track_caller]
    pub fn assert_at_rest(&self, manifest: &Manifest) {
        let contents = self.aws.contents();
        contents.assert_even(manifest.0["spec"][BROKERS].as_u64().unwrap() as usize);
        assert_eq!(contents.throttles(), [].into());
        assert_eq!(self.aws.cluster("orders")["tags"][MOVES_TAG], Value::Null);
        let rejected: Vec<_> =
            self.aws.simulator.calls().into_iter().filter(|call| call.write && call.status != 200).collect();
        assert!(rejected.is_empty(), "{rejected:?}");
    }
}

pub fn three_to_six_and_back_is_one_edit_each(site: &Site) {
    let plan = site.start("plan", &managed(6)).finish().says("Spread the partitions over 6 brokers");
    plan.says("partitions to move: ").says("bytes to copy: ").says("takes: about");
    site.resize(&managed(6)).says("finished: Spread the partitions over 6 brokers");
    site.resize(&managed(3)).says("Drain brokers 4, 5, 6");
}

pub fn a_kill_in_the_middle_of_a_move_leaves_no_throttle(site: &Site) {
    for brokers in [6, 3] {
        drop(site.copying(&slowly(brokers)));
        site.resize(&managed(brokers)).says("Change the throttle");
    }
}

pub fn a_revert_in_the_middle_of_a_move_cancels_it(site: &Site) {
    drop(site.copying(&slowly(6)));
    site.resize(&managed(3)).says("Cancel the moves");
    site.resize(&managed(6));
    drop(site.copying(&slowly(3)));
    site.resize(&managed(6)).never_says("Remove brokers");
    site.resize(&managed(3));
}

pub fn a_topic_that_is_created_during_the_drain_is_drained_too(site: &Site) {
    site.resize(&managed(6));
    let sync = site.copying(&slowly(3));
    site.aws.create_topic("during-a-copy", 6, 3);
    drop(sync);
    let mut sync = site.start("sync", &managed(3));
    sync.wait_for("to stay empty");
    site.aws.create_topic("during-the-wait", 6, 3);
    wait_until("the topic", || site.aws.contents().replicas("during-the-wait").concat().contains(&6));
    assert_eq!(site.aws.see_through(sync).succeeds().stderr.matches("to stay empty").count(), 2);
    site.assert_at_rest(&managed(3));
}

pub fn a_change_of_type_waits_for_a_stopped_broker(site: &Site) {
    let (aws, larger) = (&site.aws, managed(3).annotated(PARTITIONS, "unmanaged").with(TYPE, "kafka.m5.xlarge"));
    aws.control(broker_power(2, false));
    wait_until("AWS to show it", || {
        let topics = aws.call("GET", "/v1/clusters/{}/topics", &aws.cluster("orders")["clusterArn"], Value::Null).1;
        topics["topics"].as_array().unwrap().iter().all(|topic| topic["outOfSyncReplicaCount"] != 0)
    });
    let mut sync = site.start("sync", &larger.clone().with(VOLUME, 200));
    sync.wait_for("to be in sync");
    aws.wait_for_polls();
    assert!(sync.stderr().contains(TOPIC) && aws.calls("UpdateBrokerType").is_empty());
    assert_eq!(aws.calls("UpdateBrokerStorage").len(), 1);
    aws.control(broker_power(2, true));
    sync.finish().succeeds();
    assert!(aws.calls("UpdateBrokerType").len() == 1 && aws.contents().is_in_sync());
}

pub fn the_reassignment_of_another_is_waited_for_and_its_throttle_left_alone(site: &Site) {
    let aws = &site.aws;
    site.sync(&managed(6).annotated(PARTITIONS, "unmanaged")).succeeds();
    aws.configure_topic(TOPIC, FOLLOWER_LIST, "0:4");
    aws.control(broker_setting(4, FOLLOWER_RATE, Some("10")));
    aws.control(broker_setting(1, LEADER_RATE, Some("52428800")));
    let theirs = aws.contents().replicas(TOPIC)[0].iter().map(|id| if *id == 1 { 4 } else { *id }).collect::<Vec<_>>();
    aws.reassign(TOPIC, 0, &theirs);
    let mut sync = site.start("sync", &managed(3));
    sync.wait_for("somebody else's reassignment of events");
    aws.control(broker_setting(4, FOLLOWER_RATE, None));
    aws.see_through(sync).succeeds().says("Somebody else has set a replication throttle on broker");
    aws.contents().assert_even(3);
    let left = [format!("1 {LEADER_RATE}=52428800"), format!("{TOPIC} {FOLLOWER_LIST}=0:4")];
    assert_eq!(aws.contents().throttles(), left.into());
}

/// And no way in without one.
pub fn with_every_login(manifest: Manifest) -> Manifest {
    let authority = "arn:aws:acm-pca:us-east-1:123456789012:certificate-authority/clients";
    (manifest.secured_by("iam").with("clientAuthentication.sasl.scram.enabled", true))
        .with("clientAuthentication.tls", json!({"enabled": true, "certificateAuthorityARNList": [authority]}))
}

pub fn every_login_moves_partitions(site: &Site) {
    let (aws, certificates) = (&site.aws, site.aws.simulator.certificates());
    let scram = aws.store_secret("AmazonMSK_mover", &json!({"username": "mover", "password": PASSWORD}));
    aws.store_secret("wrong", &json!({"username": "mover", "password": "not-the-password"}));
    aws.store_secret(
        "client",
        &json!({"certificate": certificates.client_certificate, "privateKey": certificates.client_key}),
    );
    let sized = |brokers| with_every_login(managed(brokers)).with(SECRETS, [scram.clone()]);
    site.sync(&sized(3)).succeeds();
    let by_scram = sized(6).annotated(LOGIN, "AmazonMSK_mover");
    wait_until("the brokers to know the user", || site.start("plan", &by_scram).finish().code != Some(1));

    let before = aws.writes();
    site.sync(&sized(6).annotated(LOGIN, "wrong"))
        .exits(1)
        .says("Kafka refused the login")
        .never_says("not-the-password");
    let mut untrusting = aws.command("sync -f -");
    Running::start(untrusting.env_remove("SSL_CERT_FILE"), &by_scram.text())
        .finish()
        .exits(1)
        .says("invalid peer certificate");
    assert_eq!(aws.writes(), before);
    site.resize(&by_scram).never_says(PASSWORD);
    let mut by_certificate = site.start("sync", &sized(3).annotated(LOGIN, "client"));
    by_certificate.wait_for("to stay empty");
    drop(by_certificate);
    site.resize(&sized(6)).says("finished: Spread");
    site.resize(&sized(3));
}
