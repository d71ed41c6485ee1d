//! The annotations that every kind takes.

pub struct Annotation {
    pub key: &'static str,
    /// The list of allowed values is empty when any text will do.
    pub values: &'static [&'static str],
    pub about: &'static str,
}

pub(crate) const SWITCH: &[&str] = &["true", "false"];

impl Annotation {
    pub const REGION: Self =
        Self { key: "services.k8s.aws/region", values: &[], about: "The region, in place of the default one." };
    pub const ROLE: Self = Self {
        key: "brokerkeeper.dev/role-arn",
        values: &[],
        about: "A role to assume for this resource, as for another account.",
    };
    pub const ACCOUNT: Self = Self {
        key: "services.k8s.aws/owner-account-id",
        values: &[],
        about: "The account that the resource is in. With the credentials of any other, it is refused.",
    };
    pub const ALLOW_DUPLICATE: Self = Self {
        key: "brokerkeeper.dev/allow-duplicate",
        values: SWITCH,
        about: "Create it although it exists in another region, account, namespace or placement, or under another owner.",
    };
    pub const HAND_OVER_TO: Self = Self {
        key: "brokerkeeper.dev/hand-over-to",
        values: &[],
        about: "The owner who may take the resource over. From then on this manifest neither creates nor deletes it.",
    };
    pub const HAND_OVER_AS: Self = Self {
        key: "brokerkeeper.dev/hand-over-as",
        values: &[],
        about: "`NAMESPACE/NAME` of the manifest that takes it over, where that differs from this one's.",
    };
    pub const DELETION_POLICY: Self = Self {
        key: "services.k8s.aws/deletion-policy",
        values: &["delete", "retain"],
        about: "With `retain`, `delete` and `--prune` leave the resource in AWS.",
    };
    pub const READ_ONLY: Self = Self {
        key: "services.k8s.aws/read-only",
        values: SWITCH,
        about: "Never write to the resource. A difference is refused by name.",
    };
    pub const ADOPTION_POLICY: Self = Self {
        key: "services.k8s.aws/adoption-policy",
        values: &["adopt", "adopt-or-create"],
        about: "Take over a resource that has no owner. With `adopt` it is never created, and the spec may be partial or absent.",
    };
    pub const ADOPTION_FIELDS: Self = Self {
        key: "services.k8s.aws/adoption-fields",
        values: &[],
        about: "JSON with the `arn` or `name` of the resource to adopt.",
    };
    pub const DELETION_PROTECTION: Self = Self {
        key: "brokerkeeper.dev/deletion-protection",
        values: SWITCH,
        about: "Refuse to delete the resource. Stored as a tag, so it holds when the manifest is gone.",
    };
    pub const MAINTENANCE_WINDOW: Self = Self {
        key: "brokerkeeper.dev/maintenance-window",
        values: &[],
        about: "When steps that restart brokers may start, such as `Sat,Sun 02:00-06:00 Europe/Berlin`.",
    };

    pub const PAUSED: Self = Self {
        key: "brokerkeeper.dev/paused",
        values: SWITCH,
        about: "Send no step, not even a delete. Differences are still shown.",
    };
    pub const APPROVAL: Self = Self {
        key: "brokerkeeper.dev/approval",
        values: &["required", "always", "automatic"],
        about: "With `required`, a step that restarts brokers or cuts off clients waits until its plan is approved. With `always`, so does every step but a repair or a tag, and a delete too.",
    };
    pub const APPROVED_PLAN: Self = Self {
        key: "brokerkeeper.dev/approved-plan",
        values: &[],
        about: "The value that the waiting step asks for. It approves those steps and no others.",
    };
    pub const WAVE: Self = Self {
        key: "brokerkeeper.dev/wave",
        values: &[],
        about: "A whole number, by default 0. Disruptive steps start only when every lower wave has finished its own, and is healthy.",
    };
    pub const RETRY: Self =
        Self { key: "brokerkeeper.dev/retry", values: &[], about: "A new value tries a failed operation once more." };
    pub const CONNECTION_SECRET: Self = Self {
        key: "brokerkeeper.dev/connection-secret",
        values: &[],
        about: "The operator writes the endpoints, and any generated login, to a Secret of this name.",
    };

    pub fn field(&self) -> String {
        format!("metadata.annotations.{}", self.key)
    }
}

pub const COMMON_ANNOTATIONS: &[Annotation] = &[
    Annotation::REGION,
    Annotation::ROLE,
    Annotation::ACCOUNT,
    Annotation::ALLOW_DUPLICATE,
    Annotation::HAND_OVER_TO,
    Annotation::HAND_OVER_AS,
    Annotation::DELETION_POLICY,
    Annotation::READ_ONLY,
    Annotation::ADOPTION_POLICY,
    Annotation::ADOPTION_FIELDS,
    Annotation::DELETION_PROTECTION,
    Annotation::MAINTENANCE_WINDOW,
    Annotation::PAUSED,
    Annotation::APPROVAL,
    Annotation::APPROVED_PLAN,
    Annotation::WAVE,
    Annotation::RETRY,
    Annotation::CONNECTION_SECRET,
];
