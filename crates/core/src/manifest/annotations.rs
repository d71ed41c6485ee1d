//! Reads the annotations that every kind takes, and checks that none of ours is misspelt.

use std::collections::BTreeMap;

use super::Document;
use super::document::is_name;
use super::problem::{closest, near_miss};
use super::shape::boolean;
use crate::annotation::{Annotation, COMMON_ANNOTATIONS};
use crate::key::Key;
use crate::resource::{
    Adoption, Approval, Header, NewOwner, Window, is_kubernetes_name, parse_account, parse_region, parse_role,
    parse_wave,
};
use crate::text::is_tag_text;

/// ACK itself leaves this annotation on a resource, so it earns no notice.
const ACK_BOOKKEEPING: &str = "services.k8s.aws/adopted";

impl Document<'_, '_> {
    /// Returns the annotation's value if it is present and allowed, and reports a value that is not allowed.
    pub fn annotation(&mut self, annotation: &Annotation) -> Option<String> {
        let mut value = self.annotations().remove(annotation.key)?;
        if let Some(on) = boolean(&value).filter(|_| annotation.values == ["true", "false"]) {
            value = on.to_string();
        }
        if !annotation.values.is_empty() && !annotation.values.contains(&value.as_str()) {
            let help = closest(&value, annotation.values);
            self.problem(&annotation.field(), format!("{value:?} is not one of the allowed values"), help);
            return None;
        }
        Some(value)
    }

    fn annotation_is(&mut self, annotation: &Annotation, value: &str) -> bool {
        self.annotation(annotation).is_some_and(|found| found == value)
    }

    pub fn parsed<T>(
        &mut self,
        annotation: &Annotation,
        example: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let value = self.annotation(annotation)?;
        parse(&value)
            .map_err(|reason| self.problem(&annotation.field(), reason, format!("Write it like this: {example}")))
            .ok()
    }

    pub(super) fn read_annotations(&mut self, header: &mut Header) {
        header.notices = self.check_annotation_names();
        header.place.region = self.parsed(&Annotation::REGION, "eu-west-1", parse_region);
        header.place.role = self.parsed(&Annotation::ROLE, "arn:aws:iam::123456789012:role/NAME", parse_role);
        header.account = self.parsed(&Annotation::ACCOUNT, "\"123456789012\"", parse_account);
        header.allows_duplicate = self.annotation_is(&Annotation::ALLOW_DUPLICATE, "true");
        header.new_owner = self.new_owner(header.id.path()).map(Box::new);
        header.retain = self.annotation_is(&Annotation::DELETION_POLICY, "retain");
        header.read_only = self.annotation_is(&Annotation::READ_ONLY, "true");
        header.protected = self.annotation_is(&Annotation::DELETION_PROTECTION, "true");
        header.window =
            self.parsed(&Annotation::MAINTENANCE_WINDOW, "Sat,Sun 02:00-06:00 Europe/Berlin", Window::parse);
        header.paused = self.annotation_is(&Annotation::PAUSED, "true");
        header.approval = Approval::from_value(self.annotation(&Annotation::APPROVAL).as_deref());
        header.approved_plan = self.annotation(&Annotation::APPROVED_PLAN).unwrap_or_default();
        header.wave = self.parsed(&Annotation::WAVE, "\"2\"", parse_wave);
        header.retry = self.annotation(&Annotation::RETRY).filter(|text| !text.is_empty()).map(Key::of);
        let secret_name = |name: &str| {
            is_kubernetes_name(name)
                .then(|| name.to_owned())
                .ok_or_else(|| format!("{name:?} is not the name of a Secret"))
        };
        header.connection_secret = self.parsed(&Annotation::CONNECTION_SECRET, "orders-connection", secret_name);
        header.adoption = match self.annotation(&Annotation::ADOPTION_POLICY).as_deref() {
            Some("adopt") => Adoption::Only,
            Some(_) => Adoption::OrCreate,
            None => Adoption::No,
        };
        let mut fields = self
            .parsed(&Annotation::ADOPTION_FIELDS, r#"'{"arn": "arn:aws:kafka:..."}'"#, adoption_fields)
            .unwrap_or_default();
        (header.adopts_arn, header.adopts_name) = (fields.remove("arn"), fields.remove("name"));
    }

    /// Returns the annotations that a saved plan pins. `approved-plan` is left out, since it is added after saving.
    pub(super) fn reviewed_annotations(&self) -> BTreeMap<String, String> {
        let is_ours = |key: &str| COMMON_ANNOTATIONS.iter().chain(self.kind.annotations).any(|ours| ours.key == key);
        let mut annotations = self.annotations();
        annotations.retain(|key, _| is_ours(key) && key != Annotation::APPROVED_PLAN.key);
        annotations
    }

    /// Reads the two hand-over annotations. The owner and the path are stored in one tag, so together they must fit it.
    fn new_owner(&mut self, own_path: String) -> Option<NewOwner> {
        let path = self.parsed(&Annotation::HAND_OVER_AS, "shop/orders", |text| {
            let is_path = text.split_once('/').is_some_and(|(namespace, name)| is_name(namespace) && is_name(name));
            is_path.then(|| text.to_owned()).ok_or_else(|| format!("{text:?} is not NAMESPACE/NAME"))
        });
        let has_owner = self.annotation(&Annotation::HAND_OVER_TO).is_some();
        self.require(&Annotation::HAND_OVER_TO.field(), has_owner || path.is_none());
        let path = path.unwrap_or(own_path);
        let owner = self.parsed(&Annotation::HAND_OVER_TO, "platform", |text| {
            let fits = !text.is_empty() && is_tag_text(text) && text.len() + path.len() < 255;
            fits.then(|| text.to_owned()).ok_or_else(|| format!("{text:?} is not an owner that fits a tag"))
        })?;
        Some(NewOwner { owner, path })
    }

    /// Reports misspelt annotations, and returns notices for ACK's annotations that mean nothing here.
    fn check_annotation_names(&mut self) -> Vec<String> {
        let known: Vec<&str> =
            COMMON_ANNOTATIONS.iter().chain(self.kind.annotations).map(|annotation| annotation.key).collect();
        let mut notices = Vec::new();
        for key in self.annotations().into_keys().filter(|key| !known.contains(&key.as_str()) && key != ACK_BOOKKEEPING)
        {
            if key.starts_with("brokerkeeper.") || near_miss(&key, &known).is_some() {
                let message = format!("is not an annotation of {}", self.kind.name);
                self.problem(&format!("metadata.annotations.{key}"), message, closest(&key, &known));
            } else if key.contains("services.k8s.aws/") {
                notices.push(format!("The annotation {key} has no effect in brokerkeeper."));
            }
        }
        notices
    }
}

fn adoption_fields(json: &str) -> Result<BTreeMap<String, String>, String> {
    (serde_json::from_str::<BTreeMap<String, String>>(json).ok())
        .filter(|fields| !fields.is_empty() && fields.keys().all(|key| key == "arn" || key == "name"))
        .ok_or_else(|| "is not a JSON object with arn or name".to_owned())
}
