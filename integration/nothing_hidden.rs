//! What "in sync", and an exit code of 0, must not hide.

use crate::harness::*;

#[test]
fn an_orphan_is_a_notice_that_costs_no_call() {
    let aws = Aws::having(&[orders(), cluster("old"), cluster("kept").annotated(DELETION_POLICY, "retain")]);
    let notice = "The owner \"default\" has 1 resource with no manifest here: Cluster old.";
    assert_eq!(aws.run("plan -o json", &orders()).succeeds().json()["notices"], json!([notice]));
    assert_eq!(aws.simulator.calls().len(), 1);
    aws.sync(&orders()).succeeds().says(notice);

    let daemon = aws.daemon("", &orders());
    wait_until("the notice", || daemon.status()["notices"] == json!([notice]));
    aws.delete_by_hand("old");
    wait_until("its end", || daemon.status()["notices"] == json!([]));
    assert!(daemon.get("/metrics").contains("brokerkeeper_prune_held 0"));
}

#[test]
fn a_policy_that_has_left_the_manifest_is_a_notice() {
    let with_policy = |name: &str| cluster(name).with("policy", policy("111122223333"));
    let aws = Aws::having(&[with_policy("from-the-start"), cluster("later"), cluster("never"), cluster("by-hand")]);
    aws.sync(&with_policy("later")).succeeds();
    aws.call("PUT", "/v1/clusters/{}/policy", &aws.cluster("by-hand")["clusterArn"], json!({"policy": policy("1")}));
    aws.control(Control::ClearLog);
    let reports = aws.plan(&["from-the-start", "later", "never"].map(cluster));
    let is_told = |report: &Value| report["notices"].to_string().contains("keeps its policy");
    assert_eq!(reports.iter().map(is_told).collect::<Vec<_>>(), [true, true, false]);
    assert_eq!(aws.calls("GetClusterPolicy").len(), 2);
    aws.sync(&cluster("by-hand")).succeeds().says("keeps its policy");
}

#[test]
fn a_revision_that_is_no_longer_the_latest_is_a_notice() {
    let aws = Aws::having(&configuration("tuning", "num.partitions=3"));
    let arn = aws.plan(&configuration("tuning", "num.partitions=3"))[0]["aws"]["arn"].take();
    let pinned = ["a", "b"].map(|name| cluster(name).with("configurationInfo", json!({"arn": arn, "revision": 1})));
    aws.sync(&pinned).succeeds().never_says("pinned");
    aws.sync(&configuration("tuning", "num.partitions=6")).succeeds();
    aws.control(Control::ClearLog);
    aws.run("plan", &pinned).succeeds().says("It is pinned to 1, and the latest is 2.");
    assert_eq!(aws.simulator.calls().len(), 2);
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let aws = Aws::having(&orders());
    aws.write("orders.yaml", orders().text());
    let with_files =
        ["validate", "plan", "plan -o json", "sync", "status"].map(|command| format!("{command} -f orders.yaml"));
    for command in
        with_files.iter().map(String::as_str).chain(["import", "crds", "schema", "completions bash", "--help"])
    {
        let output = aws.command(command).stdout(std::fs::File::create("/dev/full").unwrap()).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{command}");
        assert!(!String::from_utf8_lossy(&output.stderr).contains("1 resource in"));
    }
}

#[test]
fn a_control_character_from_outside_reaches_no_terminal() {
    const TRICKS: [char; 3] = ['\x1b', '\u{9b}', '\u{202e}'];
    let (aws, tricks) = (Aws::new(), String::from_iter(TRICKS));
    let described = configuration("tuning", &format!("num.partitions=3{tricks}4"));
    let mut outputs: Vec<_> = ["plan", "plan -o json", "plan -o markdown"]
        .map(|command| aws.run(command, &described).succeeds().all())
        .into();
    aws.inject(
        Fault::new("ListClustersV2", Effect::Reject { message: format!("{tricks}\nerror: forged") }).sometimes(100),
    );
    outputs.extend(
        ["plan", "sync --log-level debug", "status -o json"].map(|command| aws.run(command, &orders()).exits(1).all()),
    );
    outputs.push(aws.run_alone("import").exits(1).all());
    let daemon = aws.daemon("--dry-run", &[orders(), described]);
    daemon.wait_for_states(&["failed", "changes"]);
    outputs.extend([daemon.get("/"), daemon.get("/status"), daemon.process.stderr()]);
    for output in outputs {
        assert!(
            !output.contains(TRICKS) && !output.contains("\nerror: forged") && output.contains("202e"),
            "{output:?}"
        );
    }
}

#[test]
fn a_secret_is_refused_in_every_field_that_reaches_user_data() {
    let (aws, file) =
        (Aws::new(), |content: &str| telemetry().with("files", json!([{"name": "more", "content": content}])));
    for (manifest, field) in [
        (file("remote_password hunter2"), "spec.files"),
        (file("{\"password\": \"hunter2\"}"), "spec.files"),
        (telemetry().with("extraConfig", "# -----BEGIN PRIVATE KEY----- hunter2"), "spec.extraConfig"),
        (telemetry().with("extraConfig", "address mqtts://bridge:hunter2@example.com"), "spec.extraConfig"),
        (telemetry().annotated("brokerkeeper.dev/rollout", "token=hunter2"), "rollout"),
    ] {
        aws.run("validate", &manifest).exits(2).says(field).says("user data").never_says("hunter2");
    }
}

#[test]
fn a_version_that_is_out_of_support_is_a_notice_that_needs_no_permission() {
    let (aws, old) = (Aws::new(), ["a", "b"].map(|name| cluster(name).with(VERSION, "3.7.x")));
    aws.sync(&old).succeeds().says("Kafka 3.7.x is out of support");
    aws.run("plan --exit-code", &old).succeeds().says("Kafka 3.7.x is out of support");
    aws.run("plan", &cluster("a").with(VERSION, "3.9.x")).never_says("out of support");
    aws.inject(Fault::new("ListKafkaVersions", Effect::Deny).sometimes(100));
    aws.control(Control::ClearLog);
    aws.sync(&old).succeeds().says("Kafka 3.7.x is out of support");
    assert_eq!(aws.calls("ListKafkaVersions").len(), 1);

    let mut aws = Aws::having(&orders());
    let listed = json!({"kafkaVersions": [{"version": "3.8.x", "status": "DEPRECATED"}]});
    aws.replay([("/v1/kafka-versions".to_owned(), (200, None, listed.to_string()))].into());
    aws.sync(&orders()).succeeds().says("Kafka 3.8.x is out of support");
}

#[test]
fn what_aws_asks_of_the_owner_is_a_notice() {
    let aws = Aws::having(&orders());
    for (status, notices) in [("CRITICAL_ACTION_REQUIRED", 1), ("ACTION_RECOMMENDED", 1), ("NONE", 0)] {
        aws.control(Control::AskForAction { cluster: "orders".into(), status: status.into() });
        assert_eq!(aws.plan(&orders())[0]["notices"].to_string().matches(status).count(), notices);
    }
}

#[test]
fn a_cluster_that_is_open_to_all_is_a_notice() {
    let aws = Aws::new();
    aws.run("plan", &orders()).says("The new cluster has none");
    aws.run("plan", &orders().secured_by("iam").with("policy", policy("1"))).never_says("notice");
    let open = orders().with("policy", policy("*"));
    assert_eq!(effects(&aws.plan(&open)[0])[1], ["widens-access"]);
    aws.sync(&open).succeeds();
    aws.run("plan", &open).says("lets in every AWS account");
    aws.run("plan", &orders()).says("lets in every AWS account");
}

#[test]
fn a_policy_and_a_pinned_revision_differ_line_by_line() {
    let aws = Aws::having(&configuration("tuning", "num.partitions=3\nnum.io.threads=8\nssl.key.password=old"));
    let edited = configuration("tuning", "num.partitions=6\nnum.io.threads=8\nssl.key.password=new");
    aws.sync(&edited).succeeds();
    let arn = aws.plan(&edited)[0]["aws"]["arn"].take();
    let pinned = |revision: u32, account: &str| {
        orders().with("configurationInfo", json!({"arn": arn, "revision": revision})).with("policy", policy(account))
    };
    aws.sync(&pinned(1, "111122223333")).succeeds();
    let moved = pinned(2, "444455556666");
    for format in ["text", "markdown"] {
        let page = aws.run(&format!("plan -o {format}"), &moved).succeeds().stdout;
        let changed =
            page.lines().map(str::trim).filter(|line| line.starts_with(['-', '+']) && !line.contains(['`', '_', '*']));
        assert_eq!(
            changed.map(|line| line.replace(' ', "")).collect::<Vec<_>>(),
            [
                "-num.partitions=3",
                "+num.partitions=6",
                "-ssl.key.password=(hidden)",
                "+ssl.key.password=(hidden)",
                r#"-"AWS":"111122223333""#,
                r#"+"AWS":"444455556666""#
            ],
            "{page}"
        );
    }
}
