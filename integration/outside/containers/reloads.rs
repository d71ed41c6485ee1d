//! Credentials change while clients stay connected.

use std::time::Instant;

use super::authority::{issue, read, revoke};
use super::fleet::{Fleet, Site, by_certificate, by_password, engine, subscribing};
use super::instance::Instance;
use super::{HERE, contained};
use crate::harness::*;
use crate::outside::installed;

const CLIENTS: usize = 1000;

fn reads(user: &str, topic: &str) -> Value {
    json!({"user": user, "allow": "subscribe", "topics": [topic]})
}

fn logins(numbers: impl Iterator<Item = usize>) -> String {
    numbers.map(|number| format!("unit-{number}:password-{number:05}\n")).collect()
}

fn unit(number: usize) -> Value {
    by_password(&format!("unit-{number}"), &format!("password-{number:05}"))
}

fn without_user(mut manifest: Manifest, name: &str) -> Manifest {
    manifest.0["spec"]["users"].as_array_mut().unwrap().retain(|user| user["name"] != name);
    manifest
}

/// Makes an edit that is to disconnect `id`, and prints how long that took.
fn cut_off(site: &Site, fleet: &Fleet, id: &str, edit: impl FnOnce() -> Manifest) -> Manifest {
    let (manifest, start) = (edit(), Instant::now());
    site.apply_and(&manifest, || {
        wait_until(id, || fleet.ask(json!(["dropped"])).as_array().unwrap().contains(&json!(id)));
        println!("{id} was out after {:.1?}", start.elapsed());
    });
    manifest
}

/// Half of the devices have certificates and half have logins of their own, or all share one where the engine is NanoMQ.
fn connect_devices(site: &Site, fleet: &Fleet) {
    let shared = site.login("vehicle");
    let device = |number: usize| match (engine().0 == "nanomq", number % 2) {
        (true, _) => json!({"id": format!("car-{number}"), "user": "vehicle", "password": shared["password"]}),
        (false, 0) => unit(number),
        (false, _) => by_certificate(&issue(site.aws(), &format!("car-{number}"))),
    };
    let devices: Vec<Value> = (0..CLIENTS).map(device).collect();
    fleet.connect(&devices);
    let text = |device: &Value, key: &str| device[key].as_str().map(str::to_owned);
    let topic = |device| {
        (text(device, "id").unwrap(), format!("units/{}/speed", text(device, "user").or(text(device, "id")).unwrap()))
    };
    fleet.ask(json!(["keep_publishing", devices.iter().map(topic).collect::<Value>(), 5]));
}

fn change_everything(site: &Site) {
    let (is_nanomq, is_mosquitto) = (engine().0 == "nanomq", engine().0 == "mosquitto");
    let archive = json!({"name": "archive", "passwordFrom": site.store("archive", "first")});
    let mut manifest = site
        .broker()
        .plus("users", archive)
        .with_user("guest")
        .with_user("panel")
        .plus("acl", reads("archive", "units/#"));
    let mut away = vec![subscribing(by_password("archive", "first"), "units/#")];
    if !is_nanomq {
        let source = site.store("units", &logins(0..CLIENTS));
        manifest = manifest.with("usersFrom", json!([source])).plus("acl", reads("Depot 7", "units/#"));
        away.push(subscribing(by_certificate(&issue(site.aws(), "Depot 7")), "units/#"));
    }
    site.apply(&manifest);
    let fleet = site.fleet();
    fleet.connect(&away);
    away.iter().for_each(|who| _ = fleet.ask(json!(["leave", who["id"]])));
    if is_mosquitto {
        // Sessions that are restored from disk are the hardest to keep queueing.
        site.restart(&manifest);
    }
    let (fleet, guest) = (site.fleet(), site.login("guest"));
    fleet.connect(&[subscribing(site.login("ingest"), "units/#"), guest.clone()]);
    connect_devices(site, &fleet);

    manifest = manifest.with_user("added");
    site.apply(&manifest);
    assert!(fleet.accepts(&site.login("added")));

    manifest = cut_off(site, &fleet, "guest", || without_user(manifest, "guest"));
    assert!(!fleet.accepts(&guest));
    let mut cut = vec!["guest"];

    site.apply(&manifest.clone().plus("acl", reads("panel", "units/+/speed")));
    fleet.connect(&[subscribing(site.login("panel"), "units/+/speed")]);
    let count = |id: &str| fleet.ask(json!(["received", id])).as_u64().unwrap();
    wait_until("the new rule", || count("panel") > 0);
    site.apply(&manifest);
    let wait_for_traffic = || {
        let before = count("ingest");
        wait_until("more messages", || count("ingest") > before + 200);
    };
    wait_for_traffic();
    let seen = count("panel");
    wait_for_traffic();
    assert_eq!(count("panel"), seen);
    // NanoMQ loses a subscription only with its connection.
    cut.extend(is_nanomq.then_some("panel"));

    site.store("archive", "second");
    away[0]["password"] = json!("second");
    site.apply_and(&manifest, || {
        wait_until("the password", || fleet.accepts(&json!({"id": "a", "user": "archive", "password": "second"})))
    });

    if !is_nanomq {
        issue(site.aws(), "server");
        ["server.crt", "server.key"].iter().for_each(|name| _ = site.store_file(name));
        site.apply_and(&manifest, || {
            wait_until("the certificate", || served(site).contains(&read(site.aws(), "server.crt")))
        });

        manifest = cut_off(site, &fleet, "car-7", || {
            revoke(site.aws(), "car-7");
            site.store_file("devices.crl");
            manifest
        });
        cut_off(site, &fleet, "unit-8", || {
            site.store("units", &logins((0..CLIENTS).filter(|number| *number != 8)));
            manifest
        });
        assert!(!fleet.accepts(&by_certificate("car-7")) && !fleet.accepts(&unit(8)));
        cut.extend(["car-7", "unit-8"]);
    }

    wait_for_traffic();
    println!("{}", fleet.ask(json!(["stop"])));
    cut.sort_unstable();
    assert_eq!(fleet.ask(json!(["dropped"])), json!(cut));
    fleet.wait_for_every_message("ingest");
    // NanoMQ sends a returning client one message every ten seconds.
    for mut who in away.into_iter().filter(|_| !is_nanomq) {
        who["topics"] = json!([]);
        fleet.connect(std::slice::from_ref(&who));
        fleet.wait_for_every_message(who["id"].as_str().unwrap());
    }
}

fn served(site: &Site) -> String {
    let mut openssl = site.aws().program(installed("bin/openssl"));
    run(openssl.args(["s_client", "-connect", &format!("{}:8883", site.host())])).stdout
}

#[test]
#[ignore = "needs a kubelet: run integration/run"]
fn in_a_pod_a_thousand_clients_publish_through_every_change_and_only_those_who_lose_access_are_cut_off() {
    contained(|| change_everything(&Site::pods()));
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn on_an_instance_a_thousand_clients_publish_through_every_change_and_only_those_who_lose_access_are_cut_off() {
    contained(|| change_everything(&Site::booted()));
}

/// Has `vehicle` publish where it may not, and a revoked device and a wrong password try to get in, until the end.
fn watched(site: &Site, fleet: &Fleet, edits: impl FnOnce()) {
    fleet.connect(&[subscribing(site.login("ingest"), "units/#"), site.login("vehicle")]);
    let intruders = [by_certificate("revoked"), by_password("ingest", "wrong")];
    fleet.ask(json!(["keep_trying", intruders, "vehicle", "units/car-1/speed"]));
    edits();
    let tries = fleet.ask(json!(["stop"]));
    assert!(tries["accepted"].is_null() && tries["refused"].as_u64() > Some(20), "{tries}");
    assert_eq!((fleet.ask(json!(["received", "ingest"])), fleet.ask(json!(["dropped"]))), (json!(0), json!([])));
}

#[test]
#[ignore = "needs a kubelet: run integration/run"]
fn bad_files_never_open_the_broker_keep_no_user_in_and_do_not_stop_a_new_pod() {
    contained(|| {
        let site = Site::pods();
        let good = site.broker().with("usersFrom", json!([site.store("units", &logins(0..3))]));
        site.apply(&good.clone().with_user("guest"));
        let (fleet, guest, list) = (site.fleet(), site.login("guest"), read(site.aws(), "devices.crl"));
        watched(&site, &fleet, || {
            let cut_short = format!("{}\n-----END X509 CRL-----\n", &list[..list.len() / 2]);
            let cases = [
                ("devices.crl", "not a list".to_owned(), "devices.crl is not a revocation list"),
                ("devices.crl", cut_short, "devices.crl is damaged"),
                ("devices.crl", revocation_list_until((2099, 1, 1)), "devices.crl lacks the list of an authority"),
                ("server.key", read(site.aws(), "check.key"), "key"),
                (
                    "units",
                    logins(0..3) + "\nunit-4 hunter2\n",
                    "line 5 of spec.usersFrom[units/text] is not NAME:PASSWORD",
                ),
            ];
            for (name, text, words) in cases {
                site.store(name, &text);
                site.assert_fails(
                    &good,
                    &format!("spec.{}", if name == "units" { "usersFrom".into() } else { format!("files.{name}") }),
                );
                site.assert_fails(&good, words);
                assert!(!fleet.accepts(&guest) && fleet.accepts(&unit(2)) && fleet.accepts(&by_certificate("car-1")));
            }
        });

        let Site::Pods(node) = &site else { unreachable!() };
        assert!(!node.get("mqttbroker/edge").to_string().contains("hunter2"));
        node.kubectl("delete pod edge-0");
        let fleet = site.fleet();
        assert!(fleet.accepts(&unit(2)) && fleet.accepts(&by_certificate("car-1")));
        assert!(!fleet.accepts(&guest) && !fleet.accepts(&by_certificate("revoked")));
        ["devices.crl", "server.key"].iter().for_each(|name| _ = site.store_file(name));
        site.store("units", &logins(0..3));
        node.wait_for_message("mqttbroker/edge", "It matches its manifest.");

        let (mut moved, generated) = (good.clone(), site.login("vehicle"));
        moved.0["spec"]["users"][0]["passwordFrom"] = site.store("vehicle", "two\nlines");
        site.assert_fails(&moved, "has a line break");
        site.apply(&good);
        assert!(site.login("vehicle") == generated && fleet.accepts(&generated));
        site.store("vehicle", "mine");
        site.apply(&moved);
        node.wait_for("the old password to go", || node.get("secret/edge-generated")["data"]["vehicle"].is_null());

        // These are edits, and not the fight with another controller that stops after three rounds.
        for count in [2, 3].repeat(4) {
            site.store("units", &logins(0..count));
            wait_until("the edit", || fleet.accepts(&unit(2)) == (count == 3));
        }
    });
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn a_mistake_that_is_taken_back_costs_no_queue_password_connection_or_revocation() {
    contained(|| {
        let site = Site::booted();
        let (aws, sources) = (site.aws(), [site.store("old", &logins(0..2)), site.store("new", &logins(2..3))]);
        let good = site.broker().with("usersFrom", json!(sources));
        site.apply(&good);
        let (fleet, mut ingest) = (site.fleet(), subscribing(site.login("ingest"), "units/#"));
        fleet.connect(&[ingest.clone(), unit(0)]);
        fleet.ask(json!(["leave", "ingest"]));
        fleet.ask(json!(["publish", "unit-0", "units/unit-0/speed", 5, 10, 0]));
        let mut mistyped = good.clone();
        mistyped.0["spec"]["acl"][0]["topics"] = json!(["unitz/#"]);
        site.apply(&mistyped);

        // A login moves to another source, beside a password that cannot be used.
        let mut moved = good.clone().with("usersFrom", json!([sources[1]]));
        moved.0["spec"]["users"][0]["passwordFrom"] = site.store("vehicle", "two\nlines");
        let generated = site.login(moved.0["spec"]["users"][0]["name"].as_str().unwrap());
        site.store("new", "no colon");
        site.assert_fails(&moved, "the logins of spec.usersFrom[old] stay");
        site.store("new", &logins(0..1));
        site.assert_fails(&moved, "has a line break");
        assert!(fleet.accepts(&generated) && !fleet.accepts(&unit(1)));

        let older = read(aws, "devices.crl");
        revoke(aws, "car-1");
        site.store_file("devices.crl");
        site.apply(&good);
        site.store("devices.crl", &older);
        site.assert_fails(&good, "is older than the list in force");
        assert!(fleet.accepts(&generated) && !fleet.accepts(&by_certificate("car-1")));
        ingest["topics"] = json!([]);
        fleet.connect(&[ingest]);
        fleet.wait_for_every_message("ingest");
        assert_eq!((fleet.ask(json!(["received", "ingest"])), fleet.ask(json!(["dropped"]))), (json!(5), json!([])));
    });
}

#[test]
#[ignore = "needs a kubelet: run integration/run"]
fn a_pod_under_a_quota_takes_the_most_logins_and_queues_five_minutes_of_messages() {
    contained(|| {
        let site = Site::pods();
        let Site::Pods(node) = &site else { unreachable!() };
        node.kubectl("create quota limits --hard=limits.memory=8Gi,limits.cpu=8");
        let secret = |number: usize| format!("{:x}", fastrand::Rng::with_seed(number as u64).u128(..));
        let part = |part: usize| {
            String::from_iter((part * 20_000..).take(20_000).map(|number| format!("d{number}:{}\n", secret(number))))
        };
        let sources = Vec::from_iter((0..5).map(|number| site.store(&format!("part-{number}"), &part(number))));
        let limits = json!({"limits": {"memory": "1Gi", "cpu": "2"}, "requests": {"cpu": "10m"}});
        let manifest =
            site.broker().with("usersFrom", sources).with("kubernetes.resources", limits).with("metrics.port", 9883);
        site.apply(&manifest);
        let (fleet, device) = (site.fleet(), |number: usize| by_password(&format!("d{number}"), &secret(number)));
        let mut ingest = subscribing(site.login("ingest"), "units/#");
        fleet.connect(&[device(0), device(50_000), device(99_999), ingest.clone()]);
        fleet.ask(json!(["leave", "ingest"]));
        // `RATE=200` sends them in five minutes.
        fleet.ask(json!(["publish", "d0", "units/d0/speed", 60_000, 1000, setting("RATE").unwrap_or(0)]));

        site.store("part-4", &(part(4) + "one:more\n"));
        site.assert_fails(&manifest, "line 20001 of spec.usersFrom[part-4/text] is past the limit of 100000 logins");
        cut_off(&site, &fleet, "d99999", || {
            site.store("part-4", &part(4).replace("d99999:", "renamed:"));
            manifest
        });
        ingest["topics"] = json!([]);
        fleet.connect(&[ingest]);
        fleet.wait_for_every_message("ingest");
        assert_eq!(
            (fleet.ask(json!(["received", "ingest"])), fleet.ask(json!(["dropped"]))),
            (json!(60_000), json!(["d99999"]))
        );
        println!(
            "{}",
            node.tool("kubectl", "exec -i edge-0 -c check -- sh", "grep VmHWM /proc/1/status").finish().stdout
        );
    });
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn an_instance_takes_fifty_thousand_logins() {
    contained(|| {
        let site = Site::booted();
        let part = |part: usize| site.store(&format!("part-{part}"), &logins((part * 2000..).take(2000)));
        let manifest = site.broker().with("usersFrom", Vec::from_iter((0..25).map(part)));
        site.apply(&manifest);
        let fleet = site.fleet();
        fleet.connect(&[unit(0), unit(49_998), unit(49_999)]);
        cut_off(&site, &fleet, "unit-49999", || {
            site.store("part-24", &logins(48_000..49_999));
            manifest
        });
        assert_eq!(fleet.ask(json!(["dropped"])), json!(["unit-49999"]));
    });
}

/// Stores the credentials again with a later id and another ACL file, which no manifest could give.
fn tamper_with_acl(aws: &Aws, acl: &str) -> String {
    let secret = aws.items("secret").into_iter().find(|secret| secret.id.contains("/credentials-")).unwrap();
    let mut document = aws.credentials().unwrap();
    document["acl"]["files"]["acl"] = json!(acl);
    aws.write("tampered", document.to_string());
    let packed = run(aws.program("bash").args(["-c", "gzip <tampered | base64 --wrap 0"])).stdout;
    let id = secret.details["version"].as_str().unwrap().to_owned() + "-tampered";
    aws.secrets_manager(
        "PutSecretValue",
        json!({"SecretId": secret.id, "SecretString": packed, "ClientRequestToken": id}),
    );
    id
}

#[test]
#[ignore = "needs Docker: run integration/run"]
fn an_agent_that_dies_at_any_step_of_a_reload_or_is_given_a_bad_acl_never_opens_the_broker() {
    contained(|| {
        let site = Site::Ec2(Aws::new());
        let (aws, good) = (site.aws(), site.broker().with("ec2.dataVolume", Value::Null));
        site.apply(&good);
        let mut instance = Instance::launch(aws, "mosquitto");
        instance.wait_for_status("healthy");
        let fleet = Fleet::start(aws, "127.0.0.1");
        watched(&site, &fleet, || {
            let id = tamper_with_acl(aws, "topic read a/#/b\n");
            wait_until("the report", || instance.console().contains(&format!(r#"{id}", "failed": ["spec.acl"]"#)));
            assert!(instance.console().contains("Invalid ACL topic"), "{}", instance.console());
            instance.run("pkill -f 'agent.py.* follo[w]'");
            aws.advance(2);

            let python = installed("bin/python");
            let mut run_agent = |steps: usize| {
                instance.run(&format!("{} {HERE}/mortal_agent.py opt/brokerkeeper {steps}", python.display()))
            };
            let source = site.store("units", "a:b");
            let mut manifest = good.clone().with("usersFrom", json!([source]));
            for steps in 1.. {
                let (device, login) = (issue(aws, &format!("doomed-{steps}")), by_password(&format!("u{steps}"), "p"));
                let other = Fleet::start(aws, "127.0.0.1");
                other.connect(&[by_certificate(&device)]);
                revoke(aws, &device);
                issue(aws, "server");
                site.store_file("server.key");
                site.store("units", &format!("u{steps}:p"));
                // The agent takes a second to fetch each secret.
                for file in manifest.0["spec"]["files"].as_array_mut().unwrap() {
                    if let Some(name @ ("devices.crl" | "server.crt")) = file["name"].as_str() {
                        *file = json!({"name": name, "content": read(aws, name)});
                    }
                }
                site.apply(&manifest);

                let has_died = run_agent(steps) == "died";
                assert_eq!(run_agent(usize::MAX), "reported []", "after a death at step {steps}");
                assert!(other.accepts(&login) && !other.accepts(&by_certificate(&device)));
                wait_until("the revoked device", || other.ask(json!(["dropped"])) == json!([device]));
                if !has_died {
                    println!("the agent died at each of {} steps", steps - 1);
                    assert!(steps > 10);
                    break;
                }
            }
        });
    });
}
