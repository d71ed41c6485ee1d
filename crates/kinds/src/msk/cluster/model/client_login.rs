//! The ways in which AWS's own services log in to a cluster.

use super::settings::Settings;

#[derive(Clone, Copy, Debug, Default, PartialEq, derive_more::Display)]
pub enum ClientLogin {
    #[default]
    #[display("with IAM")]
    Iam,
    #[display("over TLS with no authentication")]
    Tls,
    #[display("in plaintext with no authentication")]
    Plaintext,
}

impl ClientLogin {
    /// The safest comes first.
    pub const ALL: [Self; 3] = [Self::Iam, Self::Tls, Self::Plaintext];

    pub fn works_on(self, cluster: &Settings) -> bool {
        match self {
            Self::Iam => cluster.authentication.iam,
            Self::Tls => cluster.unauthenticated && cluster.has_listener("CLIENT_SECURE"),
            Self::Plaintext => cluster.unauthenticated && cluster.has_listener("CLIENT"),
        }
    }

    pub fn is_closed_by(self, start: &Settings, target: &Settings) -> bool {
        self.works_on(start) && !self.works_on(target)
    }

    /// Returns the field of the cluster that keeps this way closed.
    pub fn lacking_field(self, cluster: &Settings) -> &'static str {
        match self {
            Self::Iam => "clientAuthentication.sasl.iam.enabled",
            _ if !cluster.unauthenticated => "clientAuthentication.unauthenticated.enabled",
            _ => "encryptionInfo.encryptionInTransit.clientBroker",
        }
    }

    /// Returns the name of its bootstrap string among the cluster's endpoints.
    pub fn endpoint(self) -> &'static str {
        match self {
            Self::Iam => "bootstrapBrokerStringSASLIAM",
            Self::Tls => "bootstrapBrokerStringTLS",
            Self::Plaintext => "bootstrapBrokerString",
        }
    }
}
