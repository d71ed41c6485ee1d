//! Reads the validity periods of a broker's certificates and revocation lists, and reports their expiry.

use std::collections::BTreeMap;

use brokerkeeper_core::plan::{Expiry, Plan, Refusal};
use brokerkeeper_core::text::time;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use x509_parser::pem::Pem;
use x509_parser::time::ASN1Time;

use super::broker::Broker;

const LONGEST_WARNING: SignedDuration = SignedDuration::from_hours(30 * 24);
/// A start date may be this far in the future, because the issuer's clock may be ahead of ours.
const SKEW: SignedDuration = SignedDuration::from_mins(5);

/// The role of a file that expires, which decides how its dates are judged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dated {
    /// The file is a server's chain or holds revocation lists, so every item in it has to be valid.
    Required,
    /// The file holds certificate authorities, where an expired one may remain beside its successor.
    Authorities,
    /// Only the boot check uses the file, so its expiry locks no client out.
    OfTheCheck,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Validity {
    pub from: Timestamp,
    pub until: Timestamp,
}

pub fn dated_files(broker: &Broker) -> BTreeMap<String, Dated> {
    let clients = || broker.client_certificates();
    let of_the_check = clients().flat_map(|clients| clients.check.iter().chain(&clients.revoked)).map(|(file, _)| file);
    let chains = broker.listeners.values().flat_map(|listener| &listener.tls).map(|(chain, _)| chain);
    let required = chains.chain(clients().flat_map(|clients| &clients.revocation_list));
    (of_the_check.map(|file| (file.clone(), Dated::OfTheCheck)))
        .chain(clients().map(|clients| (clients.ca.clone(), Dated::Authorities)))
        .chain(required.map(|file| (file.clone(), Dated::Required)))
        .collect()
}

impl Validity {
    /// Returns the period of the item that expires first, or `None` if the text is not PEM, which the engine rejects.
    pub fn of(text: &str, role: Dated, now: Timestamp) -> Option<Self> {
        let items = Pem::iter_from_buffer(text.trim_start_matches('\u{feff}').as_bytes()).map_while(Result::ok);
        let all: Vec<Self> = items.filter_map(|item| Self::of_item(&item)).collect();
        let current = all.iter().filter(|one| role != Dated::Authorities || (one.from <= now && now < one.until));
        let first = current.clone().min_by_key(|one| one.until).or(all.iter().max_by_key(|one| one.until))?;
        // An item that is not valid yet keeps the whole chain from working, whichever expires first.
        Some(Self {
            from: current.map(|one| one.from).filter(|from| *from > now).max().unwrap_or(first.from),
            ..*first
        })
    }

    fn of_item(item: &Pem) -> Option<Self> {
        let at = |time: ASN1Time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX);
        if item.label == "X509 CRL" {
            let (_, list) = x509_parser::parse_x509_crl(&item.contents).ok()?;
            return Some(Self { from: at(list.last_update()), until: at(list.next_update()?) });
        }
        let validity = item.parse_x509().ok()?.validity().clone();
        Some(Self { from: at(validity.not_before), until: at(validity.not_after) })
    }

    /// Renewal is due 30 days before the end, or when a third of the lifetime is left if that comes later.
    fn expiry(self, file: &str) -> Expiry {
        let warning = LONGEST_WARNING.min(self.until.duration_since(self.from) / 3);
        Expiry {
            file: file.to_owned(),
            at: self.until,
            renew_from: self.until.checked_sub(warning).unwrap_or(self.until),
        }
    }
}

/// The validity period of each file, keyed by its name.
#[derive(Default)]
pub struct Dates(pub BTreeMap<String, Validity>);

impl Dates {
    /// Reads the dates of the files for which `text_of` returns a text. The controller cannot read every file.
    pub fn read(dated: &BTreeMap<String, Dated>, now: Timestamp, text_of: impl Fn(&str) -> Option<String>) -> Self {
        let read = |(file, role): (&String, &Dated)| Some((file.clone(), Validity::of(&text_of(file)?, *role, now)?));
        Self(dated.iter().filter_map(read).collect())
    }

    pub fn of_inline_files(broker: &Broker, now: Timestamp) -> Self {
        Self::read(&dated_files(broker), now, |name| broker.files.get(name)?.text().map(str::to_owned))
    }

    /// Returns the files that have expired or are not valid yet.
    pub fn invalid(self, now: Timestamp) -> Vec<String> {
        let is_invalid = |validity: &Validity| validity.until <= now || validity.from.duration_since(now) > SKEW;
        self.0.into_iter().filter(|(_, validity)| is_invalid(validity)).map(|(file, _)| file).collect()
    }

    /// Refuses to roll out a revision with a file that has expired or is not valid yet.
    pub fn check(&self, now: Timestamp) -> Result<(), Refusal> {
        for (file, validity) in &self.0 {
            let reason = if validity.until <= now {
                format!("It expired at {}.", time(validity.until))
            } else if validity.from.duration_since(now) > SKEW {
                format!("It is not valid before {}.", time(validity.from))
            } else {
                continue;
            };
            return Err(Refusal::invalid(format!("spec.files.{file}"), reason, "Put a valid one in its place."));
        }
        Ok(())
    }

    /// Adds the running revision's expiry dates to the plan. Returns a refusal if an expired file locks clients out.
    pub fn report(&self, dated: &BTreeMap<String, Dated>, now: Timestamp, plan: &mut Plan) -> Option<Refusal> {
        plan.facts.expiries = self.0.iter().map(|(file, validity)| validity.expiry(file)).collect();
        let due = plan.facts.expiries.iter().filter(|expiry| expiry.renew_from <= now);
        plan.notices.extend(due.map(|expiry| format!("WARNING: {}. Renew it.", expiry.in_words(now))));
        let locks_out = |file: &String| dated.get(file) != Some(&Dated::OfTheCheck);
        let (file, validity) = self.0.iter().find(|(file, validity)| validity.until <= now && locks_out(file))?;
        let reason = format!("It expired at {}, so devices cannot connect.", time(validity.until));
        Some(Refusal::invalid(format!("spec.files.{file}"), reason, "Put a valid one in its place."))
    }
}
