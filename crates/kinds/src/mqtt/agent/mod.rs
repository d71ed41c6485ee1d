//! The Python agent that runs beside the broker. It fills in the secrets, proves the broker, and reloads its credentials.

macro_rules! modules {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!($name))),*] };
}

/// Each module is a file name and its source text.
type Modules = &'static [(&'static str, &'static str)];

const SHARED: Modules = modules![
    "agent.py",
    "boot.py",
    "bridges.py",
    "certificates.erl",
    "check.py",
    "client.py",
    "container.py",
    "credentials.py",
    "dates.py",
    "emqx.py",
    "emqx_api.py",
    "files.py",
    "holders.py",
    "home.py",
    "logins.py",
    "metrics.py",
    "mosquitto.py",
    "nanomq.py",
    "reloads.py",
    "rules.py",
    "sessions.py",
    "start.sh",
    "stores.py",
    "x509.py",
];
const ON_EC2: Modules = modules!["instance.py"];
const IN_A_POD: Modules = modules!["pod.py", "cluster.py"];

pub fn on_ec2() -> impl Iterator<Item = (&'static str, &'static str)> {
    SHARED.iter().chain(ON_EC2).copied()
}

pub fn in_a_pod() -> impl Iterator<Item = (&'static str, &'static str)> {
    SHARED.iter().chain(IN_A_POD).copied()
}
