//! Completions, man pages, the editors' schema and the workflows, judged by the tools that will read them.

use super::installed;
use crate::harness::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
#[ignore = "needs bash: run integration/run"]
fn bash_completes_commands_and_flags() {
    let aws = Aws::new();
    aws.write("completions", aws.run_alone("completions bash").succeeds().stdout);
    let script = "source completions; COMP_WORDS=(brokerkeeper plan --exit); COMP_CWORD=2
        _brokerkeeper brokerkeeper --exit plan; echo $COMPREPLY";
    assert_eq!(run(aws.program("bash").args(["-c", script])).succeeds().stdout, "--exit-code\n");
}

#[test]
#[ignore = "needs groff: run integration/run"]
fn groff_sets_the_man_pages() {
    let aws = Aws::new();
    aws.run_alone("man man1").succeeds();
    let set = |page: &str| run(aws.program("groff").args(["-man", "-Tascii", "-P-cbou", page])).succeeds();
    set("man1/brokerkeeper.1").says("brokerkeeper-sync(1)");
    assert_eq!(set("man1/brokerkeeper-sync.1").says("--no-wait").stderr, "");
}

#[test]
#[ignore = "needs jsonschema: run integration/run"]
fn a_validator_that_we_did_not_write_takes_the_examples_by_the_schema_and_finds_a_typo() {
    let aws = Aws::new();
    aws.write("schema.json", aws.run_alone("schema").succeeds().stdout);
    let check = |manifests: &str| {
        let script = "import json, jsonschema, sys, yaml
for document in yaml.safe_load_all(sys.stdin): jsonschema.validate(document, json.load(open('schema.json')))";
        Running::start(aws.program(installed("pypi/bin/python")).args(["-c", script]), manifests).finish()
    };
    check(&[ORDERS, ORDERS_OVERHAUL, TELEMETRY].join("---\n")).succeeds();
    check(&ORDERS.replace("volumeSize", "volumSize")).exits(1).says("volumSize");
}

#[test]
#[ignore = "needs actionlint: run integration/run"]
fn actionlint_accepts_the_workflows() {
    let workflows = [".github/workflows/release.yaml", "manifests/github/brokers.yaml"];
    let mut actionlint = Aws::new().program(installed("bin/actionlint"));
    run(actionlint.current_dir(ROOT).arg("-shellcheck").arg(installed("bin/shellcheck")).args(workflows)).succeeds();
}

#[test]
#[ignore = "needs kustomize: run integration/run"]
fn the_kustomize_recipe_keeps_its_references_and_takes_an_edit_from_test_to_production() {
    let aws = Aws::new();
    run(aws.program("cp").args(["-r", &format!("{ROOT}/manifests/examples/fleet"), "."])).succeeds();
    let build = || run(aws.program(installed("bin/kustomize")).args(["build", "fleet"])).succeeds().stdout;
    aws.sync(build().as_str()).succeeds().says("8 in sync");
    for stage in ["test", "prod"] {
        let runs =
            aws.cluster(&format!("{stage}-orders"))["provisioned"]["currentBrokerSoftwareInfo"]["configurationArn"]
                .to_string();
        assert!(runs.contains(&format!("/{stage}-tuning/")), "{runs}");
        assert!(
            aws.calls("CreateVpcConnection")
                .iter()
                .any(|call| call.body.to_string().contains(&format!("/{stage}-orders/")))
        );
    }
    let base = include_str!("../../manifests/examples/fleet/base/orders.yaml");
    aws.write("fleet/base/orders.yaml", base.replace("3.8.x", "3.9.x").replace("partitions=3", "partitions=6"));
    aws.run("plan --out plan.json --soak 30m", build().as_str()).succeeds().says("wave 1 to finish");
    let apply = || aws.run("sync --plan plan.json --soak 30m --max-disruptions 3 --exit-when-held", build().as_str());
    apply().exits(3);
    aws.assert_only_test_was_upgraded();
    aws.advance(HOUR);
    apply().succeeds();
}

/// With a script in place of `gh`, which keeps the one artifact in a folder.
#[test]
#[ignore = "needs bash: run integration/run"]
fn the_workflow_applies_what_was_reviewed_and_does_not_wait_for_a_window() {
    let workflow: Value = serde_saphyr::from_str(include_str!("../../manifests/github/brokers.yaml")).unwrap();
    let aws = Aws::having(&orders());
    let step = |name: &str| {
        let steps = workflow["jobs"]["brokers"]["steps"].as_array().unwrap();
        let script = steps.iter().find(|step| step["name"] == name).unwrap()["run"].as_str().unwrap();
        let stand_ins = format!(
            "brokerkeeper() {{ {} --poll-interval 20ms \"$@\"; }}
            gh() {{ case $1 in api) [[ ! -f plan.json ]] || echo 7;; run) mkdir -p reviewed; cp plan.json reviewed;; esac; }}",
            binary()
        );
        let variables = [
            ("RUNNER_TEMP", "."),
            ("GITHUB_STEP_SUMMARY", "summary.md"),
            ("BROKERKEEPER_NOTIFY", ""),
            ("BROKERKEEPER_NO_RETRY", "true"),
        ];
        run(aws.program("bash").args(["-eo", "pipefail", "-c", &format!("{stand_ins}\n{script}")]).envs(variables))
    };
    aws.write("brokers/all.yaml", orders().text());
    step("Sync").succeeds();
    let edited = orders().with(VERSION, "3.9.x").with(VOLUME, 200).annotated(WINDOW, "Sat 02:00-06:00 UTC");
    aws.write("brokers/all.yaml", edited.text());
    aws.set_clock(NOON);
    step("Sync").exits(1).says("No plan of these manifests has been reviewed");
    step("Plan").succeeds();
    step("Sync").succeeds().says("the maintenance window");
    assert_eq!(aws.writes(), ["UpdateBrokerStorage"]);
    aws.set_clock("2030-01-05T02:00:00Z");
    step("Sync").succeeds().says("1 in sync");
    aws.write("brokers/all.yaml", edited.with(BROKERS, 6).text());
    step("Sync").exits(1).says("The saved plan is refused");
}
