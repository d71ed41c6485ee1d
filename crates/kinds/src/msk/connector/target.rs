//! What the connector is to be: its manifest, with the defaults for what that leaves out.
//!
//! A manifest that only adopts or watches may be partial, so there AWS's values are the defaults.

use brokerkeeper_core::manifest::near_miss;
use brokerkeeper_core::plan::{Context, Refusal};

use super::mqtt;
use super::observation::{OFFSETS_PREFIX, Observation, Observed};
use super::properties::{OFFSETS_TOPIC, PROVIDERS, Properties, names_a_secret, references};
use super::resource::{Connector, Declared};
use super::settings::{Capacity, Fixed};
use crate::msk::cluster::ClientLogin;

/// The aliases that AWS's guide gives its config providers.
const USUAL_PROVIDERS: [&str; 3] = ["secretsmanager", "ssm", "s3import"];

pub struct Target {
    pub fixed: Fixed,
    /// A new connector would get these. They differ where a default that came from the cluster has changed since.
    pub fixed_if_new: Fixed,
    pub capacity: Capacity,
    /// The properties have both converters and the offsets topic.
    pub worker: Properties,
    pub config: Properties,
    pub is_paused: bool,
}

impl Target {
    pub fn of(wanted: &Connector, seen: &Observation, context: &Context) -> Result<Self, Refusal> {
        let (declared, nothing) = (&wanted.declared, Observed::default());
        let (current, current_worker) = (seen.connector.as_deref().unwrap_or(&nothing), seen.current_worker());
        let is_partial = wanted.header.never_creates();
        let base = if is_partial { current } else { &nothing };

        let settings = seen.host.declared_settings();
        let works = |login: &ClientLogin| settings.as_ref().is_some_and(|settings| login.works_on(settings));
        let of_cluster = Fixed {
            login: ClientLogin::ALL.into_iter().find(works).unwrap_or_default(),
            placement: wanted.placement_on(&seen.host),
            ..Fixed::default()
        };
        let kept =
            Fixed { login: current.fixed.login, placement: current.fixed.placement.clone(), ..base.fixed.clone() };

        let own_topic = format!("{OFFSETS_PREFIX}{}", wanted.name);
        let worker = declared.worker.clone().or(is_partial.then(|| current_worker.clone())).unwrap_or_default();
        let worker = (worker.with_default_converters().with_secrets_of(&current_worker)).with_default(
            OFFSETS_TOPIC,
            current_worker.get(OFFSETS_TOPIC).filter(|_| is_partial).unwrap_or(&own_topic),
        );

        let mut config = declared.config.clone().unwrap_or(base.config.clone());
        if let Some(mqtt) = &declared.mqtt {
            config = mqtt.resolve(&wanted.header, context.peers)?.fill_in(&config, &seen.broker, context.owner);
        }
        check_providers(&config, &worker, &current.config)?;
        let capacity = current.workers.capacity.unwrap_or_default();
        Ok(Self {
            fixed: declared.fixed_over(if seen.connector.is_some() { &kept } else { &of_cluster }),
            fixed_if_new: declared.fixed_over(&of_cluster),
            capacity: declared.capacity.map_or(capacity, |declared| declared.over(capacity)),
            worker,
            config: config.with_secrets_of(&current.config),
            is_paused: declared.is_paused.unwrap_or(base.is_paused()),
        })
    }
}

impl Declared {
    pub(super) fn fixed_over(&self, base: &Fixed) -> Fixed {
        Fixed {
            description: self.description.clone().or(base.description.clone()).filter(|text| !text.is_empty()),
            version: self.version.clone().unwrap_or(base.version.clone()),
            role: self.role.clone().unwrap_or(base.role.clone()),
            login: self.login.unwrap_or(base.login),
            placement: self.placement_over(&base.placement),
            is_dual_stack: self.is_dual_stack.unwrap_or(base.is_dual_stack),
            logs: self.logs.clone().unwrap_or(base.logs.clone()),
        }
    }
}

/// Returns the provider that a reference seems meant for, if it is misspelt or lacks its colon or its brace.
fn mistyped_provider(value: &str, worker: &Properties) -> Option<&'static str> {
    let known = [&USUAL_PROVIDERS[..], &[mqtt::PROVIDER]].concat();
    value.split("${").skip(1).find_map(|rest| {
        let (typed, tail) = rest.split_at(rest.find([':', '.', '}']).unwrap_or(rest.len()));
        let is_known = known.contains(&typed) || worker.providers().any(|declared| declared == typed);
        near_miss(typed, &known).filter(|_| !(is_known && tail.starts_with(':') && tail.contains('}')))
    })
}

/// Refuses a reference to a config provider that the workers lack, since Connect would use its text as the password.
fn check_providers(config: &Properties, worker: &Properties, current: &Properties) -> Result<(), Refusal> {
    for (name, value) in config.iter() {
        if let Some(meant) = mistyped_provider(value, worker) {
            let reason = "It has a reference that nothing would fill in.";
            let help = format!("Did you mean ${{{meant}:...}}?");
            return Err(Refusal::invalid(format!("spec.config.{name}"), reason, help));
        }
        let is_new_secret = names_a_secret(name) && current.get(name) != Some(value);
        let providers = references(value).map(|(provider, _)| provider);
        let mut needed = providers.filter(|provider| is_new_secret || USUAL_PROVIDERS.contains(provider));
        if let Some(lacking) = needed.find(|needed| worker.providers().all(|declared| declared != *needed)) {
            return Err(Refusal::invalid(
                format!("spec.config.{name}"),
                format!("It needs the config provider {lacking}, which the workers do not have."),
                format!("Under spec.worker, list it in {PROVIDERS}, and add {PROVIDERS}.{lacking}.class."),
            ));
        }
    }
    Ok(())
}
