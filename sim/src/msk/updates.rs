//! The updates that run as operations.

use serde_json::{Value, json};

use super::cluster::{Cluster, Phase, Work, volume_size};
use super::details::Details;
use super::rules;
use super::{arn_in, catalog, name_in};
use crate::Effect;
use crate::wire::{Answer, Refusal, merge, require};
use crate::world::{Call, Region, after};

const ROLLING: [&str; 5] = [
    "UPDATE_BROKER_TYPE",
    "UPDATE_CLUSTER_KAFKA_VERSION",
    "UPDATE_CLUSTER_CONFIGURATION",
    "UPDATE_SECURITY",
    "UPDATE_CONNECTIVITY",
];

/// Starts an operation. `edit` checks the request and gives the operation's type and what it changes.
fn start(
    region: &mut Region,
    call: &mut Call,
    edit: impl FnOnce(&Cluster, &Call) -> Result<(&'static str, Value), Refusal>,
) -> Answer {
    let arn = arn_in(call.request);
    let cluster = region.msk.cluster(arn)?;
    require(!cluster.serverless, "clusterArn", "This call does not apply to a serverless cluster.")?;
    cluster.admit(call, &["ACTIVE"])?;
    cluster.check_version(call.request.required_text("currentVersion")?)?;
    let (kind, patch) = edit(cluster, call)?;
    let was_mixed = Details(&cluster.details).is_mixed();
    if was_mixed && !["UPDATE_BROKER_TYPE", "UPDATE_BROKER_STORAGE"].contains(&kind) {
        return Err(Refusal::bad_request(
            "The cluster is being upgraded to Express brokers, which blocks this update.",
        ));
    }
    let mut details = cluster.details.clone();
    merge(&mut details, &patch);
    let moves_zookeeper_access = patch["zookeeperAccess"]["enabled"] == !cluster.has_zookeeper_access();
    if meaning(&details) == meaning(&cluster.details) && !moves_zookeeper_access {
        return Err(Refusal::bad_request("The request does not change the cluster."));
    }
    if Details(&details).is_express()
        && let Some(brokers) = details["brokerNodeGroupInfo"].as_object_mut()
        && was_mixed
    {
        brokers.remove("storageInfo");
    }
    rules::check(Details(&details), &region.msk, call.network)?;
    if patch["currentBrokerSoftwareInfo"]["configurationArn"].is_string() {
        rules::check_new_configuration(Details(&details), &region.msk)?;
    }

    region.msk.brief_brokers(name_in(arn));
    let (cluster, mut work) = (region.msk.cluster(arn)?, Work::started_by(call));
    cluster.lagging = Some((after(call.now, call.timing.read_lag), cluster.description()));
    let operation = cluster.record_operation(kind, &details, call.now);
    if call.fault == Some(&Effect::IgnoreUpdate) {
        details = cluster.details.clone();
    }
    let next = Details(&details);
    match (was_mixed, next.instance_type().split_once('-')) {
        (true, None) => cluster.kafka.retire_type(!next.is_express()),
        (false, Some((_, express))) => {
            // MSK assesses the cluster itself, as the operation's first step.
            let blocking = cluster.findings(express).into_iter().find(|finding| finding.is_error);
            work.failure = work.failure.or(blocking.map(|finding| finding.message));
            cluster.automatic_move =
                (call.request.json["topicReassignment"] == "AUTO").then_some(call.timing.operation);
            cluster.kafka.begin(next.brokers() as usize, next.subnets().len(), call.now);
            cluster.kafka.join_as_express();
        }
        _ => cluster.kafka.begin(next.brokers() as usize, next.subnets().len(), call.now),
    }
    cluster.kafka.rolls += u32::from(ROLLING.contains(&kind) || patch["storageMode"].is_string());
    cluster.phase = Phase::Updating(work, details);
    Ok(json!({"clusterArn": arn, "clusterOperationArn": operation}))
}

/// Without what is switched off or empty, which means the same as absent.
fn meaning(value: &Value) -> Value {
    match value {
        Value::Object(_) if value["enabled"] == false => Value::Null,
        Value::Object(fields) => {
            let kept: serde_json::Map<_, _> = fields
                .iter()
                .map(|(key, field)| (key.clone(), meaning(field)))
                .filter(|(_, field)| !field.is_null())
                .collect();
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::String(text) if text.is_empty() => Value::Null,
        other => other.clone(),
    }
}

fn volume_patch(cluster: &Cluster, call: &Call, asked: &Value) -> Answer {
    if let Some(size) = asked["volumeSizeGB"].as_u64() {
        let (field, current) = ("volumeSizeGB", volume_size(&cluster.details));
        // Terraform sends the unchanged size along with a new throughput.
        if size != current || asked["provisionedThroughput"].is_null() {
            require(size >= current + 10, field, "To update storage, increase it by at least 10 GiB.")?;
            let cooling =
                cluster.storage_grown_at.is_some_and(|grown| call.now < after(grown, call.timing.storage_cooldown));
            require(!cooling, field, "The storage is still being optimized after its last increase.")?;
        }
    }
    let ebs = json!({"volumeSize": asked["volumeSizeGB"], "provisionedThroughput": asked["provisionedThroughput"]});
    Ok(json!({"brokerNodeGroupInfo": {"storageInfo": {"ebsStorageInfo": ebs}}}))
}

pub fn broker_storage(region: &mut Region, call: &mut Call) -> Answer {
    start(region, call, |cluster, call| {
        let asked = &call.request.json["targetBrokerEBSVolumeInfo"][0];
        let all = asked["kafkaBrokerNodeId"].as_str().is_some_and(|id| id.eq_ignore_ascii_case("All"));
        require(all, "kafkaBrokerNodeId", "Storage can only be updated for All brokers.")?;
        Ok(("UPDATE_BROKER_STORAGE", volume_patch(cluster, call, asked)?))
    })
}

pub fn storage(region: &mut Region, call: &mut Call) -> Answer {
    start(region, call, |cluster, call| {
        let asked = &call.request.json;
        let Some(mode) = asked["storageMode"].as_str() else {
            return Ok(("UPDATE_STORAGE", volume_patch(cluster, call, asked)?));
        };
        require(
            asked["volumeSizeGB"].is_null() && asked["provisionedThroughput"].is_null(),
            "storageMode",
            "Update either the volumes or the storage mode.",
        )?;
        require(mode == "TIERED", "storageMode", "Tiered storage cannot be turned off for a cluster.")?;
        Ok(("UPDATE_STORAGE", json!({"storageMode": mode})))
    })
}

pub fn broker_type(region: &mut Region, call: &mut Call) -> Answer {
    start(region, call, |cluster, call| {
        let field = "targetInstanceType";
        let target = call.request.required_text(field)?;
        require(target != "kafka.t3.small", field, "Brokers cannot be changed to t3.small.")?;
        let current = Details(&cluster.details);
        let (mode, field_of_mode) =
            (call.request.json["topicReassignment"].as_str().unwrap_or("MANUAL"), "topicReassignment");
        require(
            mode == "MANUAL" || (mode == "AUTO" && target.contains('-')),
            field_of_mode,
            "This step takes MANUAL.",
        )?;
        let mut patch = json!({"brokerNodeGroupInfo": {"instanceType": target}});
        match (current.instance_type().split_once('-'), target.split_once('-')) {
            (Some((standard, express)), _) => {
                let message = "Mixed brokers go on to their Express type, or back to their Standard type.";
                require(target == standard || target == express, field, message)?;
                let is_clear = cluster.kafka.topics_on_type(target == standard).is_empty();
                require(is_clear && !cluster.is_reassigning(call.now), field, "Topics remain on the other brokers.")?;
                patch["numberOfBrokerNodes"] = (current.brokers() / 2).into();
                patch["rebalancing"] = if target == express { json!({"status": "PAUSED"}) } else { Value::Null };
            }
            (None, Some((standard, express))) => {
                let is_alike =
                    standard == current.instance_type() && standard.rsplit('.').next() == express.rsplit('.').next();
                require(is_alike, field, "Mixed brokers start from the present type, and keep its size.")?;
                let is_eligible = current.kafka() == "3.9.x.kraft" && current.subnets().len() == 3;
                let message = "The upgrade needs Kafka 3.9 with KRaft, three Availability Zones and no tiered storage.";
                require(is_eligible && current.text("/storageMode") != "TIERED", field, message)?;
                require(
                    cluster.kafka.real.is_none(),
                    field,
                    "The simulator does not upgrade real brokers to Express.",
                )?;
                patch["numberOfBrokerNodes"] = (current.brokers() * 2).into();
            }
            (None, None) => require(
                target.starts_with("express.") == current.is_express(),
                field,
                "Brokers cannot be changed between Standard and Express in one operation.",
            )?,
        }
        if catalog::max_replicas(target) < catalog::max_replicas(current.instance_type()) {
            cluster.check_partition_limit(target)?;
        }
        Ok(("UPDATE_BROKER_TYPE", patch))
    })
}

pub fn broker_count(region: &mut Region, call: &mut Call) -> Answer {
    start(region, call, |cluster, call| {
        let field = "targetNumberOfBrokerNodes";
        let target = call.request.json[field].as_u64().ok_or_else(|| Refusal::missing(field))?;
        let (current, patch) = (Details(&cluster.details), json!({"numberOfBrokerNodes": target}));
        if target >= current.brokers() {
            return Ok(("INCREASE_BROKER_COUNT", patch));
        }
        require(
            current.brokers() - target == current.subnets().len() as u64,
            field,
            "Remove one broker per Availability Zone at a time.",
        )?;
        require(
            !current.is_t3() && catalog::at_least(current.kafka(), "2.8.1"),
            field,
            "Broker removal needs Kafka 2.8.1 or later, and brokers other than t3.small.",
        )?;
        require(
            (cluster.replicas_per_broker == 0 || current.is_rebalancing())
                && cluster.kafka.removable(current.subnets().len(), call.now).is_some(),
            field,
            "The brokers still hold partitions, or have within five minutes.",
        )?;
        Ok(("DECREASE_BROKER_COUNT", patch))
    })
}

fn software_patch(kafka_version: Option<&str>, configuration: &Value) -> Value {
    json!({
        "currentBrokerSoftwareInfo": {
            "kafkaVersion": kafka_version,
            "configurationArn": configuration["arn"],
            "configurationRevision": configuration["revision"],
        },
    })
}

pub fn kafka_version(region: &mut Region, call: &mut Call) -> Answer {
    start(region, call, |cluster, call| {
        let field = "targetKafkaVersion";
        let target = call.request.required_text(field)?;
        require(
            catalog::upgrade_targets(Details(&cluster.details).kafka()).contains(&target),
            field,
            "The cluster cannot be upgraded to this Kafka version.",
        )?;
        cluster.check_own_partition_limit()?;
        if catalog::is_kraft(target) && !catalog::is_kraft(Details(&cluster.details).kafka()) {
            rules::check_migration(Details(&cluster.details), cluster.has_zookeeper_access())?;
        }
        Ok(("UPDATE_CLUSTER_KAFKA_VERSION", software_patch(Some(target), &call.request.json["configurationInfo"])))
    })
}

pub fn configuration(region: &mut Region, call: &mut Call) -> Answer {
    start(region, call, |cluster, call| {
        cluster.check_own_partition_limit()?;
        let asked = &call.request.json["configurationInfo"];
        require(
            asked["arn"].is_string() && asked["revision"].is_u64(),
            "configurationInfo",
            "Specify a configuration's ARN and revision.",
        )?;
        Ok(("UPDATE_CLUSTER_CONFIGURATION", software_patch(None, asked)))
    })
}

pub fn security(region: &mut Region, call: &mut Call) -> Answer {
    start(region, call, |cluster, call| {
        cluster.check_own_partition_limit()?;
        let asked = &call.request.json;
        let encryption = &asked["encryptionInfo"];
        let fixed_left_out =
            encryption["encryptionAtRest"].is_null() && encryption["encryptionInTransit"]["inCluster"].is_null();
        require(fixed_left_out, "encryptionInfo", "Encryption at rest and in-cluster encryption cannot be updated.")?;
        Ok((
            "UPDATE_SECURITY",
            json!({"clientAuthentication": asked["clientAuthentication"], "encryptionInfo": encryption}),
        ))
    })
}

pub fn connectivity(region: &mut Region, call: &mut Call) -> Answer {
    start(region, call, |cluster, call| {
        let (asked, access) = (&call.request.json["connectivityInfo"], &call.request.json["zookeeperAccess"]);
        let settings = [&asked["publicAccess"], &asked["vpcConnectivity"], &asked["networkType"], access];
        require(
            settings.iter().filter(|setting| !setting.is_null()).count() == 1,
            "connectivityInfo",
            "Specify exactly one connectivity setting.",
        )?;
        if !access.is_null() {
            let current = Details(&cluster.details);
            let applies = !catalog::is_kraft(current.kafka()) && !current.is_express();
            require(applies, "zookeeperAccess", "Only Standard brokers with ZooKeeper have this setting.")?;
            return Ok(("UPDATE_CONNECTIVITY", json!({"zookeeperAccess": access})));
        }
        require(
            asked["networkType"] != "IPV4" || !Details(&cluster.details).is_dual_stack(),
            "networkType",
            "A dual-stack cluster cannot go back to IPv4.",
        )?;
        Ok(("UPDATE_CONNECTIVITY", json!({"brokerNodeGroupInfo": {"connectivityInfo": asked}})))
    })
}

pub fn monitoring(region: &mut Region, call: &mut Call) -> Answer {
    start(region, call, |_, call| {
        let asked = &call.request.json;
        let mut patch =
            json!({"enhancedMonitoring": asked["enhancedMonitoring"], "openMonitoring": asked["openMonitoring"]});
        if asked["loggingInfo"].is_object() {
            // The logging settings are replaced as a whole.
            let off = json!({"enabled": false});
            patch["loggingInfo"] =
                json!({"brokerLogs": {"cloudWatchLogs": off, "firehose": off, "s3": {"enabled": false, "prefix": ""}}});
            merge(&mut patch["loggingInfo"], &asked["loggingInfo"]);
        }
        Ok(("UPDATE_MONITORING", patch))
    })
}

pub fn rebalancing(region: &mut Region, call: &mut Call) -> Answer {
    start(region, call, |_, call| Ok(("UPDATE_REBALANCING", json!({"rebalancing": call.request.json["rebalancing"]}))))
}
