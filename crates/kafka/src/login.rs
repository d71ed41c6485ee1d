//! The ways to log in to a broker. [`Login`] has no `Debug`, so that credentials cannot be printed.

use brokerkeeper_core::error::{CallError, ErrorClass};
use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};

use crate::connection::Connection;
use crate::error::check;

const SCRAM: &str = "SCRAM-SHA-512";

#[derive(Clone)]
pub enum Login {
    None,
    /// An IAM login, with its presigned token.
    Iam(String),
    Scram {
        user: String,
        password: String,
    },
    /// Mutual TLS, with the certificate chain and the private key in PEM.
    Certificate {
        chain: String,
        key: String,
    },
}

impl Login {
    pub(crate) fn identity(&self) -> Option<(&str, &str)> {
        if let Self::Certificate { chain, key } = self { Some((chain, key)) } else { None }
    }

    pub(crate) async fn perform(&self, connection: &mut Connection) -> Result<(), CallError> {
        match self {
            Self::None | Self::Certificate { .. } => Ok(()),
            Self::Iam(token) => {
                choose(connection, "OAUTHBEARER").await?;
                // Under RFC 7628, a reply that is not empty is a refusal.
                let reply = exchange(connection, format!("n,,\x01auth=Bearer {token}\x01\x01").into()).await?;
                if reply.is_empty() { Ok(()) } else { Err(failed("allow this identity kafka-cluster:Connect")) }
            }
            Self::Scram { user, password } => {
                choose(connection, SCRAM).await?;
                let config = SASLConfig::with_credentials(None, user.clone(), password.clone()).map_err(failed)?;
                let mechanism = Mechname::parse(SCRAM.as_bytes()).map_err(failed)?;
                let mut session = SASLClient::new(config).start_suggested(&[mechanism]).map_err(failed)?;
                let (mut challenge, mut message) = (None::<Bytes>, Vec::new());
                while session.step(challenge.as_deref(), &mut message).map_err(failed)?.is_running() {
                    challenge = Some(exchange(connection, std::mem::take(&mut message)).await?);
                }
                Ok(())
            }
        }
    }
}

fn failed(reason: impl std::fmt::Display) -> CallError {
    CallError::new(ErrorClass::Setup, format!("The login has failed: {reason}."))
}

async fn choose(connection: &mut Connection, mechanism: &'static str) -> Result<(), CallError> {
    let reply = connection.call(SaslHandshakeRequest::default().with_mechanism(mechanism.into())).await?;
    check(mechanism, reply.error_code, None)
}

async fn exchange(connection: &mut Connection, message: Vec<u8>) -> Result<Bytes, CallError> {
    let reply = connection.call(SaslAuthenticateRequest::default().with_auth_bytes(message.into())).await?;
    check("the login", reply.error_code, reply.error_message.as_ref()).map(|()| reply.auth_bytes)
}
