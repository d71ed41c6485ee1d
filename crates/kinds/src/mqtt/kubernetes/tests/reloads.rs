//! Credentials that reach the running pods, whatever else is held.

use super::*;
use crate::mqtt::tests::report;

const TWO_USERS: Edit = ("{name: app}", "{name: app}, {name: guest}");
const RELOAD: &str = "Reload the credentials";
const SOURCES: Edit = ("version:", "usersFrom: [{secretKeyRef: {name: fleet, key: a}}], version:");

fn stored(seen: &Observation) -> crate::mqtt::credentials::Credentials {
    seen.credentials().remove(seen.revision().unwrap()).unwrap()
}

fn fields(seen: &Observation) -> Vec<String> {
    stored(seen).secrets.into_keys().collect()
}

/// Has the first `count` pods report on the stored update.
fn have_reported(seen: &mut Observation, count: usize, failed: &[&str]) {
    let id = seen.stored_credentials(seen.revision().unwrap()).unwrap().index.id;
    seen.logs = seen.reloading_pods().into_iter().take(count).map(|pod| (pod, Ok(report(&id, failed)))).collect();
}

fn with_logins(mut seen: Observation, text: &str) -> Observation {
    seen.named_secrets.insert("fleet".into(), secret_of("a", text));
    seen
}

#[test]
fn what_takes_access_away_is_a_disconnect_and_nothing_waits_for_the_window() {
    let rules = |acl: &'static str| ("listeners:", acl);
    let wide = rules("acl: [{allow: all, topics: ['a/#']}], listeners:");
    let fleet = || started_from(with_logins(Observation::default(), "a:1\nb:2"), "", &[SOURCES]);
    assert_plans! {
        "a new user" => planned(&serving(), WINDOW, &[TWO_USERS]),
        "a removed user" => planned(&started("", &[TWO_USERS]), WINDOW, &[]),
        "a removed user, under approval" => planned(&started(REQUIRED, &[TWO_USERS]), REQUIRED, &[]),
        "the first rule" => planned(&serving(), WINDOW, &[wide]),
        "no rule left" => planned(&started("", &[wide]), WINDOW, &[]),
        "a wider rule" => planned(&started("", &[wide]), WINDOW, &[rules("acl: [{allow: all, topics: ['#']}], listeners:")]),
        "a narrower rule" => planned(&started("", &[wide]), WINDOW, &[rules("acl: [{allow: all, topics: [a/b]}], listeners:")]),
        "a further login" => planned(&with_logins(fleet(), "b:2\r\n# new\r\nc:3\r\na:1\r\n"), WINDOW, &[SOURCES]),
        "one login fewer" => planned(&with_logins(fleet(), "a:1"), WINDOW, &[SOURCES]),
        "a new user in the second layout" => planned(&in_the_second_layout(), WINDOW, &[TWO_USERS]),
    }
}

#[test]
fn the_broker_is_in_sync_only_once_every_pod_has_reported() {
    let (mut seen, edits) = (serving(), [TWO_USERS]);
    assert!(go_on(&mut seen, "", &edits).busy.unwrap().reason.ends_with("to reload the credentials"));
    assert!(seen.pods.iter().all(|pod| pod.metadata.annotations.is_some()));
    have_reported(&mut seen, 4, &[]);
    assert!(go_on(&mut seen, "", &edits).busy.unwrap().reason.starts_with("edge-4 to"));
    seen.logs.insert("edge-4".into(), Err("no route".into()));
    let overdue = Run::sync().at(400).plan(&manifest("", &edits), |broker, context| plan(broker, &seen, context));
    take_first_step(&overdue, &mut seen);
    let overdue = Run::sync().at(400).plan(&manifest("", &edits), |broker, context| plan(broker, &seen, context));
    assert!(overdue.refusals[0].reason.starts_with("edge-4 (whose log cannot be read: no route) has not reported"));
    have_reported(&mut seen, 5, &["spec.users.guest"]);
    assert_eq!(refusal(&go_on(&mut seen, "", &edits)).1, "spec.users.guest");
    have_reported(&mut seen, 5, &[]);
    assert!(go_on(&mut seen, "", &edits).is_in_sync() && seen.reloading_pods().is_empty());

    // The report on the same content, from before the edit, says nothing of the revert.
    assert!(go_on(&mut seen, "", &[]).busy.is_some());
    assert!(go_on(&mut seen, "", &edits).busy.is_some());
}

#[test]
fn a_user_goes_at_once_beside_a_held_a_failed_or_a_refused_edit_and_comes_back_with_a_new_password() {
    let missing = ("version:", "extraConfigFrom: [{secretKeyRef: {name: none, key: a}}], version:");
    for (annotations, other, has_trial) in [(WINDOW, NEW_PORT, false), ("", NEW_PORT, true), ("", missing, false)] {
        let mut seen = started("", &[TWO_USERS]);
        go_on(&mut seen, annotations, &[TWO_USERS, other]);
        if has_trial {
            run_trial(&mut seen, crashed("no"));
        }
        let revision = seen.revision().unwrap().to_owned();
        assert!(!go_on(&mut seen, annotations, &[other]).is_in_sync());
        assert_eq!((fields(&seen), seen.revision().unwrap()), (vec!["spec.users.app".to_owned()], &*revision));
        assert_eq!(secret_text(&seen.named_secrets["edge-generated"], "guest"), None);
        assert!(seen.pods[0].metadata.annotations.is_some());
    }
}

#[test]
fn a_refused_edit_does_not_take_a_removal_past_the_approval_that_it_removes() {
    let missing = ("version:", "extraConfigFrom: [{secretKeyRef: {name: none, key: a}}], version:");
    let mut seen = started(REQUIRED, &[TWO_USERS]);
    assert_eq!(go_on(&mut seen, "", &[missing]).refusals.len(), 1);
    assert_eq!(fields(&seen).len(), 2);
}

#[test]
fn a_rule_for_the_clients_of_a_held_rollout_gives_nothing_to_those_of_today() {
    let open = ("users: [{name: app}]", "allowAnonymous: true, acl: [{allow: all, topics: [public, old]}]");
    let closed = ("users: [{name: app}]", "users: [{name: app}], acl: [{allow: all, topics: [public, private]}]");
    let mut seen = started("", &[open]);
    go_on(&mut seen, WINDOW, &[closed]);
    assert!(fields(&seen).is_empty());
    assert_eq!(stored(&seen).acl.rules[0].in_words(), r#"allow all for every client on ["public"]"#);
}

#[test]
fn a_new_user_keeps_the_token_of_a_rollout_and_a_rollout_waits_for_a_removal_to_be_approved() {
    let (upgrade, mut seen) = (("5.8.6", "5.8.7"), started(REQUIRED, &[]));
    let token = go_on(&mut seen, REQUIRED, &[upgrade]).steps[0].gating.approval;
    assert_eq!(go_on(&mut seen, REQUIRED, &[upgrade, TWO_USERS]).steps[0].gating.approval, token);
    assert_eq!(fields(&seen).len(), 2);
    let approved = format!("{REQUIRED}, brokerkeeper.dev/approved-plan: plan-{token}");
    assert_eq!(lines(&go_on(&mut seen, &approved, &[upgrade]))[0], format!("{RELOAD} [approval]"));
    assert!(seen.trial.is_none());
}

#[test]
fn a_misspelt_source_removes_no_login_and_a_pod_that_starts_has_what_last_worked() {
    let mut seen = started_from(with_logins(Observation::default(), "a:1"), "", &[SOURCES]);
    let source = "spec.usersFrom[fleet/a]";
    assert_eq!(go_on(&mut seen, "", &[SOURCES, ("fleet", "flete")]).refusals.len(), 1);
    assert!(fields(&seen).contains(&source.to_owned()));

    for (text, failed, earlier) in [("a:2", &[][..], "a:1"), ("bad", &[source], "a:2"), ("worse", &[source], "a:2")] {
        seen = with_logins(seen, text);
        go_on(&mut seen, "", &[SOURCES]);
        assert_eq!(stored(&seen).earlier[source]["value"], earlier);
        have_reported(&mut seen, 5, failed);
    }
}

#[test]
fn credentials_larger_than_a_secret_are_whole_after_every_write() {
    let logins = |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        String::from_iter((0..1_600_000).map(|_| rng.alphanumeric()))
    };
    let mut seen = started_from(with_logins(Observation::default(), &logins(1)), "", &[SOURCES]);
    seen = with_logins(seen, &logins(2));
    loop {
        let plan = planned(&seen, "", &[SOURCES]);
        let value = stored(&seen).secrets.remove("spec.usersFrom[fleet/a]").unwrap();
        assert!([1, 2].iter().any(|seed| value["value"] == logins(*seed)));
        match plan.steps.first() {
            Some(_) => take_first_step(&plan, &mut seen),
            None if plan.busy.is_some() => have_reported(&mut seen, 5, &[]),
            None => break,
        }
    }
    let size = |secret: &Secret| secret.data.iter().flatten().map(|(_, part)| part.0.len()).sum::<usize>();
    assert_eq!(Vec::from_iter(seen.own_secrets.iter().map(|secret| size(secret) / 500_000)), [0, 2, 2, 0]);
}

#[test]
fn lost_credentials_are_stored_again_but_not_past_an_approval() {
    let lose = |seen: &mut Observation| seen.own_secrets.retain(|secret| secret.immutable.is_some());
    assert_eq!(lines(&after(serving(), WINDOW, &[], lose)), ["Store the credentials"]);
    assert_eq!(lines(&after(started(REQUIRED, &[]), REQUIRED, &[], lose)), ["Store the credentials [approval]"]);
}

#[test]
fn a_cluster_that_can_evacuate_loses_no_session_in_a_rollout_and_its_trial_has_no_hook() {
    let licensed = ("version: 5.8.6", "version: 5.9.1, emqx: {licenseKey: a}");
    let rollout = |edits: &[Edit]| {
        let mut seen = started("", edits);
        let impact = go_on(&mut seen, "", &[edits, &[NEW_PORT]].concat()).steps[0].impact;
        assert!(!seen.trial.unwrap().spec.to_string().contains("preStop"));
        (format!("{impact:?}"), seen.stateful_set.unwrap().spec.to_string().contains("evacuate"))
    };
    assert_eq!([rollout(&[]), rollout(&[licensed])], [("DataLoss".into(), false), ("Restart".into(), true)]);
    assert_eq!(rollout(&[licensed, ONE_POD]).0, "DataLoss");
}
