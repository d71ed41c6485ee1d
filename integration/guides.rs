//! Runs each guide in `docs/guides/` from top to bottom, and compares the output that it shows with the real one.
//!
//! A block opened with `yaml title="NAME"` is a file, and one with `diff title="NAME"` is an edit to it. A `console`
//! block is a command and its standard output. With `UPDATE_GUIDES=1`, the real output is written into the guide.

use std::collections::HashMap;

use regex_lite::{Captures, Regex};

use crate::harness::*;

const TOKEN: &str = r"plan(-[0-9a-f]{12})+";
/// Times, how long something took, and the random parts of ARNs and tokens differ from run to run.
const VARYING: &str =
    r"([A-Z][a-z]{2} )?\d{4}-\d\d-\d\d[T ][\d:]+Z?|\b\d+ s\b|[0-9a-f]{8}-[0-9a-f-]{27,}|plan(-[0-9a-f]{12})+| +";

struct Reader {
    aws: Aws,
    /// The real approval tokens, by those that the guide shows.
    tokens: HashMap<String, String>,
}

impl Reader {
    fn with_real_tokens(&self, text: &str) -> String {
        self.tokens.iter().fold(text.to_owned(), |text, (shown, real)| text.replace(shown, real))
    }

    fn edit(&self, name: &str, diff: &str) {
        let side =
            |sign| diff.lines().filter_map(|line| Some(format!("{}\n", line.strip_prefix(sign)?))).collect::<String>();
        let (old, new, text) =
            (side('-'), side('+'), std::fs::read_to_string(self.aws.directory.path().join(name)).unwrap());
        assert!(old.is_empty() || text.matches(&old).count() == 1, "{name} does not have these lines once:\n{old}");
        self.aws.write(name, if old.is_empty() { text + &new } else { text.replace(&old, &new) });
    }

    /// Gives the standard output, with the tokens that the guide shows in place of the real ones.
    fn run(&mut self, command: &str, shown: &str) -> String {
        let Some(arguments) = command.strip_prefix("$ brokerkeeper ") else {
            self.aws.control(serde_json::from_str(command.split('\'').nth(1).unwrap()).unwrap());
            return String::new();
        };
        let (output, token) =
            (self.aws.run_alone(&self.with_real_tokens(arguments)).stdout, Regex::new(TOKEN).unwrap());
        let pairs = token.find_iter(shown).zip(token.find_iter(&output));
        self.tokens.extend(pairs.map(|(shown, real)| (shown.as_str().to_owned(), real.as_str().to_owned())));
        self.tokens.iter().fold(output.clone(), |text, (shown, real)| text.replace(real, shown))
    }
}

fn follow(guide: &str) {
    let path = format!("{}/docs/guides/{guide}.md", env!("CARGO_MANIFEST_DIR"));
    let (text, varying) = (std::fs::read_to_string(&path).unwrap(), Regex::new(VARYING).unwrap());
    let (mut reader, mut commands) = (Reader { aws: Aws::new(), tokens: HashMap::new() }, 0);
    let is_updating = setting("UPDATE_GUIDES").is_some();
    let block = Regex::new(r#"(?ms)^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$"#).unwrap();
    let updated = block.replace_all(&text, |block: &Captures| {
        match (&block[1], block.get(2).map(|title| title.as_str())) {
            ("yaml", Some(name)) => drop(reader.aws.write(name, reader.with_real_tokens(&block[3]))),
            ("diff", Some(name)) => reader.edit(name, &reader.with_real_tokens(&block[3])),
            ("console", _) => {
                let (command, shown) = block[3].split_once('\n').unwrap();
                let real = reader.run(command, shown);
                commands += 1;
                if varying.replace_all(real.trim_end(), "_") != varying.replace_all(shown.trim_end(), "_") {
                    assert!(is_updating, "{command}\nis shown with:\n{shown}\nand prints:\n{real}");
                    return format!("```console\n{command}\n{real}```");
                }
            }
            _ => {}
        }
        block[0].to_owned()
    });
    assert_eq!(commands, text.matches("```console").count());
    if is_updating {
        std::fs::write(path, &*updated).unwrap();
    }
}

#[test]
fn a_first_cluster() {
    follow("first-cluster");
}

#[test]
fn onboarding_an_application() {
    follow("onboarding");
}

#[test]
fn sharing_a_cluster_between_teams() {
    follow("teams");
}

#[test]
fn resizing_a_cluster() {
    follow("resizing");
}

#[test]
fn from_mqtt_into_kafka() {
    follow("mqtt-to-kafka");
    assert!(include_str!("../docs/guides/mqtt-to-kafka.md").contains(MQTT_TO_KAFKA.split_once('\n').unwrap().1));
}

#[test]
fn moving_to_express_brokers() {
    follow("express");
}

#[test]
fn a_cut_over_to_a_new_cluster() {
    follow("cut-over");
}

#[test]
fn a_night_on_call() {
    follow("on-call");
}
