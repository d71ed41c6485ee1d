//! `demo`: the main job from start to end, with the code of `plan`, `sync` and `delete`.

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
    let demo = Demo(BuiltIn::start(Duration::from_millis(800)).await?);
    print("All of this runs against a simulator of AWS inside this process.\n")?;

    heading("Create a cluster", "sync -f orders.yaml")?;
    demo.converge(ORDERS, Goal::Present, true).await?;
    heading(
        "Change the volume size, the instance type and the broker count in one edit",
        "plan -f orders-scaled.yaml",
    )?;
    demo.plan(ORDERS_SCALED, Exit::NotConverged).await?;
    heading("Apply the steps, one at a time", "sync -f orders-scaled.yaml")?;
    demo.converge(ORDERS_SCALED, Goal::Present, true).await?;
    heading("Nothing is left to do", "plan -f orders-scaled.yaml")?;
    demo.plan(ORDERS_SCALED, Exit::Done).await?;

    demo.move_partitions().await?;

    let larger = ORDERS_SCALED.replace("m7g.xlarge", "m7g.2xlarge");
    heading("Start another update", "sync -f orders-larger.yaml --no-wait")?;
    demo.converge(&larger, Goal::Present, false).await?;
    heading("Delete the cluster while it is still updating", "delete -f orders-larger.yaml --yes")?;
    demo.converge(&larger, Goal::Absent, true).await?;

    let with_one_more = TELEMETRY.replace("    - name: ingest\n", "    - name: ingest\n    - name: dashboard\n");
    demo.0.simulator.control(Control::SetOperationTime { millis: 300 }).map_err(Failure::Failed)?;
    heading("Create an MQTT broker on EC2", "sync -f telemetry.yaml")?;
    demo.converge(TELEMETRY, Goal::Present, true).await?;
    heading("Add a user", "plan -f telemetry.yaml")?;
    demo.plan(&with_one_more, Exit::NotConverged).await?;
    heading("Roll the new revision out beside the old one", "sync -f telemetry.yaml")?;
    demo.converge(&with_one_more, Goal::Present, true).await?;

    let writes: Vec<_> = demo.0.simulator.calls().into_iter().filter(|call| call.write).collect();
    let rejected = writes.iter().filter(|call| call.status != 200).count();
    print(&format!("\nThe simulator got {} writes, and rejected {rejected}.\n", writes.len()))?;
    Ok(if rejected == 0 { Exit::Done } else { Exit::Failed })
}

fn heading(title: &str, command: &str) -> Result<(), Failure> {
    print(&format!("\n== {title}\n$ brokerkeeper {command}\n"))
}

impl Demo {
    async fn move_partitions(&self) -> Result<(), Failure> {
        let control = |control| self.0.simulator.control(control).map_err(Failure::Failed);
        control(Control::SetOperationTime { millis: 300 })?;
        for (topic, partitions, bytes) in [("orders", 12, 24 << 20), ("payments", 6, 6 << 20)] {
            let (cluster, topic, configs) = ("orders".to_owned(), topic.to_owned(), Default::default());
            let fill = Control::FillTopic { cluster: cluster.clone(), topic: topic.clone(), bytes };
            control(Control::CreateTopic { cluster, topic, partitions, replication_factor: 3, configs })?;
            control(fill)?;
        }
        let with =
            |brokers: u32| ORDERS_MANAGED.replace("numberOfBrokerNodes: 9", &format!("numberOfBrokerNodes: {brokers}"));
        heading(
            "The cluster has topics now. Go from six brokers to nine, and move the partitions",
            "plan -f orders-managed.yaml",
        )?;
        self.plan(&with(9), Exit::NotConverged).await?;
        for (title, brokers) in
            [("Add the brokers, and spread the load", 9), ("Back to six: drain three, and remove them", 6)]
        {
            heading(title, "sync -f orders-managed.yaml")?;
            self.converge(&with(brokers), Goal::Present, true).await?;
            let kafka = self.0.simulator.kafka("orders").map_err(Failure::Failed)?;
            let mebibytes = kafka["brokers"]
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(|(_, one)| Some(one["bytes"].as_u64()? >> 20));
            print(&format!("The brokers hold {} MiB.\n", joined(mebibytes)))?;
        }
        control(Control::SetOperationTime { millis: 800 })
    }

    fn job(&self, yaml: &str, progress: Progress) -> Result<Job, Failure> {
        let manifests = brokerkeeper_kinds::load([Source::decode("demo", yaml.as_bytes())])?;
        self.0.job(manifests, Setup::new(&Scope::default(), &Options::default(), progress))
    }

    async fn plan(&self, yaml: &str, expected: Exit) -> Result<(), Failure> {
        check(self.job(yaml, Progress::silent())?.plan(None).await?, expected)
    }

    async fn converge(&self, yaml: &str, goal: Goal, waits: bool) -> Result<(), Failure> {
        let waiting = Waiting { timeout: Some(Duration::from_mins(2)), no_wait: !waits, exit_when_held: false };
        let exit = self.job(yaml, Progress::on_stderr())?.converge(goal, &waiting, || true).await?;
        check(exit, if waits { Exit::Done } else { Exit::NotConverged })
    }
}

fn check(exit: Exit, expected: Exit) -> Result<(), Failure> {
    if exit == expected {
        Ok(())
    } else {
        Err(Failure::Failed(format!("The demo stops here: that command ended with exit code {}.", exit as u8)))
    }
}
