//! An estate that Kafka's own tools have made on a cluster with only SCRAM: its import, and who may do what in it.

use fastrand::Rng;

use super::applications::log_in;
use super::{java, unborn};
use crate::harness::*;

const ESTATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/integration/outside/kafka/Estate.java");
const HOSTS: [&str; 2] = ["10.0.0.1", "10.0.0.2"];
const ON_TOPICS: [&str; 8] =
    ["read", "write", "create", "delete", "alter", "describe", "describeConfigs", "alterConfigs"];
const ON_GROUPS: [&str; 3] = ["read", "delete", "describe"];

/// Ten teams have 30 topics and 50 principals each.
fn topic_name(number: usize) -> String {
    format!("team{}.topic-{}", number % 10, number / 10)
}

fn principal(number: usize) -> String {
    let name = format!("team{}.app-{}", number % 10, number / 10);
    if number.is_multiple_of(7) { format!("User:CN={name},O=Shop") } else { format!("User:{name}") }
}

fn commands(login: &str, rng: &mut Rng) -> Vec<String> {
    let (acl, mut lines) = (format!("org.apache.kafka.tools.AclCommand {login} --add"), Vec::new());
    for number in 0..300 {
        let config = if number % 3 == 0 { " --config retention.ms=3600000" } else { "" };
        let create = format!("--create --topic {} --partitions 1 --replication-factor 2{config}", topic_name(number));
        lines.push(format!("org.apache.kafka.tools.TopicCommand {login} {create}"));
    }
    lines.push(format!("{acl} --allow-principal User:admin --operation all --cluster --topic *"));
    lines.push(format!(
        "{acl} --allow-principal User:* --operation describe --topic team1. --resource-pattern-type prefixed"
    ));
    lines.push(format!(
        "{acl} --deny-principal User:* --deny-host {} --operation write --topic {}",
        HOSTS[0],
        topic_name(1)
    ));
    lines.push(format!("{acl} --allow-principal User:legacy --allow-host gateway --operation read --topic team1.*"));
    // Each command gives four ACLs to each of ten principals, and a second adds a narrower one.
    for (team, block) in (0..10).flat_map(|team| (0..5).map(move |block| (team, block))) {
        let whom = |verdict: &str| {
            (0..10)
                .map(|one| format!(" --{verdict}-principal {}", principal(team + 10 * (block * 10 + one))))
                .collect::<String>()
        };
        let first = rng.usize(..ON_TOPICS.len());
        let operations = format!("--operation {} --operation {}", ON_TOPICS[first], ON_TOPICS[(first + 3) % 8]);
        let prefixes =
            format!("--topic team{team}. --topic team{}.topic-1 --resource-pattern-type prefixed", (team + 1) % 10);
        lines.push(format!("{acl}{} {operations} {prefixes}", whom("allow")));
        let verdict = ["allow", "deny"][rng.usize(..2)];
        let host = if rng.bool() { format!(" --{verdict}-host {}", HOSTS[0]) } else { String::new() };
        let operation = ["read", "describe", "all"][rng.usize(..3)];
        lines.push(format!(
            "{acl}{}{host} --operation {operation} --topic {} --group group-{team}",
            whom(verdict),
            topic_name(team + 10 * block)
        ));
    }
    let quota = format!(
        "kafka.admin.ConfigCommand {login} --alter --add-config producer_byte_rate=1048576,request_percentage=12.5"
    );
    let entities = ["--user team1.app-0", "--user only-a-quota", "--user-defaults", "--client batch"];
    lines.extend(entities.map(|entity| format!("{quota} {entity}")));
    lines
}

#[test]
#[ignore = "needs Kafka"]
fn an_estate_is_imported_with_no_change_and_access_agrees_with_kafkas_authorizer() {
    let (site, mut rng) = (unborn(), Rng::with_seed(25));
    let aws = &site.aws;
    let secret = aws.store_secret("AmazonMSK_admin", &json!({"username": "admin", "password": "secret-of-admin"}));
    site.sync(&orders().secured_by("scram").with(SECRETS, [secret])).succeeds();
    aws.disown(&aws.cluster("orders")["clusterArn"]);
    let brokers = log_in(aws, "admin", "secret-of-admin");
    wait_until("the login to work", || aws.run_alone("access --cluster orders --topic a").code == Some(0));
    aws.write("commands", commands(&format!("{brokers} --command-config client.properties"), &mut rng).join("\n"));
    run(&mut java(aws, &format!("{ESTATE} run commands"))).succeeds();

    let state = || {
        let contents = aws.contents();
        let configs = Vec::from_iter((0..300).map(|number| contents.configs(&topic_name(number)).clone()));
        (contents.acls(), contents.quotas(), configs)
    };
    let before = state();
    assert!(before.0.len() > 2000 && before.1.len() == 6, "{} ACLs, and {:?}", before.0.len(), before.1);
    let imported = aws.run_alone("import --out estate").succeeds().says("805 resources").says("client-id batch stays");
    assert_eq!(imported.stderr.matches("left out").count(), 1, "{}", imported.stderr);
    let team = documents(&std::fs::read_to_string(aws.directory.path().join("estate/orders/team3.yaml")).unwrap());
    let configs = team.iter().filter_map(|one| one.0["spec"]["configs"].as_object());
    assert!(team.len() == 80 && configs.flat_map(|all| all.keys()).eq(["retention.ms"; 10]));
    aws.run_alone(&format!("sync -f estate {}", site.flags)).succeeds();
    aws.run_alone("plan --exit-code -f estate").succeeds().says("805 in sync");
    assert_eq!((aws.writes(), state()), (vec!["TagResource".to_owned()], before));

    let (mut questions, mut answers) = (Vec::new(), Vec::new());
    for round in 0..50 {
        let (number, host) = (rng.usize(..120), HOSTS[rng.usize(..2)]);
        let (kind, name, operations) = match round % 5 {
            0 => ("group", format!("group-{}", number % 12), &ON_GROUPS[..]),
            _ => ("topic", topic_name(number), &ON_TOPICS[..]),
        };
        let lines =
            aws.run_alone(&format!("access --cluster orders --{kind} {name} --host {host} -o json")).succeeds().json()
                ["access"]
                .take();
        for _ in 0..20 {
            let who = principal(rng.usize(..52) * 10 + (number + [0, 0, 9, 5][rng.usize(..4)]) % 10);
            let line_of = |who: &str| lines.as_array().unwrap().iter().find(|line| line["principal"] == who);
            let (line, operation) =
                (line_of(&who).or(line_of("User:*")).unwrap(), operations[rng.usize(..operations.len())]);
            questions.push(format!("{who} {host} {kind} {name} {operation}"));
            answers.push(line["allowed"].as_array().unwrap().contains(&json!(operation)));
        }
    }
    aws.write("questions", questions.join("\n"));
    let kafkas = run(&mut java(aws, &format!("{ESTATE} ask questions {brokers}"))).succeeds().stdout;
    let kafkas: Vec<_> = kafkas.lines().filter_map(|line| Some(line.strip_prefix("answer ")? == "ALLOWED")).collect();
    let differing: Vec<_> = (0..1000).filter(|at| answers[*at] != kafkas[*at]).map(|at| &questions[at]).collect();
    let allowed = kafkas.iter().filter(|answer| **answer).count();
    assert!(
        differing.is_empty() && (100..900).contains(&allowed),
        "{allowed} were allowed, and these differ: {differing:?}"
    );
    eprintln!("{} ACLs; {allowed} of 1000 questions were allowed", state().0.len());
}
