//! The simulator's commands: `sim`, and `sync --simulate`.

use std::time::Duration;

use brokerkeeper_aws::client::Session;
use brokerkeeper_core::manifest::Manifests;
use brokerkeeper_core::resource::Goal;
use brokerkeeper_kafka::Network;
use brokerkeeper_sim::{Control, Simulator, Timing};
use tokio::net::TcpListener;

use super::args::{SimArgs, Waiting};
use super::job::{Job, Setup};
use super::signals::Stop;
use super::{Exit, Failure, print, say};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A configuration that the manifests name but do not declare is assumed to hold this, which allows every feature.
const ASSUMED_PROPERTIES: &str = "allow.everyone.if.no.acl.found=false\n";

pub async fn serve(args: &SimArgs) -> Result<Exit, Failure> {
    let mut timing = Timing::default();
    (timing.operation, timing.latency) = (args.op_time, args.latency);
    (timing.read_lag, timing.storage_cooldown) = (args.read_lag, args.storage_cooldown);
    let listener = TcpListener::bind(&args.listen)
        .await
        .map_err(|error| Failure::Failed(format!("Cannot listen on {}: {error}.", args.listen)))?;
    let url = format!("http://{}", listener.local_addr()?);
    let (simulator, stop) = (Simulator::new(timing), Stop::on_signal_or_after(None)?);
    let needs_loopback = |reason: &str| match listener.local_addr()?.ip().is_loopback() {
        true => Ok(()),
        false => Err(Failure::Usage(format!("{reason}, so it needs a loopback address."))),
    };
    if args.boot_instances {
        needs_loopback("--boot-instances runs whatever a caller sends")?;
        simulator.boot_instances(&url, Vec::new())?;
    }
    if let Some(jars) = &args.boot_kafka {
        needs_loopback("--boot-kafka starts brokers for whoever asks")?;
        simulator.boot_kafka(jars).map_err(|error| Failure::Usage(format!("--boot-kafka: {error}.")))?;
    }
    say(&format!("Simulating AWS. Set AWS_ENDPOINT_URL={url}, any region and any credentials."));
    say(&format!("For TLS to its brokers, save {url}/_sim/authority.pem and name that file in SSL_CERT_FILE."));
    print(&format!("{url}\n"))?;
    let permit = stop.permit();
    let result = tokio::select! {
        result = simulator.clone().serve(listener) => result,
        () = permit.stopped() => Ok(()),
    };
    simulator.halt_instances();
    Ok(result.map(|()| Exit::Done)?)
}

/// A simulator inside this process, on a loopback port.
pub struct BuiltIn {
    pub simulator: Simulator,
    url: String,
}

impl BuiltIn {
    pub async fn start(operation_time: Duration) -> Result<Self, Failure> {
        let mut timing = Timing::default();
        timing.operation = operation_time;
        let (simulator, listener) = (Simulator::new(timing), TcpListener::bind("127.0.0.1:0").await?);
        let url = format!("http://{}", listener.local_addr()?);
        tokio::spawn(simulator.clone().serve(listener));
        Ok(Self { simulator, url })
    }

    fn network(&self) -> Network {
        let simulator = self.simulator.clone();
        Network::simulated(move |address| simulator.connect(address), &self.simulator.certificates().authority)
    }

    pub fn job(&self, manifests: Manifests, setup: Setup) -> Result<Job, Failure> {
        let expected: Vec<String> = manifests.resources.iter().flat_map(|resource| resource.expects()).collect();
        // The manifests' own ARNs tell which region they are meant for.
        let region = setup.options.region.as_deref().or_else(|| expected.iter().find_map(|arn| arn.split(':').nth(3)));
        let session =
            Session::for_simulator(&self.url, region.unwrap_or("us-east-1")).reaching_brokers_by(self.network());
        for arn in expected {
            self.simulator
                .control(Control::Assume { arn, properties: ASSUMED_PROPERTIES.to_owned() })
                .map_err(Failure::Failed)?;
        }
        let simulator = self.simulator.clone();
        let progress = setup
            .progress
            .skipping_waits(move |to| drop(simulator.control(Control::SetClock { to: to.max(simulator.now()) })));
        Job::on(session, manifests, Setup { progress, ..setup }, POLL_INTERVAL)
    }
}

pub async fn sync(manifests: Manifests, setup: Setup<'_>, waiting: &Waiting) -> Result<Exit, Failure> {
    say("This is a simulation that starts from an empty account. AWS is not contacted.");
    let built_in = BuiltIn::start(Duration::from_millis(200)).await?;
    built_in.job(manifests, setup)?.converge(Goal::Present, waiting, || true).await
}
