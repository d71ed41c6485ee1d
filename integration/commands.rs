//! What the commands print, and how they take their settings.

use crate::harness::*;

#[test]
fn plan_shows_values_and_effects_in_three_formats_and_writes_nothing() {
    let aws = Aws::having(ORDERS);
    aws.run("plan -o json --exit-code", ORDERS_SCALED).exits(3);
    insta::assert_snapshot!("plan_text", aws.plan_at_noon("", ORDERS_SCALED));
    insta::assert_snapshot!("plan_markdown", aws.plan_at_noon("-o markdown", ORDERS_SCALED));
    insta::assert_snapshot!(
        "plan_json",
        aws.plan_at_noon("-o json", ORDERS_SCALED)
            .lines()
            .filter(|line| !line.contains("\"arn\"") && !line.contains("currentVersion") && !line.contains("\"key\""))
            .collect::<Vec<_>>()
            .join("\n")
    );
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn status_shows_the_operation_and_the_endpoints_in_one_order() {
    let aws = Aws::having(ORDERS);
    aws.slow_down();
    aws.run("sync --no-wait", ORDERS_SCALED).exits(3);
    let status = aws
        .run("status", ORDERS_SCALED)
        .succeeds()
        .says("state: UPDATING")
        .says("running operation: arn:")
        .says("bootstrapBrokerStringTLS: 127.0.0.1:");
    (0..3).for_each(|_| assert_eq!(aws.run("status", ORDERS_SCALED).stdout, status.stdout));
    aws.run("status", &cluster("missing")).succeeds().says("state: does not exist");
}

#[test]
fn in_a_pipe_progress_is_plain_lines_on_stderr() {
    let sync = Aws::new().run("sync -o json", ORDERS).succeeds().never_says("\x1b");
    assert_eq!(sync.reports()[0]["done"][0]["call"], "CreateClusterV2");
    assert!(sync.stderr.contains("Cluster orders: started: Create the cluster\n"), "{}", sync.stderr);
}

#[test]
fn what_is_missing_gets_one_sentence() {
    let aws = Aws::new();
    aws.write("two.yaml", [orders(), cluster("payments")].text());
    let without = |variable: &str| run(aws.command("plan -f two.yaml").env_remove(variable)).exits(1).all();
    assert_eq!(
        without("AWS_REGION"),
        "No AWS region is set: pass --region, or set AWS_REGION or a region in your AWS profile.\n"
    );
    assert_eq!(
        without("AWS_ACCESS_KEY_ID"),
        "No AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run with an IAM role.\n"
    );
    aws.inject(Fault::new("CreateClusterV2", Effect::Deny));
    aws.sync(ORDERS).exits(1).says("allow the IAM action kafka:CreateClusterV2");
    aws.run("sync --endpoint-url http://127.0.0.1:1", ORDERS).exits(1).says("Connection refused");
}

#[test]
fn every_flag_has_a_variable() {
    let aws = Aws::new();
    let commands = aws.run_alone("--help").stdout;
    for command in commands
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
    {
        let help = aws.run_alone(&format!("{command} -h")).stdout.replace('\n', " ");
        let flags = help.split_whitespace().filter(|word| word.starts_with("--") && *word != "--help");
        for flag in flags
            .map(|flag| flag.trim_matches(|c: char| !c.is_alphabetic()))
            .filter(|flag| help.contains(&format!("  --{flag}")) || help.contains(&format!(", --{flag}")))
        {
            assert!(
                help.contains(&format!("BROKERKEEPER_{}", flag.to_uppercase().replace('-', "_"))),
                "{command} --{flag}"
            );
        }
    }
    aws.write("orders.yaml", ORDERS);
    run(aws.command("plan").envs([("BROKERKEEPER_FILE", "orders.yaml"), ("BROKERKEEPER_EXIT_CODE", "1")])).exits(3);
}

#[test]
fn the_per_service_endpoint_is_honoured() {
    let aws = Aws::having(ORDERS);
    aws.write("orders.yaml", ORDERS);
    run(aws
        .command("plan --exit-code -f orders.yaml")
        .env("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
        .env("AWS_ENDPOINT_URL_KAFKA", &aws.url))
    .succeeds();
}

#[test]
fn bad_usage_is_2() {
    let aws = Aws::new();
    for arguments in
        ["sync --poll-interval 0s", "sync --timeout 5", "sync --owner a,b", "sync -o markdown", "frobnicate"]
    {
        aws.run(arguments, ORDERS).exits(2);
    }
}

#[test]
fn demo_and_simulate_never_use_the_callers_aws() {
    let aws = Aws::new();
    let demo = aws
        .run_alone("demo")
        .succeeds()
        .says("1. Change the storage")
        .says("1 in sync")
        .says("Cluster orders: deleted")
        .never_says("Record ")
        .says("and rejected 0.");
    assert!(demo.all().lines().count() < 80, "{}", demo.all());
    aws.run("sync --simulate", ORDERS_OVERHAUL).succeeds().says("2 in sync");
    let pinned = (shared_orders().with(
        "configurationInfo",
        json!({"arn": "arn:aws:kafka:eu-west-1:444455556666:configuration/theirs/1", "revision": 7}),
    ))
    .annotated("brokerkeeper.dev/maintenance-window", "Sun 03:00-03:30 UTC");
    aws.run("sync --simulate", &pinned).succeeds();
    aws.run("sync --simulate", &orders().with(TYPE, "kafka.z9.large")).exits(1);
    assert!(aws.simulator.calls().is_empty());
}

#[test]
fn the_reference_in_docs_is_the_generated_one() {
    let generated = Aws::new().run_alone("schema -o markdown").succeeds().stdout;
    assert!(
        generated == include_str!("../docs/reference.md"),
        "run: cargo run -- schema -o markdown > docs/reference.md"
    );
}

#[test]
fn the_crds_in_manifests_are_the_generated_ones() {
    let generated = Aws::new().run_alone("crds").succeeds().stdout;
    assert!(
        generated == include_str!("../manifests/crds/crds.yaml"),
        "run: cargo run -- crds > manifests/crds/crds.yaml"
    );
}
