//! Rollouts, failures and repairs, from the first plan to the last.

use std::io::Read;

use base64::prelude::*;

use super::*;

const CHECK: &str = "Record that every user can connect";
const FAILS: &str = "failed while starting: no <port>";

fn on_trial(report: &'static str, edits: &[Edit]) -> Account {
    let next = if edits.contains(&VOLUME) { "Stop the old instance" } else { CHECK };
    let account = Account::serving("", edits).reporting("").until(next, "", &[edits, &[UPGRADE]].concat());
    account.with(|seen| _ = seen.consoles.insert("i-2".into(), format!("brokerkeeper-status: {report}")))
}

#[test]
fn a_new_broker_gets_its_addresses_only_after_its_check() {
    assert_plans!(
        &Account::empty().synced(REQUIRED, &[VOLUME, ELASTIC_IP, ("engine", "tags: {team: a}, engine")]).story
    );
}

#[test]
fn a_rollout_hands_over_the_volume_and_the_addresses() {
    let edits = [VOLUME, ELASTIC_IP, UPGRADE, ("1883", "1884"), ("app", "other")];
    assert_plans!(&Account::serving("", &edits[..2]).synced("", &edits).story);
}

#[test]
fn a_revision_that_fails_is_given_up_and_the_last_good_one_replaces_a_lost_instance() {
    let failed = Account::serving("", &[]).reporting(FAILS).synced("", &[UPGRADE]);
    assert_plans!(&failed.reporting("healthy").lost().synced("", &[UPGRADE]).story);
}

#[test]
fn the_last_good_revision_replaces_a_lost_instance_while_an_edit_is_held() {
    let edits = [NAMED_IP, ("t3.small", "t3.large, rootVolumeSize: 20")];
    assert_plans!(&Account::serving(REQUIRED, &edits).lost().synced(REQUIRED, &[NAMED_IP, UPGRADE]).story);
}

#[test]
fn a_failure_lasts_until_an_edit_a_retry_or_an_hour_with_no_instance() {
    let failed = || Account::serving("", &[]).reporting(FAILS).synced("", &[UPGRADE]);
    let both_failed = || failed().lost().synced("", &[UPGRADE]);
    let held_and_failed = || Account::serving(REQUIRED, &[]).reporting(FAILS).lost().synced(REQUIRED, &[UPGRADE]);
    let hour_on = || Run::sync().at(3601);
    assert_plans! {
        "an hour on" => failed().in_run(hour_on()).plan("", &[UPGRADE]),
        "a retry" => failed().plan("brokerkeeper.dev/retry: '1'", &[UPGRADE]),
        "the retry has failed" => failed().synced("brokerkeeper.dev/retry: '1'", &[UPGRADE]).plan("brokerkeeper.dev/retry: '1'", &[UPGRADE]),
        "a revert" => failed().plan("", &[]),
        "a refusal" => failed().plan("", &[UPGRADE, ("subnet-a", "subnet-b")]),
        "both have failed" => both_failed().in_run(Run::sync().at(3600)).plan("", &[UPGRADE]),
        "both have failed, an hour ago" => both_failed().in_run(hour_on()).plan("", &[UPGRADE]),
        "the last good one has failed" => held_and_failed().plan(REQUIRED, &[UPGRADE]),
        "the last good one has failed, an hour ago" => held_and_failed().in_run(hour_on()).plan(REQUIRED, &[UPGRADE]),
    }
}

#[test]
fn a_new_instance_is_judged_by_its_console_its_state_and_the_clock() {
    let first =
        |mut account: Account, edits: &[Edit]| lines(&account.plan("", &[edits, &[UPGRADE]].concat())).remove(0);
    let (booting, failure) = (format!("{CHECK} [pending]"), "Record that the revision failed");
    assert_eq!(first(on_trial("healthy", &[]), &[]), CHECK);
    assert_eq!(first(on_trial("ready", &[]), &[]), booting);
    assert_eq!(first(on_trial("", &[]).in_run(Run::sync().at(900)), &[]), booting);
    assert_eq!(first(on_trial("", &[]).in_run(Run::sync().at(901)), &[]), failure);
    for state in ["stopped", "terminated", "shutting-down"] {
        assert_eq!(first(on_trial("healthy", &[]).in_state(1, state), &[]), failure);
    }
    assert_eq!(first(on_trial("", &[VOLUME]), &[VOLUME]), "Stop the old instance [pending]");
    let attached = |report, state: &str| {
        let account = on_trial("ready", &[VOLUME]).until(CHECK, "", &[VOLUME, UPGRADE]);
        let account = account.with(|seen| seen.holdings.volumes[0].attachment.as_mut().unwrap().state = state.into());
        first(
            account.with(|seen| _ = seen.consoles.insert("i-2".into(), format!("brokerkeeper-status: {report}"))),
            &[VOLUME],
        )
    };
    assert_eq!(
        [attached("ready", "attached"), attached("healthy", "attaching"), attached("healthy", "attached")],
        [&booting, &booting, CHECK]
    );
}

#[test]
fn the_serving_instance_is_repaired_or_replaced() {
    let serving = || Account::serving("", &[VOLUME, ELASTIC_IP]);
    let planned = |mut account: Account| account.plan(WINDOW, &[VOLUME, ELASTIC_IP]);
    let quiet = |account: Account| planned(account.synced(WINDOW, &[VOLUME, ELASTIC_IP]));
    let guarded = || serving().synced(WINDOW, &[VOLUME, ELASTIC_IP]);
    let dead =
        |seen: &mut Observation| _ = seen.consoles.insert("i-1".into(), "brokerkeeper-status: dead: no answer".into());
    let attachment = |state: &'static str| {
        move |seen: &mut Observation| seen.holdings.volumes[0].attachment.as_mut().unwrap().state = state.into()
    };
    let copy_of_the_first = |id: &'static str| {
        move |seen: &mut Observation| {
            let mut copy =
                Instance { id: id.into(), secondary_addresses: Vec::new(), ..seen.holdings.instances[0].clone() };
            copy.tags.retain(|key, _| id == "i-checked" || ![tag::CHECKED, tag::REVISION].contains(&key.as_str()));
            seen.holdings.instances.push(copy);
        }
    };
    assert_plans! {
        "in sync, described" => quiet(serving().in_run(Run { describes: true, ..Run::sync() })),
        "stopping" => planned(guarded().in_state(0, "stopping")),
        "starting" => planned(guarded().in_state(0, "pending")),
        "in an unknown state" => planned(guarded().in_state(0, "dreaming")),
        "half described" => planned(guarded().with(|seen| seen.holdings.instances[0].groups.clear())),
        "its volume is in an unknown state" => planned(guarded().with(|seen| seen.holdings.volumes[0].state = "deleting".into())),
        "its volume is attaching" => planned(guarded().with(attachment("attaching"))),
        "its volume is detached" => planned(guarded().with(|seen| (seen.holdings.volumes[0].state, seen.holdings.volumes[0].attachment) = ("available".into(), None))),
        "its addresses are gone" => planned(guarded().with(|seen| {
            seen.holdings.instances[0].secondary_addresses.clear();
            seen.holdings.addresses[0] = address("eipalloc-1", seen.holdings.addresses[0].tags.clone());
        })),
        "its broker has died" => planned(guarded().with(dead).in_state(0, "stopped")),
        "its type was changed" => planned(guarded().with(|seen| seen.holdings.instances[0].instance_type = "t3.nano".into())),
        "another controller has launched one" => planned(guarded().with(copy_of_the_first("i-other"))),
        "one that served is left" => planned(guarded().with(copy_of_the_first("i-checked"))),
        "a newer AMI and rendering" => planned(guarded().with(|seen| {
            seen.holdings.instances[0].image = "ami-0".into();
            seen.holdings.instances[0].tags.remove(tag::RENDERING);
        })),
    }
}

#[test]
fn a_refusal_waits_for_the_repair() {
    let refused = [("subnet-a", "subnet-b"), UPGRADE];
    assert_plans! {
        "stopped" => Account::serving("", &[]).in_state(0, "stopped").plan("", &refused),
        "stopped, and read-only" => Account::serving("", &[]).in_state(0, "stopped").plan(READ_ONLY, &refused),
        "lost, with a copy" => Account::serving(WINDOW, &[]).lost().plan(WINDOW, &refused),
        "lost, with no copy" => Account::serving("", &[]).lost().plan("", &refused),
    }
}

#[test]
fn a_revert_during_the_rollout_ends_the_new_instance_and_gives_the_volume_back() {
    let handed_over = on_trial("ready", &[VOLUME]).until(CHECK, "", &[VOLUME, UPGRADE]);
    let reverted = Account { story: Vec::new(), ..handed_over }.synced("", &[VOLUME]);
    assert_eq!(
        reverted.titles(),
        [
            "Record the launch",
            "Terminate an instance that is not wanted",
            "Attach the data volume",
            "Start the instance",
            "Delete a secret, in seven days"
        ]
    );
}

#[test]
fn a_copy_is_kept_while_any_guard_could_hold_an_edit() {
    let copies = |account: &Account| {
        account.seen.own_secrets.iter().filter(|(name, one)| name.contains("last-good") && !one.is_deleted).count()
    };
    let kept = ["", REQUIRED, WINDOW, "brokerkeeper.dev/wave: '1'"].map(|guard| copies(&Account::serving(guard, &[])));
    assert_eq!(kept, [0, 1, 1, 1]);
    let unguarded = Account::serving(WINDOW, &[]).synced("", &[]);
    assert_eq!(copies(&unguarded), 0);
    assert_eq!(calls(&Account { story: Vec::new(), ..unguarded }.plan(WINDOW, &[])), ["RestoreSecret"]);
    let wave = "brokerkeeper.dev/wave: '1'";
    assert_eq!(copies(&Account::serving(wave, &[]).synced(wave, &[UPGRADE])), 1);
}

#[test]
fn only_a_volume_that_never_served_may_be_formatted() {
    let launch_values = |account: Account, edits: &[Edit]| {
        let plan = account.until("Launch an instance", "", edits).story.pop().unwrap().1;
        let Some(Call::Launch(new)) = (plan.steps[0].delivery.action.as_deref().unwrap() as &dyn Any).downcast_ref()
        else {
            panic!()
        };
        let mut script = String::new();
        flate2::read::GzDecoder::new(&BASE64_STANDARD.decode(&new.user_data).unwrap()[..])
            .read_to_string(&mut script)
            .unwrap();
        assert!(script.starts_with("#!/bin/bash\n") && script.contains(&*user_data::AGENT_SHA256));
        [r#""mayFormat":true"#, r#""isRepair":true"#].map(|value| script.contains(value))
    };
    assert_eq!(launch_values(Account::empty(), &[VOLUME]), [true, false]);
    assert_eq!(launch_values(Account::serving("", &[VOLUME]), &[VOLUME, UPGRADE]), [false, false]);
    assert_eq!(launch_values(Account::serving("", &[VOLUME]).lost(), &[VOLUME]), [false, true]);
}

#[test]
fn a_bundle_that_is_too_large_for_user_data_goes_into_a_secret() {
    let mut rng = fastrand::Rng::with_seed(1);
    let file =
        format!("files: [{{name: a, content: {}}}], engine", String::from_iter((0..20_000).map(|_| rng.alphabetic())));
    let large = [("engine", file.as_str())];
    let stored = Account::serving("", &[]).synced("", &large);
    assert_eq!(stored.titles()[0], "Store the bundle, which is too large for user data");
    let name = Run::sync()
        .with(&edge("", &large), |broker, context| secrets_of_launch(broker, &stored.seen, context))
        .remove(0);
    assert!(!stored.seen.own_secrets[&name].is_deleted);
    assert_eq!(stored.synced("", &[]).plan("", &large).steps[0].title, "Restore the bundle");
}
