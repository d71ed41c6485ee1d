//! The life cycle of a broker against moto, an EC2 that we did not write.
//!
//! moto boots nothing and has one fixed console text. So where an instance would report, the test
//! sets the tag that the controller would set on reading that report.

use std::io::{Read, Write};

use super::installed;
use crate::harness::*;

struct Moto {
    aws: Aws,
    address: String,
    _server: Running,
}

impl Moto {
    fn start() -> Self {
        let aws = Aws::new();
        let mut server = Running::start(
            isolated(installed("pypi/bin/moto_server"), aws.directory.path()).args(["-H", "127.0.0.1", "-p", "0"]),
            "",
        );
        server.wait_for("Press CTRL+C");
        let address = server.stderr().split("http://").nth(1).unwrap().split_whitespace().next().unwrap().to_owned();
        Self { aws, address, _server: server }
    }

    fn query(&self, service: &str, query: &str) -> String {
        let (mut stream, body) = (std::net::TcpStream::connect(&self.address).unwrap(), format!("Action={query}"));
        let scope = format!("AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/{service}/aws4_request");
        let headers = format!(
            "Host: {}\r\nAuthorization: {scope}\r\nContent-Type: application/x-www-form-urlencoded",
            self.address
        );
        write!(stream, "POST / HTTP/1.0\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.contains(" 200 "), "{reply}");
        reply
    }

    fn estate(&self) -> Estate {
        Estate::read(|query| self.query("ec2", query))
    }

    fn run(&self, arguments: &str, manifest: &Manifest) -> Finished {
        self.aws.run(&format!("{arguments} --endpoint-url http://{} --timeout 100s", self.address), manifest)
    }

    fn roll_out(&self, manifest: &Manifest) {
        let before = self.estate().running;
        self.run("sync --no-wait", manifest).exits(3).says("to boot");
        let new = self.estate().running.into_iter().find(|id| !before.contains(id)).unwrap();
        self.query(
            "ec2",
            &format!("CreateTags&ResourceId.1={new}&Tag.1.Key=brokerkeeper.dev/checked&Tag.1.Value=true"),
        );
        self.run("sync", manifest).succeeds();
        self.run("sync", manifest).succeeds().never_says("started");
    }
}

#[test]
#[ignore = "needs moto: run integration/run"]
fn a_broker_is_created_replaced_repaired_and_deleted() {
    let moto = Moto::start();
    let subnet = elements(&moto.query("ec2", "DescribeSubnets"), "subnetId").remove(0);
    moto.query("iam", "CreateInstanceProfile&InstanceProfileName=mqtt-broker");
    let manifest =
        telemetry().with_volume().with("ec2.subnetID", subnet).with("ec2.ingress", json!([{"cidr": "203.0.113.0/24"}]));
    moto.roll_out(&manifest);
    let first = moto.estate();
    assert_eq!((first.addresses.len(), first.volumes.len()), (1, 1));
    first.assert_succeeds(&first);

    let edited = manifest
        .with("version", "2.0.21")
        .with("ec2.dataVolume", json!({"size": 20, "retain": false}))
        .with("ec2.ingress", json!([{"cidr": "198.51.100.0/24"}]));
    moto.roll_out(&edited);
    moto.estate().assert_succeeds(&first);
    assert_ne!(moto.estate().running, first.running);

    moto.query("ec2", &format!("StopInstances&InstanceId.1={}", moto.estate().running[0]));
    moto.run("sync", &edited).succeeds().says("Start the instance");
    moto.run("delete --yes", &edited).succeeds();
    assert_eq!(moto.estate(), Estate::default());
}
