//! For the planners' tests: manifests from text, a context, and a plan as lines to read.

use brokerkeeper_core::admission::admit;
use brokerkeeper_core::manifest::Source;
use brokerkeeper_core::plan::{Context, Hold, Plan, Standings};
use brokerkeeper_core::resource::{Goal, Needs, Peers, Resource};

pub const REQUIRED: &str = "brokerkeeper.dev/approval: required";
/// Closed, since the tests' clock stands on a Thursday.
pub const WINDOW: &str = "brokerkeeper.dev/maintenance-window: Sat 02:00-06:00 UTC";

/// Reads the manifest as a `T`, plans, and admits.
pub fn plan_of<T: Resource>(manifest: &str, planner: impl FnOnce(&T, &Context) -> Plan) -> Plan {
    let manifests =
        crate::load([Source::decode("test", manifest.as_bytes())]).unwrap_or_else(|problems| panic!("{problems}"));
    let (peers, header) = (Peers::new(&manifests.resources), manifests.resources[0].header());
    let context = Context {
        goal: Goal::Present,
        owner: "us",
        adopt: false,
        region: "us-east-1",
        now: jiff::Timestamp::UNIX_EPOCH,
        is_operator: false,
        describes: false,
        peers: &peers,
        needs: &Needs::default(),
        standings: &Standings::default(),
        deferral: None,
        failures: &[],
    };
    admit(planner(peers.get(&header.id).unwrap(), &context), header, &context)
}

/// Each step's title, and its holds in brackets.
pub fn lines(plan: &Plan) -> Vec<String> {
    assert_eq!(plan.refusals, []);
    let holds = |holds: &[Hold]| holds.iter().map(|hold| format!(" [{}]", hold.code())).collect::<String>();
    plan.steps.iter().map(|step| format!("{}{}", step.title, holds(&step.holds))).collect()
}
