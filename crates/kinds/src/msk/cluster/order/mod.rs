//! The order of a cluster's operations. `rules` says what AWS allows, and `search` finds a way through that.

pub(super) mod cut_over;
pub(super) mod doubts;
pub(super) mod invariant;
pub(super) mod lockdown;
pub(super) mod migration;
pub(super) mod preference;
pub mod rules;
pub(super) mod search;
pub(super) mod updates;
