//! The fields of `MqttBroker`. The doc comments are the manifest reference.

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::spec_types;
use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Engine {
    #[default]
    Mosquitto,
    Nanomq,
    Emqx,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Tcp,
    Tls,
    Ws,
    Wss,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Publish,
    Subscribe,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ClientIds {
    User,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub enum TlsVersion {
    #[serde(rename = "TLSv1.2")]
    V1_2,
    #[serde(rename = "TLSv1.3")]
    V1_3,
}

// The value is passed to Kubernetes unchanged, and Kubernetes validates it.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true))]
pub struct FreeForm(pub serde_json::Value);

pub const MOST_REPLICAS: u32 = 100;

spec_types! {
    /// An MQTT broker. Users, rules and certificates are reloaded. Any other change replaces it with a checked new one.
    pub struct MqttBrokerSpec {
        /// Required.
        pub engine: Option<Engine>,
        /// The version of the engine's official image, such as `2.0.20`. This or `image` is required.
        pub version: Option<String>,
        /// A container image, pinned by tag or digest.
        pub image: Option<String>,
        /// Whether clients may connect with no user name. Off by default.
        pub allow_anonymous: Option<bool>,
        /// By default, TCP on port 1883.
        pub listeners: Option<Vec<ListenerSpec>>,
        /// Who may connect.
        pub users: Option<Vec<UserSpec>>,
        /// Secrets with `NAME:PASSWORD` on each line, up to 100,000 in all. Not on NanoMQ.
        pub users_from: Option<Vec<SecretSpec>>,
        /// Lets in clients that are not among `users`.
        pub authentication: AuthenticationSpec,
        /// The first rule that matches decides. With no rule all is allowed; with any, what matches none is denied.
        pub acl: Option<Vec<RuleSpec>>,
        /// Added to the end of the engine's main configuration file. Not for secrets.
        pub extra_config: Option<String>,
        /// Added after that, in this order: for a bridge, a database login, or any other text with a secret in it.
        pub extra_config_from: Option<Vec<SecretSpec>>,
        /// More files, which the broker finds in `/etc/brokerkeeper/`.
        pub files: Option<Vec<FileSpec>>,
        pub sessions: SessionsSpec,
        pub metrics: MetricsSpec,
        pub emqx: EmqxSpec,
        /// Places it on EC2. This or `kubernetes` is required.
        pub ec2: Option<Ec2Spec>,
        /// Places it in the manifest's namespace. Only the operator can.
        pub kubernetes: Option<KubernetesSpec>,
        /// On EC2: tags of the instance, its security group, its address and its volume.
        pub tags: Option<Tags>,
    }

    pub struct ListenerSpec {
        /// `ws` and `wss` are WebSocket, at the path `/mqtt`. By default `tcp`.
        pub protocol: Option<Protocol>,
        /// By default 1883, 8883, 8083 and 8084 in that order.
        #[schemars(range(min = 1, max = 65535))]
        pub port: Option<u16>,
        /// For `tls` and `wss`: the name of the file with the certificate chain.
        pub certificate: Option<String>,
        /// For `tls` and `wss`: the name of the file with the private key.
        pub key: Option<String>,
        /// For `tls` and `wss`: these versions alone. By default, as the engine has it. Not on NanoMQ.
        pub tls_versions: Option<Vec<TlsVersion>>,
        /// For `tls` and `wss`: every client needs a certificate, whose common name is its user. Not on NanoMQ.
        pub client_certificates: Option<ClientCertificatesSpec>,
        /// Whether it takes IPv6 as well as IPv4. Not on NanoMQ.
        pub ipv6: Option<bool>,
        /// With `user`, a client's id is its user's name, so nobody can take its session, and each user has one connection. That is the default where each device has its own login. Not on NanoMQ.
        #[serde(rename = "clientIDs")]
        pub client_ids: Option<ClientIds>,
        /// Whether it is on a `LoadBalancer` or `NodePort` Service, and open to public ranges of `ingress`. By default, plaintext is not where there is TLS.
        pub exposed: Option<bool>,
    }

    pub struct ClientCertificatesSpec {
        /// The name of the file with the authorities that sign them. Required.
        pub ca: Option<String>,
        /// The name of the file with a revocation list, in PEM, from each authority. On EMQX, only for `tls`.
        pub revocation_list: Option<String>,
        /// The name of the file with one valid certificate, with which the check at boot logs in.
        pub check_certificate: Option<String>,
        /// The name of the file with its key.
        pub check_key: Option<String>,
        /// The name of the file with one certificate that is on the list, which the check at boot must see turned away.
        pub revoked_certificate: Option<String>,
        /// The name of the file with its key.
        pub revoked_key: Option<String>,
    }

    pub struct AuthenticationSpec {
        /// The password is a token, whose `sub` is the user. Only on EMQX.
        pub jwt: Option<JwtSpec>,
        /// A server of yours decides. On EMQX, and on NanoMQ in place of `users`.
        pub http: Option<HttpSpec>,
    }

    pub struct JwtSpec {
        /// The name of the file with the signer's public key. This, `secretFrom` or `jwksURL` is required.
        pub public_key: Option<String>,
        /// The secret of an HMAC.
        pub secret_from: Option<SecretSpec>,
        /// The HTTPS address of a set of keys.
        #[serde(rename = "jwksURL")]
        pub jwks_url: Option<String>,
        /// What `iss` must be.
        pub issuer: Option<String>,
        /// What `aud` must be.
        pub audience: Option<String>,
    }

    pub struct HttpSpec {
        /// It is posted `username`, `password` and `clientid` as JSON, and answers 200 with `{"result": "allow"}`, or 403. Required.
        pub url: Option<String>,
    }

    pub struct SessionsSpec {
        /// MiB of messages that one session may have waiting, from 1 to 2,047. By default 128, or an eighth of the broker's memory if that is less. Not on NanoMQ.
        #[schemars(range(min = 1, max = 2047))]
        pub queue_size: Option<u32>,
    }

    pub struct MetricsSpec {
        /// Serves the engine's metrics to Prometheus there, at `/metrics`, with no login.
        #[schemars(range(min = 1024, max = 65535))]
        pub port: Option<u16>,
    }

    pub struct UserSpec {
        /// Up to 64 letters, digits and `. _ @ -`. Required.
        pub name: Option<String>,
        /// By default a password is generated, into Secrets Manager or the Secret `NAME-generated`.
        pub password_from: Option<SecretSpec>,
    }

    pub struct SecretSpec {
        /// The name or ARN of a secret in Secrets Manager.
        pub secrets_manager: Option<String>,
        /// The name of an SSM parameter, in place of `secretsManager`.
        pub parameter: Option<String>,
        /// On Kubernetes, in place of both.
        pub secret_key_ref: Option<SecretKeyRef>,
        /// When the value is a JSON object: the key to take.
        pub json_key: Option<String>,
    }

    pub struct SecretKeyRef {
        /// A Secret of the manifest's own namespace.
        pub name: Option<String>,
        /// One of its keys.
        pub key: Option<String>,
    }

    pub struct KubernetesSpec {
        /// More than one only for EMQX. Left out, it is 1 and an autoscaler may change it.
        #[schemars(range(min = 1, max = MOST_REPLICAS))]
        pub replicas: Option<u32>,
        /// The size of each pod's volume claim, such as `10Gi`; it keeps what `ec2.dataVolume` does. Grows in place. Cannot be added, removed or shrunk.
        pub storage: Option<String>,
        /// Cannot change.
        pub storage_class_name: Option<String>,
        /// Of the Service that clients use.
        #[schemars(extend("enum" = ["ClusterIP", "NodePort", "LoadBalancer"]))]
        pub service_type: Option<String>,
        /// More of that Service.
        pub service_template: ServiceTemplateSpec,
        /// More of each pod.
        pub pod_template: PodTemplateSpec,
        /// The cluster's DNS domain, by default `cluster.local`. It is in the names of EMQX's nodes, to which their data is tied.
        pub cluster_domain: Option<String>,
        /// An image with `sh` and Python 3, which renders the files and checks the broker.
        pub agent_image: Option<String>,
        /// As in a container, for the two that run that image. By default they request 10m and 32Mi, and are limited to 1 CPU and 256Mi.
        pub agent_resources: Option<FreeForm>,
        /// As in a container.
        pub resources: Option<FreeForm>,
        /// As in a pod.
        pub node_selector: Option<Tags>,
        /// As in a pod.
        pub tolerations: Option<Vec<FreeForm>>,
        /// As in a pod.
        pub affinity: Option<FreeForm>,
        /// As in a pod.
        pub topology_spread_constraints: Option<Vec<FreeForm>>,
        /// As in a pod. The pods get a copy of each ConfigMap and Secret, and a change to one is a new revision.
        pub volumes: Option<Vec<FreeForm>>,
        /// As in a container. `extraConfig` may name files under these.
        pub volume_mounts: Option<Vec<FreeForm>>,
    }

    pub struct ServiceTemplateSpec {
        /// Such as those of a load balancer's controller.
        pub annotations: Option<Tags>,
        /// As in a Service.
        pub load_balancer_class: Option<String>,
        /// As in a Service.
        pub load_balancer_source_ranges: Option<Vec<String>>,
        /// As in a Service.
        #[schemars(extend("enum" = ["Cluster", "Local"]))]
        pub external_traffic_policy: Option<String>,
    }

    pub struct PodTemplateSpec {
        /// As in a pod.
        pub labels: Option<Tags>,
        /// As in a pod.
        pub annotations: Option<Tags>,
        /// As in a pod.
        pub image_pull_secrets: Option<Vec<FreeForm>>,
        /// As in a pod. Without it, no token is mounted.
        pub service_account_name: Option<String>,
        /// As in the broker's container. Not for the engine's own settings.
        pub env: Option<Vec<FreeForm>>,
        /// As in a pod.
        pub priority_class_name: Option<String>,
        /// As in a pod.
        pub termination_grace_period_seconds: Option<u32>,
        /// More containers. They run in the trial pod too.
        pub sidecars: Option<Vec<FreeForm>>,
    }

    pub struct RuleSpec {
        /// One of `users`, or a name that `usersFrom`, a certificate or `authentication` gives. By default the rule is for every client.
        pub user: Option<String>,
        /// This or `deny` is required.
        pub allow: Option<Access>,
        /// In place of `allow`.
        pub deny: Option<Access>,
        /// Topic filters, with `+` and `#`. A level may be `${username}` or `${clientid}`. They hold for shared subscriptions too. Required.
        pub topics: Option<Vec<String>>,
    }

    pub struct FileSpec {
        /// Letters, digits and `. _ -`. Required.
        pub name: Option<String>,
        /// The text. Anyone who may describe the instance can read it.
        pub content: Option<String>,
        /// In place of `content`, for a key or another secret.
        pub content_from: Option<SecretSpec>,
    }

    pub struct EmqxSpec {
        /// The licence key.
        pub license: Option<SecretSpec>,
        /// On Kubernetes, in place of `license`: the key itself.
        pub license_key: Option<String>,
        /// Downloaded at boot, and started in this order.
        pub plugins: Option<Vec<PluginSpec>>,
        pub dashboard: DashboardSpec,
    }

    pub struct DashboardSpec {
        /// Opens the dashboard on port 18083, with this password for `admin`: 8 to 64 characters, with a letter and a digit.
        pub password_from: Option<SecretSpec>,
    }

    pub struct PluginSpec {
        /// With its version, such as `my_plugin-1.0.0`. Required.
        pub name: Option<String>,
        /// The HTTPS address of its `.tar.gz`. Required.
        pub url: Option<String>,
        /// The SHA-256 of that file, in hex. Required.
        pub sha256: Option<String>,
    }

    pub struct Ec2Spec {
        /// A Nitro type, such as `t4g.small`. Required.
        pub instance_type: Option<String>,
        /// An AMI based on Amazon Linux 2023. By default each new instance gets the latest.
        #[serde(rename = "imageID")]
        pub image_id: Option<String>,
        /// Required. Cannot change.
        #[serde(rename = "subnetID")]
        pub subnet_id: Option<String>,
        /// The name or ARN of a profile whose role may read the broker's secrets. Required.
        pub instance_profile: Option<String>,
        /// Whether the broker has a public address. `false` releases one that it has.
        #[serde(rename = "elasticIP")]
        pub elastic_ip: Option<bool>,
        /// In place of `elasticIP`: an address that you have. The broker takes it over, and never releases it.
        #[serde(rename = "elasticIPAllocationID")]
        pub elastic_ip_allocation_id: Option<String>,
        /// GiB. By default 12, or what the AMI needs.
        #[schemars(range(min = 12, max = 16384))]
        pub root_volume_size: Option<u16>,
        /// Who may reach the metrics and the dashboard.
        pub monitoring_ingress: Option<Vec<IngressSpec>>,
        /// Who may reach the listeners. This is the whole list.
        pub ingress: Option<Vec<IngressSpec>>,
        /// Keeps the engine's data across rollouts, which then have a short outage. Mosquitto keeps sessions and retained messages there, EMQX retained messages, and NanoMQ nothing without `sqlite`.
        pub data_volume: Option<DataVolumeSpec>,
    }

    pub struct IngressSpec {
        /// An IPv4 or IPv6 range.
        pub cidr: Option<String>,
        /// In place of `cidr`.
        #[serde(rename = "securityGroupID")]
        pub security_group_id: Option<String>,
    }

    pub struct DataVolumeSpec {
        /// GiB. Required. Grows in place; never shrinks.
        #[schemars(range(min = 1, max = 16384))]
        pub size: Option<u32>,
        /// With `false`, `delete` deletes the volume too. By default it outlives the broker.
        pub retain: Option<bool>,
    }
}
