//! Storage autoscaling, as a manifest declares it and as AWS has it.

use brokerkeeper_core::annotations;

annotations! {
    /// Such as `max=2000,target=60`: AWS grows each volume up to `max` GiB whenever it is `target` percent full, from 10 to 80. `"off"` removes it.
    pub AUTOSCALING = "brokerkeeper.dev/storage-autoscaling";
}

pub(crate) const POLICY_NAME: &str = "brokerkeeper-storage";

#[derive(Clone, Copy)]
pub struct Autoscaling {
    pub(crate) max: u32,
    pub(crate) target: u32,
}

/// Storage autoscaling as AWS has it.
#[derive(Clone)]
pub struct Scaling {
    pub max: u32,
    pub is_suspended: bool,
    /// Holds the scaling policy's name and its target percentage.
    pub policy: Option<(String, f64)>,
}

impl Scaling {
    /// Returns the annotation value that matches this state, if one can express it.
    pub fn as_annotation(&self) -> Option<String> {
        let text = format!("max={},target={}", self.max, self.policy.as_ref()?.1);
        (!self.is_suspended && parse(&text).is_ok()).then_some(text)
    }
}

pub(crate) fn parse(text: &str) -> Result<Option<Autoscaling>, String> {
    if text == "off" {
        return Ok(None);
    }
    let fields: Vec<_> = text.split(',').map(|field| field.split_once('=').unwrap_or_default()).collect();
    let number = |name: &str, range: std::ops::RangeInclusive<u32>| {
        let value = fields.iter().find(|(key, _)| key.trim() == name).and_then(|(_, value)| value.trim().parse().ok());
        value
            .filter(|value| range.contains(value))
            .ok_or_else(|| format!("needs {name}, a whole number from {} to {}", range.start(), range.end()))
    };
    let wanted = Autoscaling { max: number("max", 1..=16_384)?, target: number("target", 10..=80)? };
    if fields.len() == 2 { Ok(Some(wanted)) } else { Err("takes only max and target".to_owned()) }
}
