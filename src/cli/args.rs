//! The command line. Every flag also has a `BROKERKEEPER_*` variable.

use std::path::PathBuf;
use std::time::Duration;

use brokerkeeper_aws::client::Connection;
use brokerkeeper_aws::conformance::Setup;
use brokerkeeper_core::resource::parse_region;
use brokerkeeper_kinds::msk::cluster::manifest::handling::parse_secret;
use brokerkeeper_kube::operator::RoleGrant;
use clap::builder::BoolishValueParser;
use clap::{ArgAction, ArgGroup, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use super::values::{duration, owner, positive_duration, url};

const EXIT_CODES: &str =
    "Exit codes: 0 done or in sync; 1 failed or refused; 2 bad usage or bad manifest; 3 not converged yet.";

/// Keeps Amazon MSK clusters and MQTT brokers equal to what YAML manifests declare.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub options: Options,
}

impl Cli {
    pub fn definition() -> clap::Command {
        with_variables(Self::command())
    }

    pub fn read() -> Result<Self, clap::Error> {
        Self::from_arg_matches(&Self::definition().try_get_matches()?)
    }
}

fn with_variables(command: clap::Command) -> clap::Command {
    let with_variable = |arg: clap::Arg| {
        let Some(name) = arg.get_long().map(|long| format!("BROKERKEEPER_{}", long.to_uppercase().replace('-', "_")))
        else {
            return arg;
        };
        let arg = arg.env(name).hide_env_values(true);
        if matches!(arg.get_action(), ArgAction::SetTrue) { arg.value_parser(BoolishValueParser::new()) } else { arg }
    };
    command.mut_args(with_variable).mut_subcommands(with_variables)
}

#[derive(Args, Default)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// The format of the results on stdout
    #[arg(long, short, global = true, value_enum)]
    pub output: Option<Output>,
    /// Who owns what this run creates; resources of another owner are never changed [default: default]
    #[arg(long, global = true, value_parser = owner)]
    pub owner: Option<String>,
    /// The AWS region, in place of AWS_REGION
    #[arg(long, global = true, value_parser = parse_region)]
    pub region: Option<String>,
    /// Where to reach AWS, in place of AWS_ENDPOINT_URL
    #[arg(long, global = true, value_name = "URL", value_parser = url)]
    pub endpoint_url: Option<String>,
    /// How often to look at a resource that is changing [default: 15s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = positive_duration)]
    pub poll_interval: Option<Duration>,
    /// How long to wait for the reply to one AWS call
    #[arg(long, global = true, value_name = "DURATION", value_parser = positive_duration, default_value = "20s")]
    pub call_timeout: Duration,
    /// Which logs go to stderr [default: info for run and operator, and warn otherwise]
    #[arg(long, global = true, value_enum)]
    pub log_level: Option<LogLevel>,
}

impl Options {
    pub fn connection(&self) -> Connection {
        Connection {
            region: self.region.clone(),
            endpoint_url: self.endpoint_url.clone(),
            call_timeout: self.call_timeout,
        }
    }

    pub fn output(&self) -> Output {
        self.output.unwrap_or(Output::Text)
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Output {
    Text,
    Json,
    /// For a pull request; `plan` and `schema` only
    Markdown,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Error,
    Warn,
    /// One line for each write to AWS
    Info,
    Debug,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check manifests, offline
    Validate(Files),
    /// Print every step to convergence, and write nothing
    Plan(PlanArgs),
    /// Converge, then exit
    Sync(SyncArgs),
    /// Print each resource's state, health, size and running operation; without -f, of all that the owner has in the region
    Status(Subjects),
    /// Print the operations that AWS has run on each cluster, newest first
    History(Subjects),
    /// Print the size that each cluster's last two weeks of load call for, and change nothing
    Advise(Files),
    /// Print the moves that a cluster waits for, as a file for kafka-reassign-partitions
    Reassignment(Files),
    /// Print the IAM policy that a KafkaUser's rules or a Team's prefixes mean, or that a Connector's role needs
    Policy(Files),
    /// Print who may use a topic or a group, or what a principal may do, from the ACLs that a cluster has
    Access(AccessArgs),
    /// Delete what the manifests name, waiting for ACTIVE first
    Delete(DeleteArgs),
    /// Poll for ever, from files, directories or s3://BUCKET/PREFIX
    Run(RunArgs),
    /// Poll for ever, on the custom resources of a Kubernetes cluster
    Operator(OperatorArgs),
    /// Print the CRDs
    Crds,
    /// Ask a running `run` or `operator` whether it is healthy; for images without curl
    Healthcheck(Listen),
    /// Print manifests for what exists in the region
    Import(ImportArgs),
    /// Print the JSON Schema of the manifests, or with --output markdown their reference
    Schema,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    Man { directory: PathBuf },
    /// Create, change and delete real resources, to see whether AWS behaves as the simulator does; asks first
    Conformance(ConformanceArgs),
    /// Serve the AWS simulator
    #[cfg(feature = "sim")]
    Sim(SimArgs),
    /// Create, change and delete a cluster on the built-in simulator; needs no account
    #[cfg(feature = "sim")]
    Demo,
}

#[derive(Args)]
pub struct Files {
    /// A file, a directory (read recursively) or - for stdin; any number of times
    #[arg(long = "file", short = 'f', alias = "filename", value_name = "PATH", required = true, num_args = 1..)]
    pub paths: Vec<PathBuf>,
    /// Just these resources, each as NAME, NAMESPACE/NAME or KIND/NAME; waves still hold them
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub only: Vec<String>,
}

#[derive(Args)]
#[command(mut_arg("paths", |paths| paths.required(false)))]
pub struct Subjects {
    #[command(flatten)]
    pub files: Files,
    /// The same as --only
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
}

const MAX_DISRUPTIONS: usize = 3;

#[derive(Args)]
pub struct Pace {
    /// At most so many clusters and MQTT brokers are disrupted at one time; 0 is no limit
    #[arg(long, value_name = "COUNT", default_value_t = MAX_DISRUPTIONS)]
    pub max_disruptions: usize,
    /// How long a wave stays healthy before the next begins
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "0s")]
    pub soak: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { max_disruptions: MAX_DISRUPTIONS, soak: Duration::ZERO }
    }
}

#[derive(Args)]
pub struct Notify {
    /// A webhook, such as Slack's, to tell when something fails, hangs, needs approval or finishes
    #[arg(long = "notify", value_name = "URL")]
    pub url: Option<String>,
}

#[derive(Args, Default)]
pub struct Scope {
    /// Take over resources of the same name that have no owner
    #[arg(long)]
    pub adopt: bool,
    /// Also delete what --owner owns and no manifest names, once the rest is in sync
    #[arg(long)]
    pub prune: bool,
    /// Refuse to prune more resources than this
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    pub max_deletes: usize,
}

#[derive(Args, Default)]
pub struct Waiting {
    /// Stop with exit code 3 after this long; AWS finishes what it has begun [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub timeout: Option<Duration>,
    /// Send what can be sent now, and exit
    #[arg(long)]
    pub no_wait: bool,
    /// Exit with 3 once all that is left waits for a person, or for a time over five minutes away
    #[arg(long)]
    pub exit_when_held: bool,
}

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub scope: Scope,
    /// Exit with 3 when something is not in sync
    #[arg(long)]
    pub exit_code: bool,
    /// Save the plan, for sync --plan
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub pace: Pace,
}

#[derive(Args)]
pub struct SyncArgs {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub scope: Scope,
    #[command(flatten)]
    pub waiting: Waiting,
    #[command(flatten)]
    pub pace: Pace,
    #[command(flatten)]
    pub notify: Notify,
    /// Take only the steps that plan --out saved; exit with 1, before any write, if more are needed
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    /// Do not try again an operation that AWS shows as failed, as run does not; for a sync on a schedule
    #[arg(long)]
    pub no_retry: bool,
    /// Try the manifests on an empty built-in simulator; your AWS settings are not read
    #[cfg(feature = "sim")]
    #[arg(long)]
    pub simulate: bool,
}

#[derive(Args)]
pub struct Listen {
    /// The address of /healthz, /readyz, /metrics, /status and the status page
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub listen: String,
}

#[derive(Args)]
pub struct Continuous {
    #[command(flatten)]
    pub listen: Listen,
    #[command(flatten)]
    pub pace: Pace,
    #[command(flatten)]
    pub notify: Notify,
    /// How often to look at a resource that has nothing to do [default: ten poll intervals]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub idle_interval: Option<Duration>,
    /// How often to read each cluster's health, for which CloudWatch charges; 0s is never [default: twenty poll intervals]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub health_interval: Option<Duration>,
    /// Report drift, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// /healthz fails when the loop has not come round for this long
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "5m")]
    pub stuck_after: Duration,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub scope: Scope,
    #[command(flatten)]
    pub common: Continuous,
    /// How long a resource must have had no manifest before it is pruned
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30m")]
    pub prune_delay: Duration,
}

#[derive(Args)]
pub struct OperatorArgs {
    #[command(flatten)]
    pub common: Continuous,
    /// The namespaces to watch [default: all]
    #[arg(long, value_delimiter = ',')]
    pub namespace: Vec<String>,
    /// Only resources with these labels, such as team=checkout
    #[arg(long)]
    pub selector: Option<String>,
    /// A role that resources may name, in one namespace or in all
    #[arg(long, value_name = "[NAMESPACE=]ARN", value_delimiter = ',', value_parser = RoleGrant::parse)]
    pub allow_role: Vec<RoleGrant>,
    /// Only these may launch EC2 instances, or use another namespace's cluster that has no Team [default: all]
    #[arg(long, value_name = "NAMESPACE", value_delimiter = ',')]
    pub platform_namespaces: Option<Vec<String>>,
    /// Operators that split a fleet each need their own
    #[arg(long, default_value = "brokerkeeper")]
    pub lease_name: String,
    /// By default the pod's namespace, or that of the kubeconfig
    #[arg(long)]
    pub lease_namespace: Option<String>,
    /// How long a leader that has died is waited for
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "15s")]
    pub lease_duration: Duration,
}

#[derive(Args)]
pub struct KafkaLogin {
    /// The name or ARN of the secret to log in to brokers with [default: IAM, or one that the cluster has]
    #[arg(long = "kafka-login", value_name = "SECRET", value_parser = parse_secret)]
    pub secret: Option<String>,
}

#[derive(Args)]
pub struct ImportArgs {
    #[command(flatten)]
    pub login: KafkaLogin,
    /// Write into this new directory instead: platform.yaml, and CLUSTER/PREFIX.yaml for topics and users
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("question").args(["topic", "group", "principal"]).required(true).multiple(true)))]
pub struct AccessArgs {
    /// The cluster's name in AWS, or its ARN
    #[arg(long)]
    pub cluster: String,
    /// Who may use the topic of this name
    #[arg(long, conflicts_with = "group")]
    pub topic: Option<String>,
    /// Who may use the consumer group of this name
    #[arg(long)]
    pub group: Option<String>,
    /// What this one may do, such as User:billing; a name alone is a User
    #[arg(long)]
    pub principal: Option<String>,
    /// For a client at this address [default: any]
    #[arg(long, value_name = "IP")]
    pub host: Option<String>,
    #[command(flatten)]
    pub login: KafkaLogin,
}

#[derive(Args)]
pub struct DeleteArgs {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub waiting: Waiting,
    /// Really delete; without it, the steps are only printed
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct ConformanceArgs {
    #[command(flatten)]
    pub setup: Setup,
    /// Only delete what the run of this name has left
    #[arg(long, value_name = "RUN", value_parser = super::conformance::parse_run)]
    pub clean_up: Option<String>,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

#[cfg(feature = "sim")]
#[derive(Args)]
pub struct SimArgs {
    /// The address to serve on; with port 0, the port is chosen and printed
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4599")]
    pub listen: String,
    /// How long a create, an update or a delete takes
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "2s")]
    pub op_time: Duration,
    /// Added to every call
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "0s")]
    pub latency: Duration,
    /// How long reads go on showing what was true before a write
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "0s")]
    pub read_lag: Duration,
    /// The time from one growth of a cluster's storage to the next
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "6h")]
    pub storage_cooldown: Duration,
    /// Run each instance's user data on this machine, with the broker and the AWS CLI from PATH; loopback only
    #[arg(long)]
    pub boot_instances: bool,
    /// Run real Kafka brokers for each cluster, from the jars in this directory and `java` from PATH; loopback only
    #[arg(long, value_name = "DIR")]
    pub boot_kafka: Option<PathBuf>,
}
