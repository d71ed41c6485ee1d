//! The annotations that every kind takes.

pub struct Annotation {
    pub key: &'static str,
    /// The list of allowed values is empty when any text will do.
    pub values: &'static [&'static str],
    pub about: &'static str,
}

impl Annotation {
    pub fn field(&self) -> String {
        format!("metadata.annotations.{}", self.key)
    }
}

/// Declares annotations, each with its key and any allowed values. The doc comments are the manifest reference.
#[macro_export]
macro_rules! annotations {
    ($(#[doc = $about:literal] $visibility:vis $name:ident = $key:literal $([$($value:literal),*])?;)*) => {$(
        #[doc = $about]
        $visibility const $name: $crate::annotation::Annotation =
            $crate::annotation::Annotation { key: $key, values: &[$($($value),*)?], about: $about.trim_ascii_start() };
    )*};
}

macro_rules! of_every_kind {
    ($(#[doc = $about:tt] $name:ident = $key:literal $([$($value:literal),*])?;)*) => {
        impl Annotation {
            annotations! { $(#[doc = $about] pub $name = $key $([$($value),*])?;)* }
        }
        pub const COMMON_ANNOTATIONS: &[Annotation] = &[$(Annotation::$name),*];
    };
}

of_every_kind! {
    /// The region, in place of the default one.
    REGION = "services.k8s.aws/region";
    /// A role to assume for this resource, as for another account.
    ROLE = "brokerkeeper.dev/role-arn";
    /// The account that the resource is in. With the credentials of any other, it is refused.
    ACCOUNT = "services.k8s.aws/owner-account-id";
    /// Create it although it exists in another region, account, namespace or placement, or under another owner.
    ALLOW_DUPLICATE = "brokerkeeper.dev/allow-duplicate" ["true", "false"];
    /// The owner who may take the resource over. From then on this manifest neither creates nor deletes it.
    HAND_OVER_TO = "brokerkeeper.dev/hand-over-to";
    /// `NAMESPACE/NAME` of the manifest that takes it over, where that differs from this one's.
    HAND_OVER_AS = "brokerkeeper.dev/hand-over-as";
    /// With `retain`, `delete` and `--prune` leave the resource in AWS.
    DELETION_POLICY = "services.k8s.aws/deletion-policy" ["delete", "retain"];
    /// Never write to the resource. A difference is refused by name.
    READ_ONLY = "services.k8s.aws/read-only" ["true", "false"];
    /// Take over a resource that has no owner. With `adopt` it is never created, and the spec may be partial or absent.
    ADOPTION_POLICY = "services.k8s.aws/adoption-policy" ["adopt", "adopt-or-create"];
    /// JSON with the `arn` or `name` of the resource to adopt.
    ADOPTION_FIELDS = "services.k8s.aws/adoption-fields";
    /// Refuse to delete the resource. Stored as a tag, so it holds when the manifest is gone.
    DELETION_PROTECTION = "brokerkeeper.dev/deletion-protection" ["true", "false"];
    /// When steps that restart brokers may start, such as `Sat,Sun 02:00-06:00 Europe/Berlin`.
    MAINTENANCE_WINDOW = "brokerkeeper.dev/maintenance-window";
    /// Send no step, not even a delete. Differences are still shown.
    PAUSED = "brokerkeeper.dev/paused" ["true", "false"];
    /// With `required`, a step that restarts brokers or cuts off clients waits until its plan is approved. With `always`, so does every step but a repair or a tag, and a delete too.
    APPROVAL = "brokerkeeper.dev/approval" ["required", "always", "automatic"];
    /// The value that the waiting step asks for. It approves those steps and no others.
    APPROVED_PLAN = "brokerkeeper.dev/approved-plan";
    /// A whole number, by default 0. Disruptive steps start only when every lower wave has finished its own, and is healthy.
    WAVE = "brokerkeeper.dev/wave";
    /// A new value tries a failed operation once more.
    RETRY = "brokerkeeper.dev/retry";
    /// The operator writes the endpoints, and any generated login, to a Secret of this name.
    CONNECTION_SECRET = "brokerkeeper.dev/connection-secret";
}
