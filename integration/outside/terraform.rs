use super::installed;
use crate::harness::*;

/// Gives a way to run Terraform on this configuration.
fn terraform<'a>(aws: &'a Aws, configuration: &str) -> impl Fn(&str) -> Finished + use<'a> {
    aws.write("main.tf", configuration);
    let terraform = |arguments: &str| {
        let mut command = aws.program(installed("bin/terraform"));
        command.args(arguments.split_whitespace()).arg("-no-color");
        run(command.envs([("CHECKPOINT_DISABLE", "1"), ("TF_INPUT", "0")])).succeeds()
    };
    terraform(&format!("init -plugin-dir={}", installed("plugins").display()));
    terraform
}

#[test]
#[ignore = "needs Terraform: run integration/run"]
fn what_terraform_makes_of_a_connector_is_imported_with_no_change() {
    let aws = Aws::running(&[]);
    aws.control(Control::SetOperationTime { millis: 0 });
    let terraform = terraform(&aws, include_str!("connector.tf"));
    let brokers =
        aws.call("GET", "/v1/clusters/{}/bootstrap-brokers", &aws.cluster("orders")["clusterArn"], Value::Null).1;
    let variables = |workers| {
        format!("-var workers={workers} -var bootstrap={}", brokers["bootstrapBrokerStringSaslIam"].as_str().unwrap())
    };
    for workers in [2, 3] {
        terraform(&format!("apply -auto-approve {}", variables(workers)));
        terraform(&format!("plan -detailed-exitcode {}", variables(workers)));
    }
    let imported =
        aws.run_alone("import").succeeds().says("plugin: s3://msk-plugins/file.jar").says("JsonConverter").stdout;
    assert_eq!(aws.writes_of(imported.as_str()), ["TagResource"]);
    aws.assert_converged(imported.as_str());
    terraform(&format!("destroy -auto-approve {}", variables(3)));
    assert_eq!((aws.items("connector"), aws.parts()), (vec![], [0, 0]));
}

#[test]
#[ignore = "needs Terraform: run integration/run"]
fn terraform_creates_updates_and_destroys_with_an_empty_plan_after_each_apply() {
    let aws = Aws::with_timing(|timing| timing.operation = std::time::Duration::ZERO);
    let terraform = terraform(&aws, include_str!("msk.tf"));
    for grown in [false, true] {
        terraform(&format!("apply -auto-approve -var grown={grown}"));
        terraform(&format!("plan -detailed-exitcode -var grown={grown}"));
    }
    assert_eq!(aws.cluster("orders")["provisioned"]["currentBrokerSoftwareInfo"]["configurationRevision"], 2);

    // The way in for a Terraform user.
    let imported = aws.run_alone("import").succeeds().stdout;
    let planned = aws.run("plan --adopt -o json", imported.as_str()).succeeds().reports();
    assert_eq!(planned.iter().flat_map(steps).collect::<Vec<_>>(), ["TagResource"]);

    terraform("destroy -auto-approve -var grown=true");
    assert_eq!(
        aws.writes(),
        [
            "CreateConfiguration",
            "CreateCluster",
            "UpdateConfiguration",
            "UpdateBrokerType",
            "UpdateBrokerStorage",
            "UpdateBrokerCount",
            "UpdateClusterConfiguration",
            "DeleteCluster",
            "DeleteConfiguration"
        ]
    );
}
