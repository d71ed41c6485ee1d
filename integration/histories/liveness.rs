//! What must be true once the faults have stopped and the controller has come to rest.

use std::collections::BTreeMap;

use brokerkeeper_core::plan::{Cause, FailureCause, Hold, State};
use brokerkeeper_engine::report::Report;
use brokerkeeper_sim::Item;
use serde_json::{Value, json};

use super::desired::{Desired, Fate, Part, scram_secret};
use super::external_changes;
use super::gates::Asking;
use super::stage::{Broken, CHECKED, PRIVATE_ADDRESS, Stage, is_alive, part_of, require};

const AS_DECLARED: &str = "in sync means that AWS has what is declared";
const NOTHING_LEFT: &str = "nothing is left behind";

pub fn judge(stage: &Stage, reports: &BTreeMap<Part, Report>) -> Result<(), Broken> {
    let (all, desired) = (stage.simulator.inventory(), stage.state().desired.clone());
    let is_stuck = reports.values().any(|report| report.state.is_error());
    stage.state().count(if is_stuck { "ended refused" } else { "ended converged" });
    for (&part, &fate) in &desired.parts {
        let items: Vec<&Item> = all.iter().filter(|item| part_of(item) == Some(part) && is_alive(item)).collect();
        match (fate, reports.get(&part)) {
            (_, Some(report)) if report.state.is_error() => refusal(stage, part, report, &items)?,
            (_, Some(report)) if is_held_up(report, reports) => {}
            (Fate::Present, report) => {
                require(report.is_some_and(|report| report.state == State::InSync), "it converges", report)?;
                as_declared(stage, &desired, part, &items, &all)?;
            }
            // Nothing is pruned while another manifest is stuck, and a configuration never is.
            (Fate::Dropped, _) if is_stuck || part == Part::Configuration => {}
            _ => {
                let is_retained = fate == Fate::Dropped || desired.retains_volume || desired.volume.is_none();
                let keeps_data = is_retained && items.iter().any(|item| item.kind == "volume");
                let is_data =
                    |item: &Item| item.kind == "volume" || (item.kind == "secret" && item.id.contains("/users/"));
                let left = items.iter().find(|item| !keeps_data || !is_data(item));
                require(left.is_none(), NOTHING_LEFT, left)?;
            }
        }
    }
    Ok(())
}

fn first_holds(report: &Report) -> &[Hold] {
    report
        .plan
        .steps
        .first()
        .filter(|_| report.plan.busy.is_none() && report.running.is_none())
        .map_or(&[], |step| &step.holds)
}

/// Whether a manifest that it waits for, or one that that waits for, passes the test.
fn waits_for(report: &Report, reports: &BTreeMap<Part, Report>, test: &dyn Fn(&Report) -> bool) -> bool {
    let (mut seen, mut open) = (vec![&report.id], vec![report]);
    while let Some(waiting) = open.pop() {
        let peers = first_holds(waiting).iter().filter_map(|hold| reports.get(&Part::named(&hold.wait().on?.name)?));
        for peer in peers {
            if test(peer) {
                return true;
            } else if !seen.contains(&&peer.id) {
                seen.push(&peer.id);
                open.push(peer);
            }
        }
    }
    false
}

/// Whether it waits for a manifest that is refused or has failed.
pub fn is_held_up(report: &Report, reports: &BTreeMap<Part, Report>) -> bool {
    report.state == State::Waiting && waits_for(report, reports, &|peer| peer.state.is_error())
}

/// Whether it waits for a person or a window, or for a manifest that does.
pub fn is_behind_a_gate(report: &Report, reports: &BTreeMap<Part, Report>) -> bool {
    let is_gated = |report: &Report| {
        let is_gate = |hold: &Hold| matches!(hold, Hold::Paused | Hold::Approval { .. } | Hold::Window { .. });
        report.state == State::Waiting && report.error.is_none() && first_holds(report).iter().any(is_gate)
    };
    is_gated(report) || (report.state == State::Waiting && waits_for(report, reports, &is_gated))
}

/// While restarts wait for permission, repairs, added capacity and tags must not.
pub fn judge_behind_gates(stage: &Stage, reports: &BTreeMap<Part, Report>) -> Result<(), Broken> {
    const RULE: &str = "no repair, added capacity or tag waits for permission";
    let (all, desired) = (stage.simulator.inventory(), stage.state().desired.clone());
    let gated = reports.iter().filter(|(part, report)| desired.wants(**part) && is_behind_a_gate(report, reports));
    for (&part, report) in gated.filter(|_| !desired.gates.is_paused) {
        stage.state().count("checks behind closed gates");
        let ours = |kind: &'static str| {
            all.iter().filter(move |item| item.kind == kind && part_of(item) == Some(part) && is_alive(item))
        };
        for lasting in ours("cluster").chain(ours("security-group")).filter(|item| item.state != "FAILED") {
            require(lasting.tags.get("team").map(String::as_str) == desired.team, RULE, (lasting, &report.waiting))?;
        }
        for Item { details, .. } in
            ours("cluster").filter(|_| part == Part::Cluster && desired.gates.asking != Asking::Always)
        {
            let has_room = details["brokerNodeGroupInfo"]["storageInfo"]["ebsStorageInfo"]["volumeSize"].as_u64()
                >= Some(desired.storage.into());
            let is_cooling =
                report.plan.steps.iter().flat_map(|step| &step.holds).any(|hold| matches!(hold, Hold::Cooldown { .. }));
            let has_secrets = desired
                .scram_users
                .iter()
                .all(|user| details["secrets"].as_array().unwrap().contains(&json!(scram_secret(user))));
            let has_brokers = details["numberOfBrokerNodes"].as_u64() >= Some(desired.brokers.into());
            require((has_room || is_cooling) && has_secrets && has_brokers, RULE, (details, &report.waiting))?;
        }
        // With no copy of what served, or one that has failed, a launch would take an edit past its approval.
        let has_copy = ours("secret").any(|secret| secret.id.contains("/last-good-"))
            && ours("security-group").all(|group| !group.tags.contains_key("brokerkeeper.dev/failure"));
        let must_serve = has_copy || !report.plan.steps.iter().any(|step| step.gating.carries_edit);
        for address in ours("security-group").filter_map(|group| group.tags.get(PRIVATE_ADDRESS)).filter(|_| must_serve)
        {
            let serves = |instance: &Item| {
                let has_address = instance.details["addresses"].as_array().unwrap().contains(&json!(address));
                let has_elastic_ip =
                    ours("elastic-ip").all(|ip| !desired.elastic_ip || ip.details["instance"] == instance.id);
                instance.state == "running" && instance.tags.contains_key(CHECKED) && has_address && has_elastic_ip
            };
            require(ours("instance").any(serves), RULE, (&report.waiting, ours("instance").collect::<Vec<_>>()))?;
        }
    }
    Ok(())
}

/// A refusal or a failure needs a cause in this history.
fn refusal(stage: &Stage, part: Part, report: &Report, items: &[&Item]) -> Result<(), Broken> {
    let state = stage.state();
    let was_guarded = state.ever_desired(|desired| desired.protected || desired.gates.asking == Asking::Always);
    let (is_damaged, cluster_is_damaged) = (state.damaged.contains(&part), state.damaged.contains(&Part::Cluster));
    let is_founded = |cause: Cause| match cause {
        Cause::Guarded => was_guarded && !state.desired.wants(part),
        Cause::InUse => part == Part::Configuration && (was_guarded || cluster_is_damaged),
        // A connection outlives its cluster, and cannot be pointed at the next one.
        Cause::Immutable => {
            part == Part::Connection
                && (cluster_is_damaged || state.ever_desired(|desired| !desired.wants(Part::Cluster)))
        }
        Cause::NotOurs | Cause::Broken | Cause::RevisionFailed => is_damaged,
        Cause::Invalid | Cause::ReadOnly | Cause::Elsewhere | Cause::Unreviewed | Cause::OutsideTeam => false,
    };
    let has_cause = match report.cause {
        None => report.plan.refusals.iter().all(|refusal| is_founded(refusal.cause)),
        Some(FailureCause::Operation) => is_damaged,
        // That peer is judged in its turn.
        Some(FailureCause::Peer) => true,
        Some(_) => false,
    };
    require(has_cause, "it refuses or fails only with a reason", (&report.error, &report.plan.refusals))?;
    let unchecked = items.iter().find(|item| item.kind == "instance" && !item.details["failure"].is_null());
    require(unchecked.is_none(), NOTHING_LEFT, unchecked)
}

fn as_declared(stage: &Stage, desired: &Desired, part: Part, items: &[&Item], all: &[Item]) -> Result<(), Broken> {
    let expect = |found: Value, wanted: Value| require(found == wanted, AS_DECLARED, format!("{found} for {wanted}"));
    if !matches!(part, Part::Anchor | Part::Configuration) {
        for item in items.iter().filter(|item| item.kind != "secret") {
            expect(json!([item.id, item.tags.get("team")]), json!([item.id, desired.team]))?;
        }
    }
    if part == Part::Broker {
        return expect_broker(stage, desired, items, expect);
    }
    let [Item { details, state, .. }] = items else { return require(false, NOTHING_LEFT, (part, items)) };
    // The lines before it are comments.
    let last_line = |text: &Value| json!(text.as_str().unwrap().lines().last());
    let properties = json!(format!("num.partitions={}", desired.partitions));
    match part {
        Part::Configuration => expect(last_line(details["revisions"].as_array().unwrap().last().unwrap()), properties),
        Part::Connection => expect(json!(state), json!("AVAILABLE")),
        Part::Cluster => {
            let (brokers, software) = (&details["brokerNodeGroupInfo"], &details["currentBrokerSoftwareInfo"]);
            if let Some(configuration) = all.iter().find(|item| part_of(item) == Some(Part::Configuration)) {
                let revision = software["configurationRevision"].as_u64().unwrap_or(1) as usize;
                let running =
                    json!([software["configurationArn"], last_line(&configuration.details["revisions"][revision - 1])]);
                expect(running, json!([configuration.id, properties]))?;
            }
            let has_room =
                brokers["storageInfo"]["ebsStorageInfo"]["volumeSize"].as_u64() >= Some(desired.storage.into());
            let secrets: Vec<String> = desired.scram_users.iter().map(|user| scram_secret(user)).collect();
            expect(
                json!([state, brokers["instanceType"], details["numberOfBrokerNodes"], has_room, details["secrets"]]),
                json!(["ACTIVE", desired.kafka_type, desired.brokers, true, secrets]),
            )
        }
        _ => expect(json!(state), json!("ACTIVE")),
    }
}

fn expect_broker(
    stage: &Stage,
    desired: &Desired,
    items: &[&Item],
    expect: impl Fn(Value, Value) -> Result<(), Broken>,
) -> Result<(), Broken> {
    let all = |kind: &'static str| items.iter().copied().filter(move |item| item.kind == kind);
    let each = |kind: &'static str, field: &str| all(kind).map(|item| item.details[field].clone()).collect::<Value>();
    let [instance] = all("instance").collect::<Vec<_>>()[..] else {
        return require(false, NOTHING_LEFT, all("instance").collect::<Vec<_>>());
    };
    let holder_if = |is_wanted: bool| is_wanted.then_some(instance.id.as_str()).into_iter().collect::<Value>();
    let Item { state, details, .. } = instance;
    expect(json!([state, details["type"], details["failure"]]), json!(["running", desired.instance_type, null]))?;
    expect(each("security-group", "rules"), json!([[[desired.cidr, 1883]]]))?;
    expect(each("elastic-ip", "instance"), holder_if(desired.elastic_ip))?;
    expect(each("volume", "instance"), holder_if(desired.volume.is_some()))?;
    expect(each("volume", "size"), desired.volume.into_iter().collect())?;
    let address = all("security-group").find_map(|group| group.tags.get(PRIVATE_ADDRESS));
    require(details["addresses"].as_array().unwrap().contains(&json!(address)), AS_DECLARED, (address, details))?;

    let of = |part: &'static str| all("secret").filter(move |secret| secret.id.contains(part));
    let is_of_the_instance = |secret: &Item| secret.id.contains(&instance.tags["brokerkeeper.dev/revision"]);
    require(
        of("/last-good-").chain(of("/credentials-")).all(is_of_the_instance),
        NOTHING_LEFT,
        Vec::from_iter(all("secret")),
    )?;
    let Some(stored) = of("/credentials-").next() else { return require(false, AS_DECLARED, "no credentials") };
    let enforced = format!("true enforces:{}", stored.details["version"].as_str().unwrap());
    expect(json!(instance.tags["brokerkeeper.dev/checked"]), json!(enforced))?;
    let pins = credentials_in(stage, &stored.id)["secrets"].as_object().unwrap().clone();
    expect(pins.keys().map(|field| field.trim_start_matches("spec.users.")).collect(), json!(desired.users))?;
    let pinned = pins.values().map(|pin| pin["version"].clone());
    expect(pinned.collect(), of("/users/").map(|secret| secret.details["version"].clone()).collect())
}

fn credentials_in(stage: &Stage, secret: &str) -> Value {
    let stored: Value = serde_json::from_str(&external_changes::secret_value(stage, secret)).unwrap();
    serde_json::from_str(&crate::harness::unzipped(stored["SecretString"].as_str().unwrap())).unwrap()
}
