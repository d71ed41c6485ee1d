//! What the state of the pods means: for the trial, for the rollout and for the broker's health.

use super::*;

fn container(name: &str, restarts: i32, fields: Value) -> Value {
    put(json!({"name": name, "image": "", "imageID": "", "ready": false, "restartCount": restarts}), fields)
}

fn exited(restarts: i32, seconds_ago: i64, log: &str) -> Value {
    let end = json!({"exitCode": 1, "message": log, "reason": "Error", "finishedAt": long_ago(seconds_ago)});
    json!({"containerStatuses": [container("broker", restarts, json!({"state/waiting/reason": "CrashLoopBackOff", "lastState/terminated": end}))]})
}

fn not(condition: &str, seconds: i64) -> Value {
    json!({"conditions": [{"type": condition, "status": "False", "message": "No node.", "lastTransitionTime": long_ago(seconds)}]})
}

/// Gives the whole sentence, since the symptom comes last in it.
fn verdict_on(status: Value) -> String {
    let plan = after(serving(), "", &[], |seen| set(&mut seen.pods[0], json!({"status": status})));
    let failure = plan.refusals.first().map(|refusal| format!("failed: {}", refusal.reason));
    failure.or(plan.busy.map(|wait| wait.reason)).unwrap().replace(serving().revision().unwrap(), "R")
}

#[test]
fn a_pod_has_failed_only_once_its_trouble_is_past_what_is_tolerated() {
    let waiting = |reason| json!({"containerStatuses": [container("broker", 0, json!({"state/waiting": {"reason": reason, "message": "No."}}))]});
    let ended = |name, is_ready| {
        container(
            name,
            5,
            json!({"ready": is_ready, "state/terminated": {"exitCode": 2, "message": "Its log.", "reason": "Error"}}),
        )
    };
    let long_log = format!("cut-off secr\n{}\nlast", "x".repeat(2000));
    let verdicts = [
        ("unscheduled for five minutes", not("PodScheduled", 300)),
        ("and a second more", not("PodScheduled", 301)),
        ("unready for ten minutes", not("ContainersReady", 600)),
        ("and a second more", not("ContainersReady", 601)),
        ("being created", waiting("ContainerCreating")),
        ("no image", waiting("ErrImagePull")),
        ("one restart", exited(1, 0, "Bad.")),
        ("one restart, and unready for long", put(exited(1, 0, "Bad."), not("ContainersReady", 601))),
        ("two restarts, ten minutes ago", exited(2, 600, "Bad.\n\n  Worse. ")),
        ("and a second more", exited(2, 601, "Bad.")),
        ("a log that the kubelet has cut", exited(2, 0, &long_log)),
        (
            "the check fails with the broker",
            json!({"containerStatuses": [ended("check", false), ended("broker", false)]}),
        ),
        (
            "a sidecar",
            json!({"initContainerStatuses": [ended("render", true)], "containerStatuses": [ended("logs", false)]}),
        ),
    ];
    let verdicts = verdicts.map(|(name, status)| format!("{name}: {}", verdict_on(status)));
    assert_text!(verdicts.join("\n"));
}

#[test]
fn the_pods_are_replaced_only_after_a_trial_has_passed() {
    let on_trial = |edits: &[Edit], event: &dyn Fn(&mut Observation)| {
        let mut seen = serving();
        go_on(&mut seen, "", &[NEW_PORT]);
        after(seen, "", edits, event)
    };
    let of_its_pod = |status: Value| on_trial(&[NEW_PORT], &|seen| run_trial(seen, status.clone()));
    let rejected = |seen: &mut Observation| {
        _ = seen
            .rejections
            .insert(seen.trial.as_ref().unwrap().object.metadata.uid.clone().unwrap(), "No quota.".into())
    };
    let ending = |seen: &mut Observation| set_live(&mut seen.trial, json!({"metadata/deletionTimestamp": long_ago(1)}));
    assert_plans! {
        "the edit" => planned(&serving(), "", &[NEW_PORT]),
        "the edit, with no trial" => planned(&serving(), "brokerkeeper.dev/trial: 'off'", &[("version: 5.8.6", "version: 5.8.7")]),
        "no pod yet" => on_trial(&[NEW_PORT], &|_| ()),
        "passed" => of_its_pod(ready()),
        "starting" => of_its_pod(not("ContainersReady", 1)),
        "unscheduled" => of_its_pod(not("PodScheduled", 21)),
        "rejected" => on_trial(&[NEW_PORT], &rejected),
        "the last trial's pod is still there" => on_trial(&[NEW_PORT], &|seen| {
            rejected(seen);
            seen.trial_pods = vec![pod("trial-0", "other", "a", ready())];
        }),
        "failed, with more pods declared" => on_trial(&[NEW_PORT, ("replicas: 5", "replicas: 6")], &|seen| run_trial(seen, crashed("No."))),
        "another edit" => on_trial(&[("1883", "1885")], &|_| ()),
        "another edit, while the trial ends" => on_trial(&[("1883", "1885")], &ending),
        "reverted" => on_trial(&[], &|_| ()),
    }
}

#[test]
fn a_rollout_is_followed_and_a_stuck_pod_is_deleted() {
    let rolling = |templates: [&str; 5], unready: &[usize], generation: i64| {
        after(serving(), "", &[], |seen| {
            let status = json!({"replicas": 5, "currentRevision": "good", "updateRevision": "new", "observedGeneration": generation});
            set_live(&mut seen.stateful_set, json!({"metadata/generation": 2, "status": status}));
            for (at, (pod, template)) in seen.pods.iter_mut().zip(templates).enumerate() {
                let status = if unready.contains(&at) {
                    json!({})
                } else {
                    put(ready(), json!({"conditions/0/lastTransitionTime": long_ago(60)}))
                };
                set(
                    pod,
                    json!({"metadata/labels/controller-revision-hash": template, "metadata/uid": at.to_string(), "status": status}),
                );
            }
        })
    };
    let mixed = ["good", "good", "bad", "new", "new"];
    let rejected = |pods| {
        after(serving(), "", &[], |seen| {
            seen.rejections.insert("edge".into(), "No quota.".into());
            seen.pods.truncate(pods);
            seen.pods[0].status = None;
        })
    };
    assert_plans! {
        "done" => rolling(["new"; 5], &[], 2),
        "the controller has not looked" => rolling(["new"; 5], &[], 1),
        "the last pod starts" => rolling(["new"; 5], &[0], 2),
        "some serve" => rolling(mixed, &[0, 2, 3], 2),
        "some serve, and the controller has not looked" => rolling(mixed, &[0, 2, 3], 1),
        "none serves" => rolling(mixed, &[0, 1, 2, 3, 4], 2),
        "a pod is rejected" => rejected(4),
        "a pod was rejected once" => rejected(5),
        "a refusal while a pod is down" => after(serving(), "", &[("kubernetes: {", "+storage: 1Gi")], |seen| seen.pods[0].status = None),
    }
}

#[test]
fn a_pod_goes_when_all_are_ready_or_when_it_cannot_become_so() {
    let fewer = |event: fn(&mut Observation)| {
        lines(&after(serving(), "", &[("replicas: 5", "replicas: 3")], event)).remove(0).ends_with("[pending]")
    };
    assert!(!fewer(|_| ()));
    assert!(fewer(|seen| seen.pods[0].status = None));
    assert!(fewer(|seen| seen.pods[4].status = None));
    assert!(!fewer(|seen| set(&mut seen.pods[4], json!({"status": null, "spec/nodeName": null}))));
    assert!(fewer(|seen| set(&mut seen.pods[4], json!({"status": exited(1, 0, "")}))));
    assert!(!fewer(|seen| set(&mut seen.pods[4], json!({"status": exited(2, 0, "")}))));
    assert!(fewer(|seen| seen.pods.truncate(4)));
    assert!(!fewer(|seen| {
        seen.pods.truncate(4);
        seen.rejections.insert("edge".into(), "No quota.".into());
    }));
    let scaled = |replicas, edits: &[Edit]| planned(&serving(), "", &[&[("replicas: 5", replicas)], edits].concat());
    assert_plans! {
        "two fewer" => scaled("replicas: 3", &[]),
        "one fewer" => scaled("replicas: 4", &[]),
        "fewer, with an edit" => scaled("replicas: 3", &[NEW_PORT]),
        "more, with an edit" => scaled("replicas: 6", &[NEW_PORT]),
        "more, with an edit that is held" => planned(&serving(), WINDOW, &[("replicas: 5", "replicas: 6"), NEW_PORT]),
        "one has gone" => after(serving(), "", &[("replicas: 5", "replicas: 4")], |seen| {
            take_first_step(&planned(seen, "", &[("replicas: 5", "replicas: 4")]), seen);
        }),
    }
}

#[test]
fn events_are_read_only_for_a_stateful_set_that_lacks_pods() {
    let mut seen = serving();
    assert_eq!(seen.short_of_pods().count(), 0);
    go_on(&mut seen, "", &[NEW_PORT]);
    seen.pods.pop();
    assert_eq!(seen.short_of_pods().count(), 2);
}
