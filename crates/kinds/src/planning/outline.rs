//! Plans as text for snapshots: their calls, codes, keys and state. A sentence is cut to the words that identify it.
//!
//! Users store keys in approvals and saved plans, so a snapshot in which a key changes needs a line in CHANGELOG.md.

use std::any::Any;

use brokerkeeper_core::manifest::Source;
use brokerkeeper_core::plan::{Action, Change, Cost, Estimate, Facts, Grouping, Hold, Plan, Repeat, Step, StepKind};
use brokerkeeper_core::resource::Approval;
use brokerkeeper_core::text::{joined, time};
use serde_json::json;

use crate::mqtt::kubernetes::Call;

/// Compares named plans with the snapshot of the test's name. `INSTA_UPDATE=always` writes it.
macro_rules! assert_plans {
    ($($name:literal => $plan:expr),* $(,)?) => {
        crate::planning::assert_plans!(&[$(($name, $plan)),*])
    };
    ($plans:expr) => {
        crate::planning::assert_text!(crate::planning::outlines($plans))
    };
}
pub(crate) use assert_plans;

macro_rules! assert_text {
    ($text:expr) => {{
        let text = $text;
        insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, { insta::assert_snapshot!(text) });
    }};
}
pub(crate) use assert_text;

/// Gives a line for each problem of a manifest, or else for each notice: its field, and the start of its sentence.
pub fn findings(manifest: &str) -> String {
    let found: Vec<String> = match crate::load([Source::decode("test", manifest.as_bytes())]) {
        Ok(loaded) => {
            let contradictions = loaded.contradictions.iter().map(|problem| format!("invalid: {}", problem.message));
            let notices = loaded.resources[0].header().notices.iter().map(|notice| format!("notice: {notice}"));
            contradictions.chain(notices).collect()
        }
        Err(problems) => {
            let from_its_field = |line: &str| Some(line[line.find("metadata.").or(line.find("spec."))?..].to_owned());
            problems.to_string().lines().filter(|line| line.starts_with("test")).filter_map(from_its_field).collect()
        }
    };
    found.iter().map(|line| format!("\n   {}", start_of(line))).collect()
}

/// The facts are shown only where they differ from those of the plan before.
pub fn outlines(plans: &[(impl AsRef<str>, Plan)]) -> String {
    let (mut lines, mut earlier) = (Vec::new(), String::new());
    for (name, plan) in plans {
        lines.push(format!("\n# {}", name.as_ref()));
        let facts = facts(&plan.facts);
        lines.extend((std::mem::replace(&mut earlier, facts.clone()) != facts).then(|| format!("facts: {facts}")));
        lines.extend(plan.busy.iter().map(|wait| format!("busy: {}", start_of(&wait.reason))));
        lines.extend(plan.steps.iter().zip(1..).flat_map(|(step, number)| step_lines(step, number, &plan.steps)));
        for refusal in &plan.refusals {
            lines.push(format!("refused, {:?}: {}: {}", refusal.cause, refusal.field, start_of(&refusal.reason)));
        }
        lines.extend(plan.notices.iter().map(|notice| format!("notice: {}", start_of(notice))));
        let flags = [
            (plan.is_unread, "is unread"),
            (plan.is_handed_over, "is handed over"),
            (plan.goes_with_cluster, "goes with its cluster"),
            (plan.has_refusal_to_come, "has a refusal to come"),
        ];
        lines.extend(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_owned()));
    }
    let text = lines.join("\n").replace(":us-east-1:123456789012:", ":").replace("brokerkeeper.dev/", "");
    // These hashes change with each edit of the agent.
    let without_hash = |text: String, (before, shown): (&str, &str)| {
        let parts = text.split(before).zip(0..).map(|(part, at)| if at == 0 { part } else { &part[16..] });
        parts.collect::<Vec<_>>().join(shown)
    };
    let text = [("rendering: ", "rendering"), ("bundles/agent-", "bundles/agent")].into_iter().fold(text, without_hash);
    text.replace("arn:aws:", "").replace("1970-01-01T", "")
}

fn start_of(sentence: &str) -> String {
    sentence.split(' ').take(12).collect::<Vec<_>>().join(" ")
}

/// Names the fields that do not have their default value.
fn facts(facts: &Facts) -> String {
    let [shown, blank] = [facts, &Facts::default()].map(|facts| format!("{facts:#?}").replace("\n        ", " "));
    let [shown, blank] = [&shown, &blank].map(|text| text.split(",\n    ").map(tidy).collect::<Vec<_>>());
    shown.into_iter().filter(|field| !blank.contains(field)).collect::<Vec<_>>().join(" ").replace("Facts { ", "")
}

/// Shortens `Debug` output, and leaves out texts as long as a script.
fn tidy(debug: &str) -> String {
    let parts = debug
        .split('"')
        .zip(0..)
        .map(|(part, at)| if at % 2 == 1 && (part.len() > 400 || part.starts_with("H4sI")) { "…" } else { part });
    let text = parts.collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ");
    text.replace("Some(", "(").replace("( ", "(").replace(", )", ")").replace(", }", " }").replace("String(", "(")
}

fn step_lines(step: &Step, number: usize, all: &[Step]) -> Vec<String> {
    let Step { title, call, impact, key, gating, delivery, .. } = step;
    let place = |key| all.iter().position(|other| other.key == key).map_or("?".to_owned(), |at| (at + 1).to_string());
    let when = |is_set: bool, text: &str| is_set.then(|| text.to_owned());
    let marks = [
        (step.kind != StepKind::Change).then(|| format!("{:?}", step.kind)),
        (gating.approval != *key).then(|| format!("approved as {}", gating.approval)),
        match &gating.needs {
            Some(needs) => (!needs.is_empty()).then(|| format!("after {}", joined(needs.iter().copied().map(place)))),
            None => when(number > 1, "after all"),
        },
        when(gating.needs_consent, "needs consent"),
        when(gating.is_urgent, "urgent"),
        when(gating.revokes, "revokes"),
        when(gating.carries_edit, "carries the edit"),
        gating.removed_approval.map(|approval| format!("removes {approval:?}")),
        (gating.outgoing != Approval::Automatic).then(|| format!("under {:?}", gating.outgoing)),
        gating.outer.as_ref().map(|outer| format!("cluster's guards {:?}", outer.approval)),
        (delivery.repeat != Repeat::Idempotent).then(|| format!("{:?}", delivery.repeat)),
        (![Grouping::Whole, Grouping::Parts(Vec::new())].contains(&delivery.grouping))
            .then(|| format!("{:?}", delivery.grouping)),
        when(delivery.is_instant, "instant"),
        when(delivery.may_be_deferred, "deferrable"),
        when(delivery.confirm_after_lag, "second look"),
        when(delivery.aim.is_some(), "own aim"),
        (step.estimate != Estimate::ONE_CALL).then(|| format!("{} s {:?}", step.estimate.seconds, step.estimate.basis)),
        (step.cost != Cost::NONE).then(|| tidy(&format!("{:?}", step.cost))),
        step.spread.revision.map(|revision| format!("revision {revision}")),
        (!step.spread.values.is_empty()).then(|| format!("sets {:?}", step.spread.values)),
        step.earlier_failure.as_ref().map(|failure| format!("has failed, retry {}", failure.is_retry_requested)),
    ];
    let marks: String = marks.into_iter().flatten().map(|mark| format!("; {mark}")).collect();
    let change = |change: &Change| format!("{:.200}{}", change.in_short(), change.lines.concat().replace("  ", ""));
    let details = [
        ("changes", Vec::from_iter(step.changes.iter().map(change))),
        (
            "effects",
            step.effects.iter().map(|effect| [&[effect.code.to_owned()], &effect.of[..]].concat().join(" ")).collect(),
        ),
        ("because", step.because.iter().map(|reason| start_of(reason)).collect()),
        ("held", step.holds.iter().map(hold).collect()),
        ("sends", Vec::from_iter(delivery.action.as_deref().map(action))),
    ];
    let details = details.into_iter().filter(|(_, items)| !items.is_empty());
    let heading = format!("{number}. {title}: {call}, {impact:?}, {key}{marks}");
    [heading].into_iter().chain(details.map(|(name, items)| format!("   {name}: {}", items.join("; ")))).collect()
}

fn hold(hold: &Hold) -> String {
    let until = hold.wait().until.map(|at| format!(" until {}", time(at))).unwrap_or_default();
    let manner = match hold {
        Hold::Approval { .. } | Hold::Window { .. } | Hold::Paused => return hold.code().to_owned(),
        Hold::Health { needs_a_person: true, .. } => ", for a person".to_owned(),
        Hold::Peer { is_stalled: true, .. } => ", stalled".to_owned(),
        Hold::Unread { retry, .. } => format!(", retry {retry:?}"),
        _ => until,
    };
    format!("{}{manner} ({})", hold.code(), start_of(&hold.wait().reason))
}

fn action(action: &dyn Action) -> String {
    let owners = |metadata: &k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta| {
        metadata.owner_references.as_ref().map_or(0, Vec::len)
    };
    let call = match (action as &dyn Any).downcast_ref() {
        None => format!("{action:?}"),
        Some(Call::Generate { keys, restored, version, .. }) => {
            format!("{keys:?}, of which {restored:?}, to {version:?}")
        }
        Some(Call::Create(secret)) => {
            let keys = secret
                .data
                .iter()
                .flatten()
                .map(|(key, _)| key)
                .filter(|key| key.ends_with(".json") || !key.contains(['.', '-']));
            format!("{} with {} owners: {}", json!(secret.metadata.name), owners(&secret.metadata), joined(keys))
        }
        Some(Call::Apply(applied)) => {
            let summary = ["replicas", "type", "ports"]
                .map(|field| &applied.spec[field])
                .into_iter()
                .filter(|value| !value.is_null());
            format!(
                "{} with {} owners, {:?} {}",
                applied.name(),
                owners(&applied.metadata),
                applied.metadata.annotations,
                joined(summary)
            )
        }
        Some(Call::Patch { name, .. }) if name.ends_with("-credentials") => name.clone(),
        Some(Call::Patch { name, patch, .. }) => format!("{name} {patch}"),
        Some(Call::Delete { name, uid, .. }) => format!("{name} {uid:?}"),
    };
    // The changes show a cluster's settings already.
    let call = tidy(call.split("Settings { kafka_version").next().unwrap());
    let deletes =
        action.deletes().map(|target| format!("; deletes {:?}, as a part: {}", target.names, target.can_stay_behind));
    format!("{call}{}{}", tidy(&deletes.unwrap_or_default()), if action.is_batched() { "; batched" } else { "" })
}
