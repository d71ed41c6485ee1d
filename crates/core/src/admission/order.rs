//! A held step blocks only what needs it.

use std::collections::HashMap;

use crate::plan::{Hold, Key, Step};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Delay {
    /// Or only that of a peer which is under way. The order must not depend on how far the peer has got.
    #[default]
    None,
    Pending,
    Lasting,
}

fn delay_of(hold: &Hold) -> Delay {
    match hold {
        _ if hold.is_pending() => Delay::Pending,
        _ if hold.is_lasting() => Delay::Lasting,
        _ => Delay::None,
    }
}

/// A step is delayed at least as much as those that it needs, so a stable sort keeps it behind them.
pub fn put_held_steps_last(steps: &mut [Step]) {
    let (mut delays, mut longest) = (HashMap::<Key, Delay>::new(), Delay::None);
    for step in &*steps {
        let inherited = match &step.gating.needs {
            Some(needs) => needs.iter().filter_map(|key| delays.get(key).copied()).max().unwrap_or_default(),
            None => longest,
        };
        let delay = step.holds.iter().map(delay_of).fold(inherited, Delay::max);
        longest = if step.gating.removed_approval.is_some() { longest } else { longest.max(delay) };
        delays.insert(step.key, delay);
    }
    steps.sort_by_key(|step| delays.get(&step.key).copied());
}
