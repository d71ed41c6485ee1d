//! The holds that people set, and the judge of whether a write had their permission when it left.

use std::collections::BTreeMap;
use std::time::Duration;

use brokerkeeper_sim::{Item, LoggedCall};
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::desired::{Desired, Part};
use super::stage::{Broken, CHECKED, PRIVATE_ADDRESS, State, is_alive, part_of, require};

/// In minutes of the day. A history starts at midnight, so its storm sees the short ones open and close.
const WINDOW: [(i64, i64); 4] = [(0, 1), (2, 3), (4, 5), (60, 180)];
/// The controller learns the time from replies, and leaves so small a difference alone.
const CLOCK_ERROR: Duration = Duration::from_secs(7);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Asking {
    #[default]
    Never,
    Required,
    Always,
}

#[derive(Clone, Debug, Default)]
pub struct Gates {
    pub has_window: bool,
    pub asking: Asking,
    pub is_paused: bool,
    pub approvals: BTreeMap<Part, Approval>,
}

/// What a person saw in `plan`, and the token that they copied from it.
#[derive(Clone, Debug)]
pub struct Approval {
    pub token: String,
    pub calls: Vec<&'static str>,
    /// The manifests as they were then.
    pub of: Box<Desired>,
}

impl Gates {
    pub fn draw(rng: &mut Rng) -> Self {
        let asking =
            [Asking::Required, Asking::Required, Asking::Always].get(rng.usize(..8)).copied().unwrap_or_default();
        Self { has_window: rng.u8(..4) == 0, asking, ..Self::default() }
    }

    pub fn annotate(&self, part: Part, annotations: &mut Value) {
        let period = |(opens, closes): (i64, i64)| {
            format!("daily {:02}:{:02}-{:02}:{:02} UTC", opens / 60, opens % 60, closes / 60, closes % 60)
        };
        let asking = match self.asking {
            Asking::Never => "automatic",
            Asking::Required => "required",
            Asking::Always => "always",
        };
        let all = [
            ("maintenance-window", self.has_window.then(|| WINDOW.map(period).join("; "))),
            ("approval", Some(asking.to_owned())),
            ("approved-plan", self.approvals.get(&part).map(|approval| approval.token.clone())),
            ("paused", Some(self.is_paused.to_string())),
        ];
        for (name, value) in all.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            annotations[format!("brokerkeeper.dev/{name}")] = value.into();
        }
    }
}

/// How things stood when a request left.
pub struct Departure {
    pub desired: Desired,
    /// `None` just after the clock has jumped, which the controller cannot know yet.
    pub at: Option<Timestamp>,
    pub was_interrupted: bool,
}

/// Told from what the write does in AWS, and not from what the controller says of it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Harm {
    /// A tag, a repair, or a write that cannot be told from one.
    Skipped,
    None,
    CutsOff,
    Restarts,
}

fn harm(call: &LoggedCall, before: &[Item]) -> Harm {
    let ours = |kind: &'static str| {
        before.iter().filter(move |item| item.kind == kind && part_of(item).is_some() && is_alive(item))
    };
    let address = ours("security-group").find_map(|group| group.tags.get(PRIVATE_ADDRESS));
    let has_every_client = |instance: &&Item| {
        let has_all = |kind| ours(kind).all(|held| held.details["instance"] == instance.id);
        let has_address = instance.details["addresses"].as_array().unwrap().contains(&json!(address));
        instance.state == "running" && instance.tags.contains_key(CHECKED) && has_address && has_all("elastic-ip")
    };
    let serving = ours("instance").find(has_every_client);
    match call.action.as_str() {
        "UpdateBrokerType" | "UpdateClusterConfiguration" | "UpdateConnectivity" => Harm::Restarts,
        "UpdateBrokerCount" if call.body["targetNumberOfBrokerNodes"] == 3 => Harm::Restarts,
        "RunInstances" if serving.is_some() => Harm::Restarts,
        "StopInstances" if serving.is_some_and(|serving| call.body["InstanceId.1"] == serving.id) => Harm::Restarts,
        "AssignPrivateIpAddresses" if serving.is_some() && call.body["PrivateIpAddress.1"] == json!(address) => {
            Harm::Restarts
        }
        "BatchDisassociateScramSecret" | "RevokeSecurityGroupIngress" | "DisassociateAddress" => Harm::CutsOff,
        "CreateClusterV2"
        | "DeleteCluster"
        | "UpdateBrokerStorage"
        | "UpdateBrokerCount"
        | "BatchAssociateScramSecret"
        | "CreateConfiguration"
        | "UpdateConfiguration"
        | "DeleteConfiguration"
        | "CreateVpcConnection"
        | "CreateSecurityGroup"
        | "DeleteSecurityGroup"
        | "AuthorizeSecurityGroupIngress"
        | "AllocateAddress"
        | "ModifyVolume"
        | "DeleteVolume" => Harm::None,
        _ => Harm::Skipped,
    }
}

fn is_in_window(at: Timestamp) -> bool {
    let is_open =
        |at: Timestamp| WINDOW.iter().any(|(opens, closes)| (*opens..*closes).contains(&(at.as_second() / 60 % 1440)));
    is_open(at - CLOCK_ERROR) || is_open(at + CLOCK_ERROR)
}

/// Whether the person who approved had this very change before them.
fn is_approved(call: &LoggedCall, now: &Desired, Approval { calls, of: seen, .. }: &Approval) -> bool {
    let was_shown = calls.contains(&call.action.as_str());
    match call.action.as_str() {
        // One approval covers a whole rollout, even a launch that has to be repeated.
        "RunInstances" | "StopInstances" | "AssignPrivateIpAddresses" | "CreateSecurityGroup" => {
            (seen.instance_type, seen.volume.is_some()) == (now.instance_type, now.volume.is_some())
        }
        "UpdateBrokerType" => was_shown && call.body["targetInstanceType"] == seen.kafka_type,
        "UpdateBrokerCount" => was_shown && call.body["targetNumberOfBrokerNodes"] == seen.brokers,
        "UpdateClusterConfiguration" | "UpdateConfiguration" => was_shown && seen.partitions == now.partitions,
        _ => was_shown,
    }
}

/// For a write that changed something of `part`.
pub fn judge(
    call: &LoggedCall,
    part: Part,
    before: &[Item],
    departure: &Departure,
    state: &mut State,
) -> Result<(), Broken> {
    let Departure { desired, at, was_interrupted } = departure;
    require(!was_interrupted, "no write leaves after Ctrl-C", call)?;
    if !desired.has_manifest(part) || part == Part::Anchor {
        return Ok(());
    }
    let (gates, harm) = (&desired.gates, harm(call, before));
    require(!gates.is_paused, "no write leaves during a pause", call)?;
    // Reads that lag a stranger's damage make a broker look down when it is not, and a repair is then right.
    if part == Part::Broker && harm == Harm::Restarts && state.damaged.contains(&part) {
        return Ok(());
    }
    if gates.has_window && harm == Harm::Restarts && desired.wants(part) {
        state.count("disruptive writes under a window");
        require(at.is_none_or(is_in_window), "no restart starts outside the window", (call, at))?;
    }
    let needs_approval = match gates.asking {
        Asking::Never => false,
        Asking::Required => harm >= Harm::CutsOff && desired.wants(part),
        Asking::Always => harm >= Harm::None,
    };
    let Some(approval) = gates.approvals.get(&part).filter(|_| needs_approval) else {
        return require(!needs_approval, "nothing that needs approval goes without", call);
    };
    state.count("approved writes");
    require(is_approved(call, desired, approval), "an approval covers only what was shown", (call, &approval.calls))?;
    let is_operation = part == Part::Cluster && harm == Harm::Restarts && call.action != "UpdateConnectivity";
    let is_first_use = !is_operation || state.spent.insert((approval.token.clone(), call.action.clone()));
    require(is_first_use || state.damaged.contains(&part), "an approval is used once", call)
}
