//! The way to a cluster's brokers: which listener, and which login.

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_kafka::{Admin, Login, Route};
use brokerkeeper_kinds::msk::cluster::handling::LOGIN;
use brokerkeeper_kinds::msk::link::Door;
use brokerkeeper_kinds::msk::partitions::Inside;
use brokerkeeper_kinds::msk::partitions::calls::Call;
use serde_json::Value;

use super::topic_calls;
use crate::client::{Aws, Writer};
use crate::secrets;

pub async fn inside(aws: &Aws, arn: &str, count: u32, secret: Option<&str>) -> Result<Inside, CallError> {
    let brokers = topic_calls::brokers(aws, arn, count).await?;
    connect(aws, arn, secret).await?.inside(brokers).await
}

pub async fn send(call: &Call, aws: &Writer<'_>) -> Result<Receipt, CallError> {
    to_write(aws, &call.door).await?.write(&call.write, &|| aws.permit.holds()).await.map(|()| Receipt::default())
}

pub async fn to_write(aws: &Writer<'_>, door: &Door) -> Result<Admin, CallError> {
    let connected = aws.permit.unless_stopped(to_read(aws, door)).await;
    let connected = connected.unwrap_or_else(|| Err(CallError::new(ErrorClass::Withdrawn, "The run has stopped.")));
    // The read before it has reached them.
    connected.map_err(|error| CallError { is_unreached: false, ..error })
}

pub async fn to_read(aws: &Aws, door: &Door) -> Result<Admin, CallError> {
    connect(aws, &door.arn, door.login.as_deref()).await
}

/// Private listeners come before public ones, and plaintext last. No credential is ever sent without TLS.
async fn connect(aws: &Aws, arn: &str, secret: Option<&str>) -> Result<Admin, CallError> {
    let request = aws.kafka().get_bootstrap_brokers().cluster_arn(arn);
    let at = aws.read("kafka:GetBootstrapBrokers", || request.clone().send()).await?;
    let by = |addresses: Option<&str>, login: &Login| {
        Some(Route { addresses: addresses?.to_owned(), is_tls: true, login: login.clone() })
    };
    let login = match secret {
        Some(secret) => read_login(aws, secret).await?,
        None if at.bootstrap_broker_string_sasl_iam().is_some() => Login::Iam(aws.iam_token().await?),
        None => Login::None,
    };
    let (private, public) = match login {
        Login::Iam(_) => (at.bootstrap_broker_string_sasl_iam(), at.bootstrap_broker_string_public_sasl_iam()),
        Login::Scram { .. } => {
            (at.bootstrap_broker_string_sasl_scram(), at.bootstrap_broker_string_public_sasl_scram())
        }
        Login::Certificate { .. } => (at.bootstrap_broker_string_tls(), at.bootstrap_broker_string_public_tls()),
        Login::None => (None, None),
    };
    let plaintext = by(at.bootstrap_broker_string(), &Login::None).map(|route| Route { is_tls: false, ..route });
    let open = [by(at.bootstrap_broker_string_tls(), &Login::None), plaintext].into_iter().filter(|_| secret.is_none());
    let routes: Vec<_> = [by(private, &login), by(public, &login)].into_iter().chain(open).flatten().collect();
    let advice = match secret {
        Some(_) => "The cluster must have that way to log in turned on".to_owned(),
        None => format!("For SCRAM or mutual TLS, name a secret in the annotation {}", LOGIN.key),
    };
    if routes.is_empty() {
        return Err(CallError::new(ErrorClass::Setup, format!("There is no login for the brokers. {advice}.")));
    }
    Admin::connect(&aws.to_brokers, routes).await.map_err(|error| {
        let hint = match (error.class.is_transient(), secret) {
            (true, None) => {
                format!(" It needs a route to the brokers, and a security group that lets it in. {advice}.")
            }
            (true, Some(_)) => " It needs a route to the brokers, and a security group that lets it in.".to_owned(),
            (false, _) => String::new(),
        };
        CallError { text: error.text + &hint, is_unreached: true, ..error }
    })
}

/// No part of the secret is quoted.
async fn read_login(aws: &Aws, secret: &str) -> Result<Login, CallError> {
    let fields: Value =
        serde_json::from_str(&secrets::value(aws, secret, None).await?.unwrap_or_default()).unwrap_or_default();
    let both =
        |[first, second]: [&str; 2]| Some((fields[first].as_str()?.to_owned(), fields[second].as_str()?.to_owned()));
    let scram = both(["username", "password"]).map(|(user, password)| Login::Scram { user, password });
    let login =
        scram.or_else(|| both(["certificate", "privateKey"]).map(|(chain, key)| Login::Certificate { chain, key }));
    login.ok_or_else(|| {
        let needs = "must be a JSON object with username and password, or with certificate and privateKey";
        CallError::new(ErrorClass::Setup, format!("The secret that {} names {needs}.", LOGIN.key))
    })
}
