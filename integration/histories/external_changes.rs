//! What other people, and AWS itself, do in the same account.

use axum::http::Request;
use base64::prelude::{BASE64_STANDARD, Engine};
use brokerkeeper_sim::{Control, Item};
use futures::FutureExt;
use serde_json::{Value, json};

use super::desired::Part;
use super::stage::{OWNER_TAG, RESOURCE_TAG, Stage, is_alive, part_of};

/// Gives the body of the reply. A stranger whose call is refused gives up.
fn call(stage: &Stage, service: &str, request: axum::http::request::Builder, body: &Value) -> String {
    let request = request.header("authorization", format!("Credential=stranger/20200101/us-east-1/{service}/"));
    let reply = stage.simulator.respond(request.body(body.to_string().into_bytes()).unwrap());
    String::from_utf8(reply.now_or_never().flatten().unwrap().into_body()).unwrap()
}

pub fn ec2(stage: &Stage, query: &str) -> String {
    call(stage, "ec2", Request::post(format!("/?Action={query}")), &Value::Null)
}

pub fn secret_value(stage: &Stage, id: &str) -> String {
    let request = Request::post("/").header("x-amz-target", "secretsmanager.GetSecretValue");
    call(stage, "secretsmanager", request, &json!({"SecretId": id}))
}

fn kafka(stage: &Stage, method: &str, path: &str, body: &Value) {
    call(stage, "kafka", Request::builder().method(method).uri(path), body);
}

/// Another team has manifests of the same names, and somebody may have taken the name of our serverless cluster.
pub fn move_in(stage: &Stage) {
    let (parts, takes_the_name) = {
        let mut state = stage.state();
        (state.desired.parts.clone(), state.rng.u8(..10) == 0)
    };
    let cluster = |name: &str, tags: Value| {
        let vpcs = json!([{"subnetIds": ["subnet-a", "subnet-b"]}]);
        let serverless = json!({"clientAuthentication": {"sasl": {"iam": {"enabled": true}}}, "vpcConfigs": vpcs});
        kafka(stage, "POST", "/api/v2/clusters", &json!({"clusterName": name, "serverless": serverless, "tags": tags}));
    };
    let theirs = |part: Part| json!({OWNER_TAG: "them", RESOURCE_TAG: format!("default/{}", part.name())});
    cluster("theirs", theirs(Part::Serverless));
    if takes_the_name && parts.contains_key(&Part::Serverless) {
        let has_tags = stage.state().rng.bool();
        cluster(Part::Serverless.name(), if has_tags { theirs(Part::Serverless) } else { json!({}) });
        stage.state().damaged.insert(Part::Serverless);
    }
    if parts.contains_key(&Part::Broker) {
        let tag = "&TagSpecification.1.Tag";
        let tags = format!(
            "{tag}.1.Key={OWNER_TAG}{tag}.1.Value=them{tag}.2.Key={RESOURCE_TAG}{tag}.2.Value=default/telemetry"
        );
        for action in [
            "CreateSecurityGroup&GroupName=theirs&VpcId=vpc-1",
            "CreateVolume&Size=1&AvailabilityZone=a",
            "AllocateAddress",
        ] {
            ec2(stage, &format!("{action}{tags}"));
        }
    }
}

/// Changes one of our things.
pub fn meddle(stage: &Stage) {
    let mut ours = stage.simulator.inventory();
    ours.retain(|item| part_of(item).is_some_and(|part| part != Part::Anchor) && is_alive(item));
    let mut state = stage.state();
    let Some(item @ Item { kind, id, details, .. }) = state.rng.choice(&ours) else { return };
    let (choice, seconds) = (state.rng.u8(..6), state.rng.u64(5..60));
    state.count("changes by strangers");
    state.note(|| format!("a stranger changes {id} in way {choice}"));
    if *kind == "instance" || (*kind, choice) == ("cluster", 2) {
        state.damaged.extend(part_of(item));
    }
    drop(state);

    let (arn, text) = (id.replace('/', "%2F"), |key: &str| details[key].as_str().unwrap_or_default().to_owned());
    let storage = details["brokerNodeGroupInfo"]["storageInfo"]["ebsStorageInfo"]["volumeSize"].as_u64();
    let hold = |state: &str| stage.control(Control::HoldState { cluster: text("name"), state: state.into(), seconds });
    let on_ec2 = |query: String| drop(ec2(stage, &query));
    match (*kind, choice, storage) {
        ("cluster", 0, _) => hold("MAINTENANCE"),
        ("cluster", 1, _) => hold("A_STATE_OF_TOMORROW"),
        ("cluster", 2, _) => kafka(stage, "DELETE", &format!("/v1/clusters/{arn}"), &Value::Null),
        ("cluster", 3, Some(size)) if item.state == "ACTIVE" => {
            stage.control(Control::Autoscale { cluster: text("name"), volume_size: size + 100 })
        }
        ("cluster", 4, _) => {
            let update = json!({"currentVersion": text("currentVersion"), "targetInstanceType": "kafka.m5.2xlarge"});
            kafka(stage, "PUT", &format!("/v1/clusters/{arn}/nodes/type"), &update);
        }
        ("vpc-connection", 0..3, _) => kafka(stage, "DELETE", &format!("/v1/vpc-connection/{arn}"), &Value::Null),
        ("cluster" | "vpc-connection", ..) => {
            kafka(stage, "POST", &format!("/v1/tags/{arn}"), &json!({"tags": {"cost-center": "7"}}))
        }
        ("configuration", ..) => {
            let revision = json!({"serverProperties": BASE64_STANDARD.encode("num.partitions=9")});
            kafka(stage, "PUT", &format!("/v1/configurations/{arn}"), &revision);
        }
        ("instance", 0..3, _) => on_ec2(format!("StopInstances&InstanceId.1={id}")),
        ("instance", ..) => on_ec2(format!("TerminateInstances&InstanceId.1={id}")),
        ("elastic-ip", ..) => on_ec2(format!("DisassociateAddress&AssociationId={}", text("association"))),
        ("security-group", ..) => {
            let (verb, range) = if choice < 3 { ("Revoke", "203.0.113.0/24") } else { ("Authorize", "0.0.0.0/0") };
            let rule = ["IpProtocol=tcp", "FromPort=1883", "ToPort=1883", &format!("IpRanges.1.CidrIp={range}")];
            let rule = rule.map(|field| format!("&IpPermissions.1.{field}")).concat();
            on_ec2(format!("{verb}SecurityGroupIngress&GroupId={id}{rule}"));
        }
        ("secret", ..) => {
            let request = Request::post("/").header("x-amz-target", "PutSecretValue");
            call(stage, "secretsmanager", request, &json!({"SecretId": id, "SecretString": "rotated"}));
        }
        _ => on_ec2(format!("CreateTags&ResourceId.1={id}&Tag.1.Key=cost-center&Tag.1.Value=7")),
    }
}
