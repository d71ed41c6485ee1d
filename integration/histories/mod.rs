//! Deterministic simulation: the real engine and SDK against the simulator, on tokio's paused clock, from a seed.
//!
//! `script` plays one history. `desired` is what the users want, `external_changes` what others do, and `network` what
//! goes wrong on the way. `safety` and `gates` judge each write, and `liveness` the end. They look at what really
//! exists, and use none of the controller's code. Every third seed is of another sort, in `moves`, and
//! `fleet`, `partitions`, `applications`, `connectors`, `migrations`, `contents` and `tenants` have seeds of their own.

mod applications;
mod connectors;
mod contents;
mod controller;
mod desired;
mod external_changes;
mod fleet;
mod forward_compat;
mod gates;
mod liveness;
mod migrations;
mod moves;
mod network;
mod pace;
mod partitions;
mod process;
mod safety;
mod script;
mod stage;
mod tenants;
mod unusable;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::harness::setting;
use script::Outcome;
use stage::Tally;

const QUICK_SET: u64 = 240;
const QUICK_SET_OF_FLEETS: u64 = 40;
/// Each look at the brokers is a TLS handshake and a login.
const QUICK_SET_OF_APPLICATIONS: u64 = 12;
const QUICK_SET_OF_TENANTS: u64 = 4;
/// In percent. A controller that refused everything would break no other rule.
const FEWEST_CONVERGED: u64 = 88;

type Play = fn(u64, bool) -> Outcome;

fn on_paused_clock<F: Future<Output = Outcome>>(seed: u64, history: impl FnOnce(fastrand::Rng) -> F) -> Outcome {
    // The engine's jitter comes from this thread's generator.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(history(fastrand::Rng::with_seed(!seed)))
}

fn play(seed: u64, is_traced: bool) -> Outcome {
    match seed % 3 {
        2 => on_paused_clock(seed, |rng| moves::play(rng, is_traced)),
        _ => on_paused_clock(seed, |rng| script::play(rng, is_traced)),
    }
}

/// Panics with the first seeds of each kind of fault, once `most_failures` have failed or all are played.
fn play_all(play: Play, seeds: &[u64], most_failures: usize) -> Tally {
    let (next, results) = (AtomicU64::new(0), Mutex::new((Tally::new(), BTreeMap::<_, Vec<_>>::new())));
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            threads.spawn(|| {
                while let Some(&seed) = seeds.get(next.fetch_add(1, Ordering::Relaxed) as usize) {
                    let outcome = play(seed, false);
                    let (tally, failures) = &mut *results.lock().unwrap();
                    outcome.tally.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
                    if let Some(broken) = outcome.broken {
                        failures.entry(broken.rule).or_default().push((seed, broken.evidence));
                    }
                    if failures.values().map(Vec::len).sum::<usize>() >= most_failures {
                        break;
                    }
                }
            });
        }
    });
    let (tally, failures) = results.into_inner().unwrap();
    let mut told = String::new();
    for (rule, seeds) in &failures {
        told += &format!("\n{} histories break the rule: {rule}\n", seeds.len());
        for (seed, evidence) in seeds.iter().take(8) {
            told += &format!("  HISTORY={seed}: {evidence:.260}\n");
        }
    }
    assert!(failures.is_empty(), "{tally:?}\n{told}");
    tally
}

/// `None` when `HISTORY` asks for the trace of one.
fn play_as_asked(play: Play, quick_set: u64) -> Option<Tally> {
    // Past the test harness's capture, so that every run shows it.
    let show = |text: String| std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes()).unwrap();
    if let Some(seed) = setting("HISTORY") {
        let outcome = play(seed, true);
        show(outcome.trace.join("\n") + "\n");
        assert_eq!(outcome.broken, None);
        return None;
    }
    let (first, count) = (setting("FIRST_HISTORY").unwrap_or(0), setting("HISTORIES").unwrap_or(quick_set));
    let tally = play_all(play, &(first..first + count).collect::<Vec<_>>(), if count > quick_set { 100 } else { 1 });
    show(format!("{count} histories: {tally:#?}\n"));
    Some(tally)
}

#[track_caller]
fn assert_exercised(tally: &Tally, all: &[&str]) {
    for exercised in all {
        assert!(tally.contains_key(exercised), "no history had {exercised}");
    }
}

#[test]
fn fleets_keep_their_waves_their_canaries_and_their_limit() {
    let play = |seed, is_traced| on_paused_clock(seed, |rng| fleet::play(rng, is_traced));
    let Some(tally) = play_as_asked(play, QUICK_SET_OF_FLEETS) else { return };
    assert_exercised(&tally, &["fleet: restarts", "fleet: two controllers", "fleet: clusters stopped", "crashes"]);
    // Here one controller retries a cluster, while the other gives its turn to the next.
    play_all(play, &[74], 1);
}

#[test]
fn clients_keep_working_while_brokers_come_go_and_restart() {
    let play = |seed, is_traced| on_paused_clock(seed, |rng| partitions::play(rng, is_traced));
    let Some(tally) = play_as_asked(play, QUICK_SET_OF_FLEETS) else { return };
    assert_exercised(
        &tally,
        &["restarts", "removals", "shrinks", "brokers stopped", "crashes in a batch", "edits in a batch"],
    );
}

#[test]
fn applications_keep_their_records_and_their_logins() {
    let play = |seed, is_traced| on_paused_clock(seed, |rng| applications::play(rng, is_traced));
    let Some(tally) = play_as_asked(play, QUICK_SET_OF_APPLICATIONS) else { return };
    assert_exercised(&tally, &["locks", "rotations", "replicator updates", "crashes", "two controllers"]);
}

#[test]
fn connectors_keep_their_position_and_repeat_no_rollback() {
    let play = |seed, is_traced| on_paused_clock(seed, |rng| connectors::play(rng, is_traced));
    let Some(tally) = play_as_asked(play, QUICK_SET_OF_FLEETS) else { return };
    assert_exercised(
        &tally,
        &["replacements", "bad updates", "new plugins", "pauses", "restarts", "crashes", "two controllers"],
    );
    // Here new workers fail on a bad configuration that was never checked, and its correction has to go first.
    play_all(play, &[115, 130], 1);
}

#[test]
fn migrations_keep_their_last_step_for_a_person_and_end_on_one_type() {
    let play = |seed, is_traced| on_paused_clock(seed, |rng| migrations::play(rng, is_traced));
    let Some(tally) = play_as_asked(play, QUICK_SET_OF_FLEETS) else { return };
    assert_exercised(
        &tally,
        &[
            "last steps",
            "rollbacks",
            "stopped moves",
            "failed moves",
            "plans of mixed brokers",
            "new groups",
            "crashes",
        ],
    );
}

#[test]
fn tenants_keep_their_logins_and_lose_a_share_that_is_taken_back() {
    let play = |seed, is_traced| on_paused_clock(seed, |rng| tenants::play(rng, is_traced));
    let Some(tally) = play_as_asked(play, QUICK_SET_OF_TENANTS) else { return };
    assert_exercised(&tally, &["rotations", "shares taken back", "shares given", "crashes"]);
}

#[test]
fn two_owners_keep_their_topics_and_their_acls() {
    let play = |seed, is_traced| on_paused_clock(seed, |rng| contents::play(rng, is_traced));
    let Some(tally) = play_as_asked(play, QUICK_SET_OF_FLEETS) else { return };
    assert!(tally["manifests in sync"] > tally["manifests refused"]);
    assert_exercised(
        &tally,
        &[
            "renamed manifests",
            "invalid manifests",
            "histories with no route",
            "deleted topics",
            "revocations",
            "adoptions",
            "crashes",
        ],
    );
}

#[test]
fn histories_keep_the_promises() {
    let Some(tally) = play_as_asked(play, QUICK_SET) else { return };
    assert!(tally["ended converged"] * 100 >= (tally["ended converged"] + tally["ended refused"]) * FEWEST_CONVERGED);
    assert!(tally["moves: manifests in sync"] > tally["moves: manifests refused"]);
    assert_exercised(
        &tally,
        &[
            "approved writes",
            "disruptive writes under a window",
            "interrupts",
            "pauses",
            "checks behind closed gates",
            "moves: overlapping runs",
            "moves: prunes",
            "moves: sources gone quiet",
            "moves: deletes by the operator",
        ],
    );
}

#[test]
fn a_seed_replays_call_for_call() {
    for seed in [0, 1, 3, 4, 6, 7] {
        let (first, second) = (play(seed, true), play(seed, true));
        assert!(first.tally["calls"] > 0);
        assert_eq!((first.trace, first.tally), (second.trace, second.tally), "seed {seed}");
    }
}
