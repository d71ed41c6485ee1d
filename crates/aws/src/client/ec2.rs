//! Helpers for building EC2 requests.

use aws_sdk_ec2::types::Filter;

pub fn filter(name: &str, values: impl IntoIterator<Item = impl ToString>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into_iter().map(|value| value.to_string()).collect())).build()
}
