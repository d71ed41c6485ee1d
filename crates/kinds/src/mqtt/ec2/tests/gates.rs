//! Which steps of a rollout wait for a window or an approval.

use brokerkeeper_core::ownership::{APPROVAL, wanted_tags};

use super::*;

fn with(tags: &Tags, more: &[(&str, &str)]) -> Tags {
    tags.clone().into_iter().chain(more.iter().map(|(key, value)| (key.to_string(), value.to_string()))).collect()
}

/// `i-old` serves another revision than the manifest's, from a data volume. `adjust` gets an instance of the right one.
fn planned(annotations: &str, adjust: impl FnOnce(&mut Observation, Instance)) -> Plan {
    let manifest = format!(
        "{{apiVersion: brokerkeeper.dev/v1alpha1, kind: MqttBroker, metadata: {{name: edge, annotations: {{{annotations}}}}}, spec: {{
          engine: mosquitto, version: 2.0.20, allowAnonymous: true,
          ec2: {{instanceType: t3.small, subnetID: subnet-a, instanceProfile: p, dataVolume: {{size: 10}}}}}}}}"
    );
    let mut plan = plan_of(&manifest, |broker: &Ec2Broker, context| {
        let owned = wanted_tags(&broker.tags, &broker.header, context.owner);
        let tags: Tags = owned.clone().into_iter().filter(|(key, _)| key != APPROVAL).collect();
        let instance = |id: &str, more: &[(&str, &str)]| Instance {
            id: id.into(),
            state: "running".into(),
            state_reason: None,
            tags: with(&with(&tags, more), &[(tag::VOLUME, "vol-1")]),
            instance_type: "t3.small".into(),
            image: "ami-1".into(),
            groups: vec!["sg-1".into()],
            launched: context.now,
            interface: Some("eni-1".into()),
            secondary_addresses: Vec::new(),
            ipv6_address: None,
        };
        let old = Instance {
            secondary_addresses: vec![ADDRESS.into()],
            ..instance("i-old", &[(tag::LAUNCH, "1"), (tag::CHECKED, "true")])
        };
        let group_tags = with(&owned, &[(tag::ADDRESS, ADDRESS), (tag::LAUNCH, "1")]);
        let attachment = Some(Attachment { instance: "i-old".into(), state: "attached".into(), since: context.now });
        let volume_tags = with(&tags, &[(tag::CHECKED, "true")]);
        let holdings = inventory::Holdings {
            groups: vec![Group { id: "sg-1".into(), arn: "arn:sg-1".into(), tags: group_tags, rules: BTreeSet::new() }],
            instances: vec![old],
            addresses: Vec::new(),
            volumes: vec![Volume {
                id: "vol-1".into(),
                state: "in-use".into(),
                size: 10,
                zone: "a".into(),
                attachment,
                tags: volume_tags,
            }],
        };
        let site = Site {
            vpc: "vpc-1".into(),
            zone: "a".into(),
            image: "ami-1".into(),
            root_device: String::new(),
            root_size: 12,
        };
        let mut seen =
            Observation { holdings, site: Some(Ok(Arc::new(site))), is_detailed: true, ..Observation::default() };
        let revision = plan(broker, &seen, context).steps[2].changes[0].to.as_str().unwrap().to_owned();
        adjust(&mut seen, instance("i-new", &[(tag::LAUNCH, "2"), (tag::REVISION, &revision)]));
        plan(broker, &seen, context)
    });
    plan.steps.retain(|step| step.call != "CreateSecret");
    plan
}

fn launched(seen: &mut Observation, new: Instance) {
    seen.consoles.insert(new.id.clone(), "brokerkeeper-status: ready".into());
    seen.holdings.instances.push(new);
}

#[test]
fn the_launch_and_the_start_of_the_handover_each_wait_for_the_window() {
    assert_eq!(
        lines(&planned(WINDOW, |_, _| ())),
        [
            "Launch an instance [window]",
            "Stop the old instance [window] [pending]",
            "Detach the data volume [pending]",
            "Attach the data volume [pending]",
            "Record that every user can connect",
            "Record the launch",
            "Move the private address [window]",
            "Terminate the old instance",
        ]
    );
    assert_eq!(lines(&planned(WINDOW, launched))[0], "Stop the old instance [window]");
}

#[test]
fn a_handover_that_has_begun_is_held_by_nothing() {
    let plan = planned(&format!("{WINDOW}, {REQUIRED}"), |seen, new| {
        launched(seen, new);
        seen.holdings.instances[0].state = "stopped".into();
    });
    let lines = lines(&plan);
    assert_eq!(lines[0], "Detach the data volume");
    assert!(lines.iter().all(|line| !line.contains("[window]") && !line.contains("[approval]")), "{lines:?}");
}

#[test]
fn keys_and_the_approval_are_the_same_before_and_after_the_launch() {
    let keys = |plan: Plan| plan.steps.iter().map(|step| (step.key, step.gating.approval)).collect::<Vec<_>>();
    let before = keys(planned(REQUIRED, |_, _| ()));
    assert_eq!(keys(planned(REQUIRED, launched)), before[1..]);
    assert_eq!(before[0].1, before[1].1);
}

#[test]
fn repairs_go_ahead_of_what_awaits_approval() {
    let in_state = |state: &str| {
        lines(&planned(REQUIRED, |seen, _| {
            seen.holdings.instances[0].state = state.into();
            seen.holdings.groups[0].rules.insert(Rule {
                source: "0.0.0.0/0".into(),
                protocol: "tcp".into(),
                ports: (None, None),
            });
        }))
    };
    assert_eq!(
        in_state("stopped")[..3],
        ["Start the instance", "Remove ingress [approval]", "Launch an instance [approval]"]
    );
    // There is no copy of what served, and the manifest has an edit that nobody has approved.
    assert!(in_state("terminated").contains(&"Launch an instance [approval]".to_owned()));
}
