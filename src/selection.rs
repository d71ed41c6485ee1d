//! Checks the names that are passed to `--only`.

use brokerkeeper_core::manifest::near_miss;
use brokerkeeper_core::resource::ResourceId;
use brokerkeeper_engine::rules::Rules;

use crate::failure::Failure;

/// Fails if a name matches no resource, since an empty selection would look as if it were in sync.
pub fn check_selection<'a>(rules: &Rules, ids: impl Iterator<Item = &'a ResourceId> + Clone) -> Result<(), Failure> {
    let Some(unknown) = rules.only.iter().find(|name| !ids.clone().any(|id| id.is_called(name))) else { return Ok(()) };
    let names: Vec<&str> = ids.map(|id| id.name.as_str()).collect();
    let help = near_miss(unknown, &names).map_or_else(
        || "Write a metadata.name, alone or after NAMESPACE/ or KIND/.".to_owned(),
        |name| format!("Did you mean {name}?"),
    );
    Err(Failure::Usage(format!("{unknown:?} names no resource. {help}")))
}
