//! The steps that set and remove tags on an MSK resource.

use brokerkeeper_core::ownership::{TagChanges, TagWrite, Tags};
use brokerkeeper_core::plan::{Action, Chain, Context, DeleteTarget, Impact, Plan, Step};
use brokerkeeper_core::resource::Header;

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
    let missing = || TagChanges::missing_guards(current, header, context.owner);
    plan.store_guards_before_refusing(context, || steps(arn, current, &missing(), &mut Chain::default()));
}
