//! All that a program or a manifest can be written against, one item to a line.

use std::collections::BTreeSet;

use super::{recording, releases};
use crate::harness::*;

type Items = BTreeSet<String>;

/// Each command, and its flags with their variables, defaults and values.
fn commands(aws: &Aws, items: &mut Items) {
    let help = aws.run_alone("--help").succeeds().stdout;
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for command in names.filter(|name| !["", "help"].contains(name)) {
        items.insert(format!("command {command}"));
        let help = run(aws.program(binary()).args([command, "-h"]).env("COLUMNS", "1000")).succeeds().stdout;
        let mut flag = "";
        for line in help.lines().map(str::trim) {
            for name in line.split([' ', ',']).take_while(|word| word.is_empty() || word.starts_with('-')) {
                if !name.is_empty() {
                    flag = name;
                    items.insert(format!("flag {command} {flag}"));
                }
            }
            for (name, values) in line.split('[').skip(1).filter_map(|note| note.split_once(']')?.0.split_once(": ")) {
                items.extend(values.split(", ").map(|value| format!("flag {command} {flag} {name} {value}")));
            }
        }
    }
}

/// The path and the type of each value, and the values that scripts are told to match on.
fn json(path: &str, value: &Value, items: &mut Items) {
    let kind = match value {
        Value::Object(fields) => {
            return fields.iter().for_each(|(name, field)| json(&format!("{path}.{name}"), field, items));
        }
        Value::Array(list) => {
            items.insert(format!("{path} list"));
            return list.iter().for_each(|item| json(&format!("{path}[]"), item, items));
        }
        Value::String(text) if ["[].state", ".call", ".code"].iter().any(|end| path.ends_with(end)) => text,
        Value::String(_) => "text",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    items.insert(format!("{path} {kind}"));
}

fn outputs(aws: &Aws, items: &mut Items) {
    aws.control(Control::SetClock { to: "2030-01-02T12:00:00Z".parse().unwrap() });
    let first = [orders(), cluster("fixed"), telemetry()];
    let window = "brokerkeeper.dev/maintenance-window";
    let second = [
        orders()
            .with(VOLUME, 200)
            .with(TYPE, "kafka.m5.xlarge")
            .with(BROKERS, 6)
            .annotated(window, "Sat 02:00-06:00 UTC"),
        cluster("fixed").with(SUBNETS, ["subnet-a", "subnet-b", "subnet-d"]),
        telemetry().with_user("added").with("version", "2.0.21").with("ec2.ingress", json!([])),
    ];
    let mut note = |command: &str, manifests: &str| {
        let finished = aws.run(&format!("{command} -o json"), manifests);
        items.insert(format!("exit {command} {}", finished.code.unwrap()));
        json(&format!("json {command} "), &finished.json(), items);
    };
    note("validate", &first.text());
    note("validate", &orders().with("typo", 1).text());
    note("sync", &first.text());
    note("status", &first.text());
    note("plan", &second.text());
    note("plan --exit-code", &second[0].text());
    note("delete", &first.text());

    aws.slow_down();
    let daemon = aws.daemon("", &second[..2]);
    wait_until("a running step", || daemon.get("/metrics").contains("brokerkeeper_step_seconds{"));
    aws.wait_for_polls();
    daemon.wait_for_states(&["refused", "waiting"]);
    json("json /status ", &daemon.status(), items);
    json("log ", &daemon.logged("write accepted")[0], items);
    items.extend(
        ["/", "/status", "/metrics", "/healthz", "/readyz"].map(|path| format!("route {path} {}", daemon.code(path))),
    );
    for line in daemon.get("/metrics").lines().filter(|line| !line.starts_with("# HELP")) {
        let (name, labels) = line.split_once(['{', ' ']).filter(|_| !line.starts_with('#')).unwrap_or((line, ""));
        let labels: Vec<_> = labels.split(',').filter_map(|label| Some(label.split_once('=')?.0)).collect();
        items.insert(format!("metric {name} {labels:?}"));
    }
}

fn schema(path: &str, node: &Value, items: &mut Items) {
    items.insert(format!("{path} {}", node["type"]));
    items.extend(node["enum"].as_array().into_iter().flatten().map(|value| format!("{path} = {value}")));
    for (name, field) in node["properties"].as_object().into_iter().flatten() {
        schema(&format!("{path}.{name}"), field, items);
    }
    if node["items"].is_object() {
        schema(&format!("{path}[]"), &node["items"], items);
    }
}

fn manifests(aws: &Aws, items: &mut Items) {
    for crd in aws.run_alone("crds -o json").succeeds().json()["items"].as_array().unwrap() {
        for version in crd["spec"]["versions"].as_array().unwrap() {
            let name =
                format!("crd {}/{} ", crd["metadata"]["name"].as_str().unwrap(), version["name"].as_str().unwrap());
            schema(&name, &version["schema"]["openAPIV3Schema"], items);
        }
    }
    for row in aws.run_alone("schema -o markdown").succeeds().stdout.lines() {
        if let ["", key, values, ..] = row.split('|').map(str::trim).collect::<Vec<_>>()[..]
            && key.contains('/')
        {
            items.extend(values.split(", ").map(|value| format!("annotation {key} {value}").replace('`', "")));
        }
    }
}

/// `CHANGELOG.md` has the upgrade step for each.
fn is_changed(item: &str) -> bool {
    // The metric has no series here, so it has no type either.
    item.ends_with("--max-disruptions default no limit") || item.contains("TYPE brokerkeeper_busy_without_start")
}

#[test]
fn the_interface_of_every_release_is_still_there() {
    let (aws, mut items) = (Aws::new(), Items::new());
    [commands, manifests, outputs].iter().for_each(|gather| gather(&aws, &mut items));
    if let Some(folder) = recording() {
        std::fs::write(folder.join("interface.txt"), items.iter().flat_map(|item| [item, "\n"]).collect::<String>())
            .unwrap();
    }
    for release in releases() {
        let promised = std::fs::read_to_string(release.join("interface.txt")).unwrap();
        let gone: Vec<_> = promised.lines().filter(|item| !items.contains(*item) && !is_changed(item)).collect();
        assert!(promised.lines().count() > 1000 && gone.is_empty(), "{release:?} had {gone:#?}");
    }
}
