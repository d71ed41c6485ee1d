//! The `demo` command, which runs the real code of `plan`, `sync` and `delete` on the simulator.

use std::time::Duration;

use brokerkeeper_core::manifest::Source;
use brokerkeeper_core::resource::Goal;
use brokerkeeper_core::text::joined;
use brokerkeeper_sim::Control;

use super::args::{Options, Scope, Waiting};
use super::job::{Job, Setup};
use super::progress::Progress;
use super::simulate::BuiltIn;
use super::{Exit, Failure, print};

const ORDERS: &str = include_str!("../../manifests/examples/orders.yaml");
const ORDERS_SCALED: &str = include_str!("../../manifests/examples/orders-scaled.yaml");
const ORDERS_MANAGED: &str = include_str!("../../manifests/examples/orders-managed.yaml");
const TELEMETRY: &str = include_str!("../../manifests/examples/telemetry.yaml");

struct Demo(BuiltIn);

pub async fn run() -> Result<Exit, Failure> {
    let demo = Demo(BuiltIn::start(Duration::from_millis(300)).await?);
    print("All of this runs against a simulator of AWS inside this process.\n")?;

    heading("Create a cluster", "sync -f orders.yaml")?;
    demo.converge(ORDERS, Goal::Present).await?;
    heading(
        "Change the volume size, the instance type and the broker count in one edit",
        "plan -f orders-scaled.yaml",
    )?;
    check(demo.job(ORDERS_SCALED, Progress::silent())?.plan(None).await?, Exit::NotConverged)?;
    heading("Apply the steps, one at a time", "sync -f orders-scaled.yaml")?;
    demo.converge(ORDERS_SCALED, Goal::Present).await?;

    demo.fill_with_topics()?;
    heading("The cluster has topics now. Add three brokers, and spread the partitions", "sync -f orders-managed.yaml")?;
    demo.converge(ORDERS_MANAGED, Goal::Present).await?;
    demo.show_load()?;
    heading("Delete the cluster", "delete -f orders-managed.yaml --yes")?;
    demo.converge(ORDERS_MANAGED, Goal::Absent).await?;

    if cfg!(feature = "ec2") {
        heading("Create an MQTT broker on EC2", "sync -f telemetry.yaml")?;
        demo.converge(TELEMETRY, Goal::Present).await?;
    }

    let writes: Vec<_> = demo.0.simulator.calls().into_iter().filter(|call| call.write).collect();
    let rejected = writes.iter().filter(|call| call.status != 200).count();
    print(&format!("\nThe simulator got {} writes, and rejected {rejected}.\n", writes.len()))?;
    Ok(if rejected == 0 { Exit::Done } else { Exit::Failed })
}

fn heading(title: &str, command: &str) -> Result<(), Failure> {
    print(&format!("\n== {title}\n$ brokerkeeper {command}\n"))
}

impl Demo {
    fn fill_with_topics(&self) -> Result<(), Failure> {
        let control = |control| self.0.simulator.control(control).map_err(Failure::Failed);
        for (topic, partitions, bytes) in [("orders", 12, 24 << 20), ("payments", 6, 6 << 20)] {
            let (cluster, topic, configs) = ("orders".to_owned(), topic.to_owned(), Default::default());
            let fill = Control::FillTopic { cluster: cluster.clone(), topic: topic.clone(), bytes };
            control(Control::CreateTopic { cluster, topic, partitions, replication_factor: 3, configs })?;
            control(fill)?;
        }
        Ok(())
    }

    fn show_load(&self) -> Result<(), Failure> {
        let kafka = self.0.simulator.kafka("orders").map_err(Failure::Failed)?;
        let brokers = kafka["brokers"].as_object().into_iter().flatten();
        let sizes = joined(brokers.filter_map(|(_, one)| Some(one["bytes"].as_u64()? >> 20)));
        print(&format!("The brokers hold {sizes} MiB.\n"))
    }

    fn job(&self, yaml: &str, progress: Progress) -> Result<Job, Failure> {
        let manifests = brokerkeeper_kinds::load([Source::decode("demo", yaml.as_bytes())])?;
        self.0.job(manifests, Setup::new(&Scope::default(), &Options::default(), progress))
    }

    async fn converge(&self, yaml: &str, goal: Goal) -> Result<(), Failure> {
        let waiting = Waiting { timeout: Some(Duration::from_mins(2)), ..Waiting::default() };
        check(self.job(yaml, Progress::brief())?.converge(goal, &waiting, || true).await?, Exit::Done)
    }
}

fn check(exit: Exit, expected: Exit) -> Result<(), Failure> {
    if exit == expected {
        Ok(())
    } else {
        Err(Failure::Failed(format!("The demo stops here: that command ended with exit code {}.", exit as u8)))
    }
}
