//! A certificate authority, and what it has signed, as files in a test's directory.

use crate::harness::*;
use crate::outside::installed;

/// Of those that a broker gets.
pub const FILES: [&str; 6] = ["server.crt", "server.key", "devices.crt", "devices.crl", "check.crt", "check.key"];

/// Makes `NAME.crt` and `NAME.key` for the server, `check`, `car-1`, `revoked`, and `stranger`, whom nobody has signed.
pub fn issue_certificates(aws: &Aws) {
    let openssl = |line: String| run(aws.program(installed("bin/openssl")).args(line.split(' '))).succeeds();
    let request = |name: &str| {
        format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} -keyout {name}.key -out {name}.crt"
        )
    };
    for name in ["devices", "stranger"] {
        openssl(request(name));
    }
    for name in ["server", "check", "car-1", "revoked"] {
        openssl(request(name) + " -CA devices.crt -CAkey devices.key -addext basicConstraints=CA:FALSE");
    }
    aws.write("index", "");
    aws.write(
        "ca.conf",
        "[ca]\ndefault_ca = own\n[own]\ndatabase = index\ndefault_md = sha256\ndefault_crl_days = 2\n",
    );
    for task in ["-revoke revoked.crt", "-gencrl -out devices.crl"] {
        openssl(format!("ca -config ca.conf -cert devices.crt -keyfile devices.key {task}"));
    }
}

pub fn read(aws: &Aws, name: &str) -> String {
    std::fs::read_to_string(aws.directory.path().join(name)).unwrap()
}
