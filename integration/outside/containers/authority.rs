//! A certificate authority, and what it has signed, as files in a test's directory.

use crate::harness::*;
use crate::outside::installed;

/// Of those that a broker gets.
pub const FILES: [&str; 6] = ["server.crt", "server.key", "devices.crt", "devices.crl", "check.crt", "check.key"];

fn openssl<'a>(aws: &Aws, arguments: impl IntoIterator<Item = &'a str>) {
    run(aws.program(installed("bin/openssl")).args(arguments)).succeeds();
}

fn request(aws: &Aws, name: &str, signing: &str) {
    let named = [format!("/CN={name}"), format!("{name}.key"), format!("{name}.crt")];
    let usual = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(' ');
    openssl(
        aws,
        usual.chain(["-subj", &named[0], "-keyout", &named[1], "-out", &named[2]]).chain(signing.split_whitespace()),
    );
}

/// Makes `NAME.crt` and `NAME.key`, in place of any earlier ones, and gives the name.
pub fn issue(aws: &Aws, name: &str) -> String {
    request(aws, name, "-CA devices.crt -CAkey devices.key -addext basicConstraints=CA:FALSE");
    name.to_owned()
}

/// Adds `NAME.crt` to `devices.crl`.
pub fn revoke(aws: &Aws, name: &str) {
    for task in [&format!("-revoke {name}.crt"), "-gencrl -out devices.crl"] {
        openssl(aws, format!("ca -config ca.conf -cert devices.crt -keyfile devices.key {task}").split(' '));
    }
}

/// Makes `NAME.crt` and `NAME.key` for the server, `check`, `car-1`, `revoked`, and `stranger`, whom nobody has signed.
pub fn issue_certificates(aws: &Aws) {
    for name in ["devices", "stranger"] {
        request(aws, name, "");
    }
    for name in ["server", "check", "car-1", "revoked"] {
        issue(aws, name);
    }
    aws.write("index", "");
    aws.write(
        "ca.conf",
        "[ca]\ndefault_ca = own\n[own]\ndatabase = index\ndefault_md = sha256\ndefault_crl_days = 2\n",
    );
    revoke(aws, "revoked");
}

pub fn read(aws: &Aws, name: &str) -> String {
    std::fs::read_to_string(aws.directory.path().join(name)).unwrap()
}
