//! A condition that a cluster's settings must meet.

use crate::msk::cluster::model::knowledge::Knowledge;
use crate::msk::cluster::model::settings::Settings;

pub struct Invariant {
    pub field: &'static str,
    pub text: &'static str,
    pub holds: fn(&Settings, &Knowledge) -> bool,
}
