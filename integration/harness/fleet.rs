//! Many clusters, and what AWS's own records say of the order in which they restarted.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::*;

pub const WAVE: &str = "brokerkeeper.dev/wave";
pub const RETRY: &str = "brokerkeeper.dev/retry";
pub const UPGRADE: &str = "UpdateClusterKafkaVersion";
/// In the order of their waves, which is not that of the alphabet.
pub const STAGES: [&str; 3] = ["test", "staging", "prod"];

/// `test-0`, `test-1` and so on, with production first.
pub fn three_waves(each: usize) -> Vec<Manifest> {
    let stages = STAGES.into_iter().zip(1..4).rev();
    stages
        .flat_map(|(stage, wave)| (0..each).map(move |number| cluster(&format!("{stage}-{number}")).in_wave(wave)))
        .collect()
}

pub fn upgraded(manifests: &[Manifest]) -> Vec<Manifest> {
    manifests.iter().map(|manifest| manifest.clone().with(VERSION, "3.9.x")).collect()
}

impl Manifest {
    pub fn in_wave(self, wave: i32) -> Self {
        self.annotated(WAVE, &wave.to_string())
    }
}

#[derive(Clone, Debug)]
pub struct Restart {
    pub cluster: String,
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Aws {
    pub fn fail_always(&self, action: &str, cluster: &str) {
        self.inject(
            Fault::new(action, Effect::FailOperation { message: "No capacity".into() }).on(cluster).times(u32::MAX),
        );
    }

    /// Those to which that call was made.
    pub fn reached_by(&self, action: &str) -> BTreeSet<String> {
        self.calls(action).into_iter().map(|call| call.resource).collect()
    }

    /// Every operation of the clusters that this call has reached.
    pub fn restarts(&self, action: &str) -> Vec<Restart> {
        let of = |cluster: String| {
            let page =
                self.call("GET", "/v1/clusters/{}/operations", &self.cluster(&cluster)["clusterArn"], Value::Null).1;
            let time = |time: &Value| time.as_str().map_or(Timestamp::MAX, |time| time.parse().unwrap());
            let restart = |info: &Value| Restart {
                cluster: cluster.clone(),
                start: time(&info["creationTime"]),
                end: time(&info["endTime"]),
            };
            page["clusterOperationInfoList"].as_array().unwrap().iter().map(restart).collect::<Vec<_>>()
        };
        self.reached_by(action).into_iter().flat_map(of).collect()
    }

    /// Gives the most that ran at once.
    #[track_caller]
    pub fn assert_upgraded_in_order(&self, clusters: usize) -> usize {
        let restarts = self.restarts(UPGRADE);
        assert_eq!(self.reached_by(UPGRADE).len(), clusters);
        let of = |stage: &'static str| restarts.iter().filter(move |restart| restart.cluster.starts_with(stage));
        for stages in STAGES.windows(2) {
            let (ends, starts) = (of(stages[0]).map(|restart| restart.end), of(stages[1]).map(|restart| restart.start));
            assert!(ends.max().unwrap() <= starts.min().unwrap(), "{restarts:#?}");
        }
        most_at_once(&restarts)
    }

    #[track_caller]
    pub fn assert_only_test_was_upgraded(&self) {
        let reached = self.reached_by(UPGRADE);
        assert!(!reached.is_empty() && reached.iter().all(|name| name.starts_with("test")), "{reached:?}");
    }
}

pub fn most_at_once(restarts: &[Restart]) -> usize {
    let running_at =
        |at: Timestamp| restarts.iter().filter(|restart| (restart.start..restart.end).contains(&at)).count();
    restarts.iter().map(|restart| running_at(restart.start)).max().unwrap_or(0)
}

/// The codes of each step's holds.
pub fn holds(report: &Value) -> Vec<Vec<&str>> {
    fn codes(step: &Value) -> Vec<&str> {
        step["holds"].as_array().unwrap().iter().map(|hold| hold["code"].as_str().unwrap()).collect()
    }
    report["steps"].as_array().unwrap().iter().map(codes).collect()
}
