//! The order of a rollout, and what holds its steps.

use super::*;

fn outside_the_window(edits: &[(&str, &str)]) -> Vec<String> {
    lines(&planned(&serving(), WINDOW, edits))
}

const TRY: &str = "Try the revision in a pod of its own [window]";
const REPLACE: &str = "Apply the StatefulSet edge [window] [pending]";

#[test]
fn a_new_port_a_new_type_and_fewer_pods_all_wait() {
    assert_eq!(outside_the_window(&[("ClusterIP", "NodePort")]), ["Apply the Service edge [window]"]);
    assert_eq!(outside_the_window(&[("replicas: 5", "replicas: 1")]), ["Apply the StatefulSet edge [window]"]);
    assert_eq!(outside_the_window(&[("replicas: 5,", "")]), ["Apply the StatefulSet edge [window]"]);
    assert_eq!(outside_the_window(&[NEW_PORT]), ["Store the revision", "Store the credentials", TRY, REPLACE]);
}

#[test]
fn more_pods_do_not_wait_and_take_no_new_template_along() {
    let more = ("replicas: 5", "replicas: 7");
    assert_eq!(outside_the_window(&[more]), ["Apply the StatefulSet edge"]);
    assert_eq!(
        outside_the_window(&[more, (", nodeSelector: {pool: a}", "")]),
        ["Store the revision", "Store the credentials", "Add pods", TRY, REPLACE]
    );
}

#[test]
fn the_service_has_both_ports_during_the_rollout_even_after_the_window_and_with_its_type_held() {
    let (mut seen, edits) = (serving(), [NEW_PORT, ("ClusterIP", "NodePort")]);
    go_on(&mut seen, "", &[NEW_PORT]);
    run_trial(&mut seen, ready());
    take_first_step(&planned(&seen, "", &[NEW_PORT]), &mut seen);
    let approval = go_on(&mut seen, WINDOW, &edits).steps[0].gating.approval;
    assert_eq!(ports(&seen), json!([1883, 1884]));

    settle(&mut seen);
    assert_eq!(go_on(&mut seen, WINDOW, &edits).steps[0].gating.approval, approval);
    assert_eq!((ports(&seen), &seen.service.unwrap().spec["type"]), (json!([1884]), &json!("ClusterIP")));
}

#[test]
fn a_service_that_is_gone_comes_back_with_the_port_that_the_pods_serve_though_a_trial_has_failed() {
    let mut seen = serving();
    go_on(&mut seen, "", &[NEW_PORT]);
    run_trial(&mut seen, crashed("no"));
    seen.service = None;
    assert_eq!(go_on(&mut seen, "", &[NEW_PORT]).refusals.len(), 1);
    assert_eq!(ports(&seen), json!([1883]));
}

#[test]
fn a_failed_revision_is_not_applied_when_the_pods_are_down_for_a_moment() {
    let mut seen = serving();
    let revision = seen.revision().unwrap().to_owned();
    go_on(&mut seen, "", &[NEW_PORT]);
    run_trial(&mut seen, crashed("no"));
    seen.pods.clear();
    assert!(go_on(&mut seen, "", &[NEW_PORT]).refusals[0].reason.ends_with("No pod is ready."));
    assert_eq!(seen.revision().unwrap(), revision);
}

#[test]
fn the_brokers_words_hold_no_secret() {
    let (mut seen, edit) =
        (serving(), [("version:", "extraConfigFrom: [{secretKeyRef: {name: more, key: text}}], version:")]);
    let text = ByteString(r#"connectors.mqtt.up {password = "hunter2"}"#.into());
    seen.named_secrets
        .insert("more".into(), Secret { data: Some([("text".into(), text)].into()), ..Secret::default() });
    go_on(&mut seen, "", &edit);
    run_trial(&mut seen, crashed("bad value: hunter2\ncookie: _cookie"));
    let reason = planned(&seen, "", &edit).refusals.remove(0).reason;
    assert!(reason.contains("exited with 1: bad value: (hidden) cookie: (hidden)."), "{reason}");
}

#[test]
fn the_trial_pod_has_no_client_no_data_and_no_peer() {
    let volumes = "storage: 1Gi, affinity: {podAntiAffinity: {}}, volumes: [{name: logs, persistentVolumeClaim: {claimName: logs}}],
        volumeMounts: [{name: logs, mountPath: /logs}], replicas";
    let mut seen = Observation::default();
    go_on(&mut seen, "", &[("replicas", volumes)]);
    go_on(&mut seen, "", &[("replicas", volumes), NEW_PORT]);
    let (trial, set) = (seen.trial.unwrap().spec.to_string(), seen.stateful_set.unwrap().spec.to_string());
    for word in ["brokerkeeper.dev/broker", "volumeClaimTemplates", "claimName", "EMQX_CLUSTER", "podAntiAffinity"] {
        assert!(set.contains(word) && !trial.contains(word), "{word}");
    }
}

#[test]
fn pods_go_one_at_a_time_after_the_rollout_and_under_one_approval() {
    let (mut seen, edits) = (serving(), [NEW_PORT, ("replicas: 5", "replicas: 2")]);
    let token = go_on(&mut seen, REQUIRED, &edits).steps[0].gating.approval;
    let approved = format!("{REQUIRED}, brokerkeeper.dev/approved-plan: plan-{token}");
    go_on(&mut seen, &approved, &edits);
    run_trial(&mut seen, ready());
    take_first_step(&planned(&seen, &approved, &edits), &mut seen);
    seen.pods[3].status = None;
    for count in [5, 4, 3, 2] {
        assert!(go_on(&mut seen, &approved, &edits).busy.is_some());
        assert_eq!(seen.replicas(), Some(count));
        settle(&mut seen);
    }
    assert!(go_on(&mut seen, &approved, &edits).is_in_sync());
    let members = secret_text(&seen.named_secrets["edge-generated"], "_members").unwrap();
    assert_eq!(members, r#"{"count":2,"removed":{"2":0,"3":0,"4":0}}"#);
}

#[test]
fn the_approval_of_a_new_user_does_not_move_when_the_password_is_generated() {
    let (mut seen, edit) = (serving(), [("{name: app}", "{name: app}, {name: other}")]);
    let before = planned(&seen, "", &edit);
    take_first_step(&before, &mut seen);
    let approvals = |steps: &[brokerkeeper_core::plan::Step]| {
        steps.iter().map(|step| (step.key, step.gating.approval)).collect::<Vec<_>>()
    };
    assert_eq!(approvals(&planned(&seen, "", &edit).steps), approvals(&before.steps[1..]));
}

#[test]
fn a_drain_ships_no_edit_and_pods_that_crash_pass_the_window_but_not_the_approval() {
    let (mut seen, guards) = (serving(), format!("{WINDOW}, {REQUIRED}"));
    go_on(&mut seen, &guards, &[NEW_PORT]);
    let unplaced = json!({"conditions": [{"type": "PodScheduled", "status": "False", "lastTransitionTime": "1960-01-01T00:00:00Z"}]});
    let mut looping = crashed("no");
    looping["containerStatuses"][0]["restartCount"] = 5.into();
    let mut first_step = |status: Option<&Value>| {
        let revision = seen.revision().unwrap().to_owned();
        seen.pods = Vec::from_iter(status.map(|status| pod("edge-0", "edge", &revision, status.clone())));
        lines(&planned(&seen, &guards, &[NEW_PORT])).remove(0)
    };
    assert!(first_step(None).ends_with("own [approval] [window]"));
    assert!(first_step(Some(&unplaced)).ends_with("own [approval] [window]"));
    assert!(first_step(Some(&looping)).ends_with("own [approval]"));

    seen.stateful_set = None;
    assert_eq!(lines(&planned(&seen, &guards, &[NEW_PORT])).pop().unwrap(), "Apply the StatefulSet edge [approval]");
}

#[test]
fn an_approval_that_goes_with_an_edit_holds_for_it_and_the_approver_reads_words() {
    let (mut seen, edit) = (in_the_second_layout(), [("{name: app}", "{name: app}, {name: new}"), ("5.8.6", "5.8.7")]);
    go_on(&mut seen, REQUIRED, &[]);
    let plan = go_on(&mut seen, "", &edit);
    assert_eq!(lines(&plan)[..2], ["Take its guard off [approval]", "Try the revision in a pod of its own [approval]"]);
    let words = plan.steps[2].in_words();
    assert!(words.contains("(image emqx/emqx:5.8.6 -> emqx/emqx:5.8.7, users.new added, "), "{words}");
}

#[test]
fn where_nothing_is_reloaded_a_removed_users_password_goes_with_the_rollout_and_somebody_elses_key_stays() {
    let (mut seen, edit) = (in_the_second_layout(), [("{name: app}", "{name: other}")]);
    seen.named_secrets
        .get_mut("edge-generated")
        .unwrap()
        .data
        .as_mut()
        .unwrap()
        .insert("theirs".into(), ByteString(vec![]));
    let has = |seen: &Observation, key| secret_text(&seen.named_secrets["edge-generated"], key).is_some();
    go_on(&mut seen, "", &edit);
    assert!(has(&seen, "app"));
    run_trial(&mut seen, ready());
    go_on(&mut seen, "", &edit);
    assert_eq!(["app", "other", "theirs"].map(|key| has(&seen, key)), [false, true, true]);
}

#[test]
fn plaintext_beside_tls_stays_off_a_load_balancer_and_leaves_a_running_one_only_with_a_token() {
    let with_tls = ("1883}]", "1883}, {protocol: tls, certificate: pem, key: pem}], files: [{name: pem, content: a}]");
    let hidden = [with_tls, ("ClusterIP", "LoadBalancer")];
    let started = |edits: &[(&str, &str)]| {
        let mut seen = Observation::default();
        go_on(&mut seen, "", edits);
        settle(&mut seen);
        seen
    };
    let seen = started(&hidden);
    assert!(ports(&seen) == json!([8883]) && seen.internal_service.as_ref().unwrap().has_port(1883));
    assert!(
        planned(&seen, "", &hidden).facts.endpoints["internal"].starts_with("tcp://edge-internal.default.svc:1883")
    );

    let mut seen = started(&[hidden[0], hidden[1], ("1883}", "1883, exposed: true}")]);
    let held = go_on(&mut seen, "", &hidden);
    assert_eq!((lines(&held), ports(&seen)), (vec!["Apply the Service edge [approval]".into()], json!([1883, 8883])));
    go_on(&mut seen, &format!("brokerkeeper.dev/approved-plan: plan-{}", held.steps[0].gating.approval), &hidden);
    assert_eq!(ports(&seen), json!([8883]));
}

/// A release that changes this restarts every broker. It needs a further layout instead.
#[test]
fn a_released_layout_does_not_change() {
    let names = |seen: Observation| {
        assert!(planned(&seen, "", &[]).is_in_sync());
        format!("{} {}", seen.revision().unwrap(), seen.stateful_set.as_ref().unwrap().applied_hash().unwrap())
    };
    assert_eq!(names(in_the_second_layout()), "a322d551fcc50636 8566a91b0600f3d1");
    assert_eq!(names(serving()), "5b07859015c55d52 a932fe59598e901f");
}
