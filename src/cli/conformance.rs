//! The `conformance` command, which says what it will create, asks for consent, and prints the checks.

use std::sync::Arc;

use brokerkeeper_aws::client::Session;
use brokerkeeper_aws::conformance::Stage;
use brokerkeeper_aws::scenarios;
use brokerkeeper_core::resource::Place;
use brokerkeeper_core::text::printable;
use brokerkeeper_engine::engine::Engine;
use brokerkeeper_engine::rules::Rules;

use super::args::{ConformanceArgs, Options, Output};
use super::job::POLL_INTERVAL;
use super::progress::Progress;
use super::signals::Stop;
use super::{Exit, Failure, print, print_json, say};
use crate::conformance::{Check, Run, manifests};

const RUN_PREFIX: &str = "bk-conformance-";

/// Parses `--clean-up`. The name is also the owner whose resources are deleted, so only a run's name is accepted.
pub fn parse_run(text: &str) -> Result<String, String> {
    let number = text.strip_prefix(RUN_PREFIX).filter(|rest| rest.len() == 8 && u32::from_str_radix(rest, 16).is_ok());
    number.map(|_| text.to_owned()).ok_or_else(|| format!("write the name that the run printed, {RUN_PREFIX}..."))
}

pub async fn run(args: ConformanceArgs, options: &Options) -> Result<Exit, Failure> {
    let ConformanceArgs { mut setup, clean_up, yes } = args;
    if !(2..=3).contains(&setup.subnets.len()) {
        return Err(Failure::Usage("Pass two or three subnets, in different zones, with --subnet.".to_owned()));
    }
    if setup.express && setup.subnets.len() != 3 {
        return Err(Failure::Usage("--express needs three subnets.".to_owned()));
    }
    let name = clean_up.clone().unwrap_or_else(|| format!("{RUN_PREFIX}{:08x}", fastrand::u32(..)));
    setup.run.clone_from(&name);
    manifests(&setup, Stage::Busy)?;
    let session = Session::from_environment(options.connection()).await;
    let aws = session.at(&Place::default())?;
    let region = aws.region();
    let again = format!("run the same command again with --clean-up {name}");
    if clean_up.is_none() {
        let creates: Vec<_> = scenarios(&setup, Stage::Busy).map(|scenario| scenario.creates).collect();
        say(&format!("This creates in {region}, under the name and owner {name}:\n  {}", creates.join("\n  ")));
        say("AWS charges for them, and takes hours. They are deleted at the end, and after one Ctrl-C.");
        say(&format!("If this process is killed, {again}."));
        if !yes && !is_confirmed()? {
            return Err(Failure::Usage("Nothing was created.".to_owned()));
        }
    }

    let (progress, stop) = (Arc::new(Progress::on_stderr()), Stop::on_signal_or_after(None)?);
    let poll_interval = options.poll_interval.unwrap_or(POLL_INTERVAL);
    let engine = Arc::new(Engine {
        rules: Rules::default(),
        driver: Arc::new(session),
        owner: name.clone(),
        adopt: false,
        poll_interval,
        observer: progress.clone(),
    });
    let mut run = Run { engine, aws, setup, checks: Vec::new() };
    let has_ended = clean_up.is_some() || run.play(&stop.permit()).await.is_some();
    progress.line("Deleting what the run created.");
    let is_clean = run.clean_up().await.is_some();
    progress.finish();
    match options.output() {
        Output::Json => print_json(&serde_json::json!({"run": name, "checks": run.checks}))?,
        _ => print(&run.checks.iter().map(line).collect::<String>())?,
    }
    if !is_clean {
        say(&format!("Something may be left in AWS. Fix the cause, and {again}."));
    }
    let has_passed = has_ended && is_clean && run.checks.iter().all(|check| check.failure.is_none());
    Ok(if has_passed { Exit::Done } else { Exit::Failed })
}

fn is_confirmed() -> std::io::Result<bool> {
    say("Type yes to go on:");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(answer.trim() == "yes")
}

fn line(Check { name, failure }: &Check) -> String {
    failure.as_ref().map_or_else(|| format!("passed  {name}\n"), |why| format!("FAILED  {name}: {}\n", printable(why)))
}
