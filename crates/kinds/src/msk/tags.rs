//! The steps that set and remove tags on an MSK resource.

use brokerkeeper_core::ownership::{GUARDS, TagChanges, TagWrite, Tags, is_ours, wanted_tags};
use brokerkeeper_core::plan::{Action, Chain, Context, DeleteTarget, Impact, Plan, Step};
use brokerkeeper_core::resource::{Goal, Header};

/// This text completes the notice "Once ..., this will be refused".
pub const GUARDS_ARE_STORED: &str = "its guards are stored";

#[derive(Debug)]
pub enum Call {
    Remove { arn: String, keys: Vec<String> },
    Set { arn: String, tags: Tags },
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        None
    }
}

pub fn steps(arn: &str, current: &Tags, changes: &TagChanges, chain: &mut Chain) -> Vec<Step> {
    changes.steps(current, chain, |title, changes, write| {
        let (action, call) = match write {
            TagWrite::Remove(keys) => ("UntagResource", Call::Remove { arn: arn.to_owned(), keys }),
            TagWrite::Set(tags) => ("TagResource", Call::Set { arn: arn.to_owned(), tags }),
        };
        Step::new(title, action, Impact::Tag, arn, changes).sending(Some(call))
    })
}

/// Stores new guards even if the rest of their edit is refused, since a prune sees only the tags.
pub fn add_guards_before_refusing(arn: &str, current: &Tags, header: &Header, context: &Context, plan: &mut Plan) {
    if plan.refusals.is_empty() || context.goal != Goal::Present || !is_ours(current, header, context.owner) {
        return;
    }
    let mut set = wanted_tags(&Tags::new(), header, context.owner);
    set.retain(|key, _| GUARDS.contains(&key.as_str()) && !current.contains_key(key));
    if !set.is_empty() {
        let changes = TagChanges::setting(set);
        plan.put_off_refusals(GUARDS_ARE_STORED, steps(arn, current, &changes, &mut Chain::default()));
    }
}
