//! The values that a cluster's fields take. AWS adds new ones, so none of these lists is closed.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Declares an enum of AWS values. A manifest may use only the listed ones; `Other` holds any that AWS adds.
macro_rules! aws_enum {
    ($name:ident { $default:ident = $default_text:literal $(, $variant:ident = $text:literal)* }) => {
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
        #[serde(from = "String", into = "String")]
        pub enum $name {
            #[default]
            $default,
            $($variant,)*
            Other(String),
        }

        impl $name {
            pub fn as_str(&self) -> &str {
                match self {
                    Self::$default => $default_text,
                    $(Self::$variant => $text,)*
                    Self::Other(text) => text,
                }
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                match text.as_str() {
                    $default_text => Self::$default,
                    $($text => Self::$variant,)*
                    _ => Self::Other(text),
                }
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.as_str().to_owned()
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "enum": [$default_text $(, $text)*]})
            }
        }
    };
}

aws_enum!(AzDistribution { Default = "DEFAULT" });
aws_enum!(ClientBroker { Tls = "TLS", TlsPlaintext = "TLS_PLAINTEXT", Plaintext = "PLAINTEXT" });
aws_enum!(MonitoringLevel { Default = "DEFAULT", Broker = "PER_BROKER", Topic = "PER_TOPIC_PER_BROKER", Partition = "PER_TOPIC_PER_PARTITION" });
aws_enum!(NetworkType { Ipv4 = "IPV4", Dual = "DUAL" });
aws_enum!(PublicAccess { Disabled = "DISABLED", ServiceProvided = "SERVICE_PROVIDED_EIPS" });
aws_enum!(Rebalancing { Active = "ACTIVE", Paused = "PAUSED" });
aws_enum!(StorageMode { Local = "LOCAL", Tiered = "TIERED" });

/// Such as `3.6.0`, `2.8.2.tiered` or `3.9.x.kraft`. Not semver.
#[derive(
    Clone,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    JsonSchema,
    derive_more::Display,
)]
#[serde(transparent)]
pub struct KafkaVersion(pub String);

impl KafkaVersion {
    pub fn numbers(&self) -> Vec<u32> {
        self.0.split('.').map_while(|part| part.parse().ok()).collect()
    }

    /// Compares the leading numbers that both versions have, so `3.7.x` and `3.7.0` are equal.
    fn compare(&self, other: &[u32]) -> std::cmp::Ordering {
        self.numbers()
            .iter()
            .zip(other)
            .map(|(ours, theirs)| ours.cmp(theirs))
            .find(|order| order.is_ne())
            .unwrap_or(std::cmp::Ordering::Equal)
    }

    pub fn is_at_least(&self, oldest: [u32; 3]) -> bool {
        self.compare(&oldest).is_ge()
    }

    pub fn is_newer_than(&self, other: &Self) -> bool {
        let order = self.compare(&other.numbers());
        order.is_gt()
            || (self.numbers().len() > 3 && self.numbers() > other.numbers())
            || (order.is_eq() && self.is_kraft() && !other.is_kraft())
    }

    pub fn is_kraft(&self) -> bool {
        self.0.ends_with(".kraft")
    }

    pub fn is_tiered_build(&self) -> bool {
        self.0.ends_with(".tiered")
    }
}

/// Such as `kafka.m7g.large` or `express.m7g.4xlarge`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct InstanceType(pub String);

impl InstanceType {
    pub fn is_express(&self) -> bool {
        self.0.starts_with("express.")
    }

    /// Returns whether a move to Express brokers is under way, shown as in `kafka.m7g.large-express.m7g.large`.
    pub fn is_mixed(&self) -> bool {
        self.0.starts_with("kafka.") && self.0.contains("-express.")
    }

    pub fn is_standard(&self) -> bool {
        self.0.starts_with("kafka.") && !self.is_mixed()
    }

    pub fn mixed(standard: &Self, express: &Self) -> Self {
        Self(format!("{}-{}", standard.0, express.0))
    }

    pub fn halves(&self) -> Option<(Self, Self)> {
        let (standard, express) = self.0.split_once('-').filter(|_| self.is_mixed())?;
        Some((Self(standard.to_owned()), Self(express.to_owned())))
    }

    /// Returns the type with this prefix and family that has the size of another.
    pub fn of(prefix: &str, family: &str, sized_as: &Self) -> Self {
        Self(format!("{prefix}.{family}.{}", sized_as.0.rsplit('.').next().unwrap_or_default()))
    }

    pub fn most_express_replicas(&self) -> Option<u32> {
        Some((self.size()? * 1000).clamp(1500, 32_000))
    }

    pub fn known() -> Vec<String> {
        let sizes = ["large", "xlarge", "2xlarge", "4xlarge", "8xlarge", "12xlarge", "16xlarge"];
        let families = ["kafka.m5", "kafka.m7g", "kafka.m8g", "express.m7g", "express.m8g"];
        let usual = families.iter().flat_map(|family| sizes.map(|size| format!("{family}.{size}")));
        usual.chain(["kafka.t3.small", "kafka.m5.24xlarge"].map(str::to_owned)).collect()
    }

    pub fn family(&self) -> &str {
        self.0.split('.').nth(1).unwrap_or_default()
    }

    pub fn is_t3(&self) -> bool {
        self.family() == "t3"
    }

    /// Returns the size as a multiple of `large`.
    pub fn size(&self) -> Option<u32> {
        match self.0.rsplit('.').next()? {
            "small" => Some(0),
            "large" => Some(1),
            "xlarge" => Some(2),
            size => size.strip_suffix("xlarge")?.parse::<u32>().ok()?.checked_mul(2),
        }
    }

    pub fn is_smaller_than(&self, other: &Self) -> bool {
        self.size().zip(other.size()).is_some_and(|(ours, theirs)| ours < theirs)
    }

    /// Returns the most partition replicas that one Standard broker may hold. Past that, AWS refuses most updates.
    pub fn most_replicas(&self) -> Option<usize> {
        Some(match self.size().filter(|_| !self.is_express())? {
            0 => 300,
            1..4 => 1500,
            4 => 3000,
            _ => 6000,
        })
    }

    /// Returns the most MiB/s that can be provisioned, or `None` for an unknown type.
    pub fn most_throughput(&self) -> Option<u32> {
        Some(match (self.family(), self.size()?) {
            ("t3", _) | ("m5", ..8) | ("m7g", ..4) => 0,
            ("m5", 8) => 593,
            ("m5", 16) => 850,
            ("m7g", 4) => 312,
            ("m7g", 8) => 625,
            ("m5" | "m7g", _) => 1000,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_number_not_by_text() {
        let newer = |a: &str, b: &str| KafkaVersion(a.into()).is_newer_than(&KafkaVersion(b.into()));
        for (a, b) in [
            ("3.10.x", "3.9.x"),
            ("2.8.2.tiered", "2.8.1"),
            ("2.4.1.1", "2.4.1"),
            ("4.0.x.kraft", "3.9.x"),
            ("3.9.x.kraft", "3.9.x"),
        ] {
            assert!(newer(a, b) && !newer(b, a), "{a} {b}");
        }
        for (a, b) in [("3.7.x", "3.7.0"), ("3.9.x", "3.9.x")] {
            assert!(!newer(a, b) && !newer(b, a), "{a} {b}");
        }
    }
}
