//! Drawn ACLs on a real Mosquitto. What `validate` accepts decides as declared, and what it refuses does not.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use fastrand::Rng;

use super::installed;
use crate::harness::*;

const USERS: [&str; 2] = ["vehicle", "ingest"];
const FILTERS: [&str; 12] = ["#", "+", "a", "a/#", "a/+", "a/b", "+/b", "+/+", "b/#", "a/b/#", "$x/#", "$x/b"];
const WITH_PLACEHOLDERS: [&str; 8] =
    ["#", "a/#", "a/+", "a/vehicle", "a/${username}", "a/${username}/#", "a/${clientid}", "+/${clientid}/b"];
const DRAWS: u64 = 150;

#[derive(Debug)]
struct Rule {
    user: Option<&'static str>,
    verdict: &'static str,
    access: &'static str,
    filter: &'static str,
}

/// The user, the access and the topic.
type Rights = BTreeSet<(&'static str, &'static str, String)>;

fn draw(rng: &mut Rng, filters: &[&'static str]) -> Vec<Rule> {
    let rule = |rng: &mut Rng| Rule {
        user: rng.choice([None, None, Some(USERS[0]), Some(USERS[1])]).unwrap(),
        verdict: rng.choice(["allow", "deny"]).unwrap(),
        access: rng.choice(["all", "all", "publish", "subscribe"]).unwrap(),
        filter: rng.choice(filters).unwrap(),
    };
    (0..rng.usize(2..7)).map(|_| rule(rng)).collect()
}

/// One level longer than any filter, and with a level that none names.
fn topics() -> Vec<String> {
    let mut topics: Vec<String> = ["a", "b", "z", "$x"].map(str::to_owned).into();
    for index in 0..12 {
        topics.extend(["b", "z"].map(|level| format!("{}/{level}", topics[index])));
    }
    topics.extend(["a/vehicle", "a/vehicle/b", "a/ingest", "a/id-vehicle", "a/id-vehicle/b"].map(str::to_owned));
    topics
}

/// By section 4.7 of MQTT 5.
fn matches(filter: &str, topic: &str) -> bool {
    let (levels, mut rest): (Vec<_>, _) =
        (filter.split('/').take_while(|level| *level != "#").collect(), topic.split('/'));
    topic.starts_with('$') == filter.starts_with('$')
        && levels.iter().all(|level| rest.next().is_some_and(|found| ["+", found].contains(level)))
        && (filter.ends_with('#') || rest.next().is_none())
}

fn declared(rules: &[Rule]) -> Rights {
    let all = USERS.into_iter().flat_map(|user| ["publish", "subscribe"].map(|access| (user, access)));
    let all = all.flat_map(|(user, access)| topics().into_iter().map(move |topic| (user, access, topic)));
    let is_allowed = |(user, access, topic): &(&str, &str, String)| {
        let applies = |rule: &&Rule| {
            rule.user.is_none_or(|own| own == *user)
                && ["all", access].contains(&rule.access)
                && matches(
                    &rule.filter.replace("${username}", user).replace("${clientid}", &format!("id-{user}")),
                    topic,
                )
        };
        rules.iter().find(applies).is_some_and(|rule| rule.verdict == "allow")
    };
    all.filter(is_allowed).collect()
}

/// The nearest that Mosquitto's format comes, for rules that brokerkeeper does not render.
fn word_for_word(rules: &[Rule]) -> String {
    let line = |rule: &Rule| {
        let access = match (rule.verdict, rule.access) {
            ("deny", _) => "deny",
            (_, "publish") => "write",
            (_, "subscribe") => "read",
            _ => "readwrite",
        };
        format!("topic {access} {}\n", rule.filter)
    };
    let lines =
        |user| rules.iter().filter(|rule| rule.user.is_none_or(|own| own == user)).map(line).collect::<String>();
    USERS.map(|user| format!("user {user}\n{}", lines(user))).concat()
}

/// Mosquitto's own clients can tell that a message was withheld only by waiting. This one asks for a reply after it.
struct Client(TcpStream);

impl Client {
    fn connect(port: u16, user: &str) -> Self {
        let mut client = Self(TcpStream::connect(("127.0.0.1", port)).unwrap());
        client.0.set_nodelay(true).unwrap();
        client.send(0x10, &[&text("MQTT"), &[5, 0x82, 0, 60, 0], &text(&format!("id-{user}")), &text(user)]);
        assert_eq!(client.receive().1[1], 0);
        client
    }

    /// Every packet here is under 128 bytes.
    fn send(&mut self, kind: u8, parts: &[&[u8]]) {
        let body = parts.concat();
        self.0.write_all(&[&[kind, body.len() as u8], &body[..]].concat()).unwrap();
    }

    fn receive(&mut self) -> (u8, Vec<u8>) {
        let mut head = [0; 2];
        self.0.read_exact(&mut head).unwrap();
        let mut body = vec![0; head[1].into()];
        self.0.read_exact(&mut body).unwrap();
        (head[0] >> 4, body)
    }

    fn publishes(&mut self, topic: &str) -> bool {
        self.send(0x33, &[&text(topic), &[0, 1, 0], b"kept"]);
        self.receive().1.get(2).is_none_or(|reason| *reason < 0x80)
    }

    fn retained(mut self) -> Vec<String> {
        self.send(0x82, &[&[0, 1, 0], &text("#"), &[0], &text("$x/#"), &[0]]);
        self.send(0xc0, &[]);
        let packets = std::iter::repeat_with(|| self.receive()).take_while(|(kind, _)| *kind != 13);
        let topic = |body: Vec<u8>| String::from_utf8(body[2..][..body[1].into()].into()).unwrap();
        packets.filter(|(kind, _)| *kind == 3).map(|(_, body)| topic(body)).collect()
    }
}

fn text(text: &str) -> Vec<u8> {
    [&[0, text.len() as u8], text.as_bytes()].concat()
}

/// With no password file, Mosquitto takes any user's name.
fn start(aws: &Aws, acl: &str) -> (Running, u16) {
    let port = spare_port();
    let settings = "user root\nallow_anonymous true\nacl_file acl\npersistence true\ncheck_retain_source false\nset_tcp_nodelay true";
    aws.write("mosquitto.conf", format!("{settings}\nlistener {port} 127.0.0.1\n"));
    aws.write("acl", acl);
    let mut broker = Running::start(aws.program(installed("sbin/mosquitto")).args(["-c", "mosquitto.conf"]), "");
    broker.wait_for(" running");
    (broker, port)
}

/// The broker is killed, so it saves nothing over the messages that were retained at first.
fn decided(aws: &Aws, acl: &str) -> Rights {
    let (_broker, port) = start(aws, acl);
    let mut rights = Rights::new();
    for user in USERS {
        rights.extend(Client::connect(port, user).retained().into_iter().map(|topic| (user, "subscribe", topic)));
        let mut client = Client::connect(port, user);
        rights
            .extend(topics().into_iter().filter(|topic| client.publishes(topic)).map(|topic| (user, "publish", topic)));
    }
    rights
}

/// A directory whose database has a retained message on every topic.
fn with_retained_messages() -> Aws {
    let home = Aws::new();
    let (broker, port) = start(&home, "user vehicle\ntopic #\ntopic $x/#\n");
    let mut client = Client::connect(port, "vehicle");
    assert!(topics().iter().all(|topic| client.publishes(topic)));
    broker.signal("TERM");
    broker.finish().succeeds();
    home
}

/// `None` if it is refused.
fn rendered(rules: &[Rule]) -> Option<String> {
    let aws = Aws::new();
    let acl = rules.iter().map(|rule| json!({"user": rule.user, rule.verdict: rule.access, "topics": [rule.filter]}));
    let sync = aws.sync(&telemetry().with("acl", acl.collect::<Value>()));
    if sync.code != Some(0) {
        sync.exits(2).says("cannot be expressed in mosquitto");
        return None;
    }
    Some(aws.credentials().unwrap()["acl"]["files"]["acl"].as_str().unwrap().to_owned())
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn an_acl_is_refused_exactly_when_mosquitto_would_decide_otherwise() {
    let (home, mut refusals) = (with_retained_messages(), 0);
    for seed in 0..DRAWS {
        let rules = draw(&mut Rng::with_seed(seed), &FILTERS);
        if let Some(acl) = rendered(&rules) {
            assert_eq!(decided(&home, &acl), declared(&rules), "seed {seed}: {rules:?}");
        } else {
            assert_ne!(decided(&home, &word_for_word(&rules)), declared(&rules), "seed {seed}: {rules:?}");
            refusals += 1;
        }
    }
    println!("{refusals} of {DRAWS} were refused");
    assert!((DRAWS / 5..DRAWS * 4 / 5).contains(&refusals));
}

#[test]
#[ignore = "needs Mosquitto: run integration/run"]
fn an_acl_with_placeholders_that_is_accepted_decides_as_declared() {
    let (home, mut accepted) = (with_retained_messages(), 0);
    for seed in 0..DRAWS {
        let mut rules = draw(&mut Rng::with_seed(seed), &WITH_PLACEHOLDERS);
        // Or hardly any would be accepted.
        rules.truncate(3);
        if let Some(acl) = rendered(&rules) {
            assert_eq!(decided(&home, &acl), declared(&rules), "seed {seed}: {rules:?}");
            accepted += 1;
        }
    }
    println!("{accepted} of {DRAWS} were accepted");
    assert!(accepted > DRAWS / 5);
}
