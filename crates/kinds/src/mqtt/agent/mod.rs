//! The Python agent that runs beside the broker. It fills in the secrets, runs the boot check and watches the broker.

macro_rules! modules {
    ($($name:literal),*) => { &[$(($name, include_str!($name))),*] };
}

/// Each module is a file name and its source text.
type Modules = &'static [(&'static str, &'static str)];

const SHARED: Modules =
    modules!["agent.py", "home.py", "files.py", "client.py", "check.py", "emqx.py", "bridges.py", "metrics.py"];
const ON_EC2: Modules = modules!["instance.py", "dates.py"];
const IN_A_POD: Modules = modules!["pod.py", "cluster.py"];

pub fn on_ec2() -> impl Iterator<Item = (&'static str, &'static str)> {
    SHARED.iter().chain(ON_EC2).copied()
}

pub fn in_a_pod() -> impl Iterator<Item = (&'static str, &'static str)> {
    SHARED.iter().chain(IN_A_POD).copied()
}
