//! Creating and deleting clusters.

use serde_json::{Value, json};

use super::cluster::{Cluster, Phase, Work};
use super::details::Details;
use super::rules;
use super::{Msk, arn_in, catalog, tags};
use crate::kafka::Kafka;
use crate::wire::{Answer, Refusal, drop_nulls, merge, require, strings};
use crate::world::{Call, Region, after};

pub fn create(region: &mut Region, call: &mut Call) -> Answer {
    let details = provisioned_details(&region.msk, &call.request.json, call)?;
    add_cluster(&mut region.msk, call, details, false)
}

pub fn create_v2(region: &mut Region, call: &mut Call) -> Answer {
    let body = &call.request.json;
    let serverless = body["serverless"].is_object();
    require(serverless != body["provisioned"].is_object(), "provisioned", "Specify either provisioned or serverless.")?;
    let details = if serverless {
        serverless_details(&body["serverless"], call)?
    } else {
        provisioned_details(&region.msk, &body["provisioned"], call)?
    };
    add_cluster(&mut region.msk, call, details, serverless)
}

fn add_cluster(msk: &mut Msk, call: &mut Call, details: Value, serverless: bool) -> Answer {
    let name = call.request.required_text("clusterName")?;
    let well_formed = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    require(well_formed, "clusterName", "A cluster's name is 1 to 64 letters, digits and hyphens.")?;
    if msk.clusters.contains_key(name) {
        return Err(Refusal::new(409, "ConflictException", "A cluster with this name already exists."));
    }
    let arn = call.request.place.arn("kafka", &format!("cluster/{name}/{}-1", call.ids.uuid()));
    let (asked, mut kafka) = (Details(&details), Kafka::default());
    kafka.is_rebalancing = asked.is_rebalancing();
    let (brokers, zones) = if serverless { (3, 3) } else { (asked.brokers() as usize, asked.subnets().len()) };
    kafka.begin(brokers, zones, call.now);
    let cluster = Cluster {
        kafka,
        arn: arn.clone(),
        name: name.to_owned(),
        created: call.now,
        generation: 0,
        serverless,
        details,
        tags: tags::with_added(&Default::default(), &call.request.json["tags"])?,
        phase: Phase::Creating(Work::started_by(call)),
        operations: Vec::new(),
        secrets: Default::default(),
        policy: None,
        storage_grown_at: None,
        lagging: Some((after(call.now, call.timing.read_lag), Value::Null)),
        held: None,
        replicas_per_broker: 0,
        metrics: Vec::new(),
        assessments: Vec::new(),
        reassignments: Vec::new(),
        automatic_move: None,
    };
    msk.clusters.insert(name.to_owned(), cluster);
    Ok(json!({
        "clusterArn": arn,
        "clusterName": name,
        "state": "CREATING",
        "clusterType": if serverless { "SERVERLESS" } else { "PROVISIONED" },
    }))
}

fn provisioned_details(msk: &Msk, asked: &Value, call: &mut Call) -> Answer {
    let kafka = asked["kafkaVersion"].as_str().ok_or_else(|| Refusal::missing("kafkaVersion"))?;
    require(catalog::VERSIONS.contains(&kafka), "kafkaVersion", "The Kafka version is not supported.")?;
    let mut details = defaults(Details(asked).is_express(), call);
    for key in [
        "brokerNodeGroupInfo",
        "numberOfBrokerNodes",
        "clientAuthentication",
        "encryptionInfo",
        "enhancedMonitoring",
        "openMonitoring",
        "loggingInfo",
        "storageMode",
        "rebalancing",
    ] {
        merge(&mut details[key], &asked[key]);
    }
    let configuration = &asked["configurationInfo"];
    details["currentBrokerSoftwareInfo"] = json!({
        "kafkaVersion": kafka,
        "configurationArn": configuration["arn"],
        "configurationRevision": configuration["revision"],
    });
    let key = &mut details["encryptionInfo"]["encryptionAtRest"]["dataVolumeKMSKeyId"];
    *key = key_arn(key.as_str().unwrap_or_default(), call).into();
    if !catalog::is_kraft(kafka) {
        let hosts =
            |port: u16| (1..=3).map(|node| format!("z-{node}.kafka.invalid:{port}")).collect::<Vec<_>>().join(",");
        merge(&mut details, &json!({"zookeeperConnectString": hosts(2181), "zookeeperConnectStringTls": hosts(2182)}));
    }
    drop_nulls(&mut details);

    let cluster = Details(&details);
    require(!cluster.is_public(), "publicAccess", "Public access cannot be turned on while creating a cluster.")?;
    require(
        !cluster.is_multi_vpc(),
        "vpcConnectivity",
        "All vpcConnectivity auth schemes must be disabled while creating a cluster.",
    )?;
    require(!cluster.is_dual_stack(), "networkType", "A new cluster uses IPv4.")?;
    rules::check(cluster, msk, call.network)?;
    rules::check_new_configuration(cluster, msk)?;
    rules::check_placement(
        &cluster.subnets(),
        &strings(&asked["brokerNodeGroupInfo"]["securityGroups"]),
        call.network,
    )?;
    Ok(details)
}

fn defaults(express: bool, call: &Call) -> Value {
    let off = json!({"enabled": false});
    let mut details = json!({
        "brokerNodeGroupInfo": {
            "brokerAZDistribution": "DEFAULT",
            "securityGroups": ["sg-0000000000000001"],
            "connectivityInfo": {
                "networkType": "IPV4",
                "publicAccess": {"type": "DISABLED"},
                "vpcConnectivity": {"clientAuthentication": {"sasl": {"iam": off, "scram": off}, "tls": off}},
            },
        },
        "encryptionInfo": {
            "encryptionAtRest": {"dataVolumeKMSKeyId": key_arn("alias/aws/kafka", call)},
            "encryptionInTransit": {"clientBroker": "TLS", "inCluster": true},
        },
        "enhancedMonitoring": "DEFAULT",
        "openMonitoring": {
            "prometheus": {"jmxExporter": {"enabledInBroker": false}, "nodeExporter": {"enabledInBroker": false}},
        },
    });
    if express {
        details["rebalancing"] = json!({"status": "ACTIVE"});
    } else {
        details["storageMode"] = "LOCAL".into();
        details["brokerNodeGroupInfo"]["storageInfo"] = json!({"ebsStorageInfo": {"volumeSize": 1000}});
    }
    details
}

/// However a key is named, descriptions give its ARN.
fn key_arn(key: &str, call: &Call) -> String {
    if key.contains("alias/") {
        call.request.place.arn("kms", "key/00000000-0000-4000-8000-000000000001")
    } else if key.starts_with("arn:") {
        key.to_owned()
    } else {
        call.request.place.arn("kms", &format!("key/{key}"))
    }
}

fn serverless_details(asked: &Value, call: &mut Call) -> Answer {
    require(
        Details(asked).accepts("sasl/iam"),
        "clientAuthentication",
        "A serverless cluster needs IAM authentication.",
    )?;
    let mut details = asked.clone();
    let vpcs = details["vpcConfigs"].as_array_mut().ok_or_else(|| Refusal::missing("vpcConfigs"))?;
    require((1..=5).contains(&vpcs.len()), "vpcConfigs", "A serverless cluster takes one to five VPCs.")?;
    for vpc in vpcs {
        let subnets = strings(&vpc["subnetIds"]);
        require(subnets.len() >= 2, "subnetIds", "Specify at least two subnets.")?;
        rules::check_placement(&subnets, &strings(&vpc["securityGroupIds"]), call.network)?;
        if vpc["securityGroupIds"].is_null() {
            vpc["securityGroupIds"] = json!(["sg-0000000000000001"]);
        }
    }
    Ok(details)
}

pub fn delete(region: &mut Region, call: &mut Call) -> Answer {
    let cluster = region.msk.cluster(arn_in(call.request))?;
    cluster.admit(call, &["ACTIVE", "FAILED"])?;
    if let Some(version) = call.request.parameter("currentVersion") {
        cluster.check_version(version)?;
    }
    cluster.lagging = Some((after(call.now, call.timing.read_lag), cluster.description()));
    cluster.phase = Phase::Deleting(Work::started_by(call));
    Ok(json!({"clusterArn": cluster.arn, "state": "DELETING"}))
}
