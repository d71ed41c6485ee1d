//! Orders the steps so that a held step blocks only the steps that need it.

use std::collections::HashMap;

use crate::plan::{Hold, Key, Step};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Delay {
    /// The step is free, or waits only for a progressing peer. The order must not depend on that peer's progress.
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

/// Moves held steps back. A step inherits the delay of those that it needs, so the stable sort keeps it behind them.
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
