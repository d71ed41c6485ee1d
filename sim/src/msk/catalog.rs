//! The Kafka versions and broker sizes that MSK offers.

pub const VERSIONS: &[&str] = &[
    "2.2.1",
    "2.3.1",
    "2.4.1.1",
    "2.5.1",
    "2.6.0",
    "2.6.1",
    "2.6.2",
    "2.6.3",
    "2.7.0",
    "2.7.1",
    "2.7.2",
    "2.8.0",
    "2.8.1",
    "2.8.2.tiered",
    "3.1.1",
    "3.2.0",
    "3.3.1",
    "3.3.2",
    "3.4.0",
    "3.5.1",
    "3.6.0",
    "3.7.x",
    "3.7.x.kraft",
    "3.8.x",
    "3.8.x.kraft",
    "3.9.x",
    "3.9.x.kraft",
    "4.0.x.kraft",
    "4.1.x.kraft",
    "4.2.x.kraft",
];

pub fn at_least(version: &str, oldest: &str) -> bool {
    position(version) >= position(oldest)
}

/// A version that only a test can have set counts as the newest.
fn position(version: &str) -> usize {
    VERSIONS.iter().position(|known| *known == version).unwrap_or(VERSIONS.len())
}

pub fn is_kraft(version: &str) -> bool {
    version.ends_with(".kraft")
}

pub fn is_deprecated(version: &str) -> bool {
    !at_least(version, "3.8.x")
}

pub fn has_tiered_storage(version: &str) -> bool {
    version == "2.8.2.tiered" || at_least(version, "3.6.0")
}

/// AWS publishes no table of upgrades. This one keeps what the guide says, and adds two stops so
/// that a client has to ask: 2.8.1 for what is older, and 3.6.0 on the way to 3.7 and beyond.
pub fn upgrade_targets(source: &str) -> Vec<&'static str> {
    let furthest = ["2.8.1", "3.6.0"].into_iter().find(|stop| !at_least(source, stop));
    (VERSIONS.iter().copied())
        .filter(|target| !at_least(source, target) && is_kraft(target) == is_kraft(source))
        .chain((source == "3.9.x").then_some("3.9.x.kraft"))
        .filter(|target| furthest.is_none_or(|stop| at_least(stop, target)))
        .filter(|target| source != "2.8.2.tiered" || has_tiered_storage(target))
        .collect()
}

pub fn is_offered(instance_type: &str) -> bool {
    const SIZES: [&str; 7] = ["large", "xlarge", "2xlarge", "4xlarge", "8xlarge", "12xlarge", "16xlarge"];
    if let Some((standard, express)) = instance_type.split_once('-') {
        return standard.starts_with("kafka.m")
            && express.starts_with("express.")
            && [standard, express].into_iter().all(is_offered);
    }
    match instance_type.rsplit_once('.') {
        Some(("kafka.t3", size)) => size == "small",
        Some(("kafka.m7g" | "express.m7g", size)) => SIZES.contains(&size),
        Some(("kafka.m5" | "kafka.m8g" | "express.m8g", size)) => SIZES.contains(&size) || size == "24xlarge",
        _ => false,
    }
}

/// In MiB/s; 0 where throughput cannot be provisioned.
pub fn max_throughput(instance_type: &str) -> u64 {
    match instance_type.rsplit_once('.') {
        Some(("kafka.m5", "4xlarge")) => 593,
        Some(("kafka.m5", "8xlarge")) => 850,
        Some(("kafka.m7g" | "kafka.m8g", "2xlarge")) => 312,
        Some(("kafka.m7g" | "kafka.m8g", "4xlarge")) => 625,
        Some(("kafka.m5" | "kafka.m7g" | "kafka.m8g", "8xlarge" | "12xlarge" | "16xlarge" | "24xlarge")) => 1000,
        _ => 0,
    }
}

/// The most partition replicas on a Standard broker with which MSK still takes every update.
pub fn max_replicas(instance_type: &str) -> u64 {
    match instance_type.rsplit('.').next() {
        Some("small") => 300,
        Some("large" | "xlarge") => 1500,
        Some("2xlarge") => 3000,
        _ => 6000,
    }
}

/// The most partition replicas on an Express broker.
pub fn max_express_replicas(instance_type: &str) -> u64 {
    match instance_type.rsplit('.').next() {
        Some("large") => 1500,
        Some("xlarge") => 2000,
        Some("2xlarge") => 4000,
        Some("4xlarge") => 8000,
        Some("8xlarge") => 16_000,
        Some("12xlarge") => 24_000,
        _ => 32_000,
    }
}
