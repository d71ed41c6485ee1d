//! Compares two ACLs. An empty one allows everything.

use std::collections::BTreeSet;

use super::acl_rule::Rule;
use super::filters::covers;
use super::spec::Access;

/// Returns the rule that allows what both allow, as far as one's filters cover the other's.
fn shared(one: &Rule, other: &Rule) -> Option<Rule> {
    let user = match (&one.user, &other.user) {
        (Some(one), Some(other)) if one != other => return None,
        (one, other) => one.clone().or_else(|| other.clone()),
    };
    let access = match (one.access, other.access) {
        (Access::All, access) | (access, Access::All) => access,
        (one, other) => Some(one).filter(|one| *one == other)?,
    };
    let covered = |narrow: &Rule, wide: &Rule| -> Vec<String> {
        let is_covered =
            |topic: &&String| wide.topics.contains(*topic) || wide.topics.iter().any(|own| covers(own, topic));
        narrow.topics.iter().filter(is_covered).cloned().collect()
    };
    let topics: BTreeSet<_> = covered(one, other).into_iter().chain(covered(other, one)).collect();
    (!topics.is_empty()).then_some(Rule { user, allows: true, access, topics })
}

/// Returns the denies that decide something. What comes after the last allow is denied anyway.
fn denies(rules: &[Rule]) -> impl Iterator<Item = &Rule> {
    rules[..rules.iter().rposition(|rule| rule.allows).unwrap_or(0)].iter().filter(|rule| !rule.allows)
}

/// Returns whether some client may lose access. It errs towards yes.
pub fn takes_away(old: &[Rule], new: &[Rule]) -> bool {
    let is_kept = |rule: &Rule| {
        let has_it = |both: Rule| {
            (&both.user, both.access) == (&rule.user, rule.access) && both.topics.is_superset(&rule.topics)
        };
        new.contains(rule)
            || new.iter().filter(|other| other.allows).filter_map(|other| shared(rule, other)).any(has_it)
    };
    let kept =
        |rules: &[Rule], other: &[Rule]| Vec::from_iter(rules.iter().filter(|rule| other.contains(rule)).cloned());
    let has_new_order = denies(new).next().is_some() && kept(old, new) != kept(new, old);
    // An allow that is rewritten may have moved behind a deny.
    let is_shadowed = |rule: &Rule| !new.contains(rule) && denies(new).next().is_some();
    !new.is_empty()
        && (old.is_empty()
            || has_new_order
            || denies(new).any(|deny| !old.contains(deny))
            || old.iter().any(|rule| rule.allows && (!is_kept(rule) || is_shadowed(rule))))
}

/// Returns an ACL that has what `new` takes away from `old`, and nothing that it adds.
pub fn narrowed(old: &[Rule], new: &[Rule]) -> Vec<Rule> {
    if old.is_empty() || new.is_empty() || old == new {
        return if old.is_empty() { new } else { old }.to_vec();
    }
    let still_allowed = |rule: &Rule| match rule.allows && !new.contains(rule) {
        true => new.iter().filter(|other| other.allows).filter_map(|other| shared(rule, other)).collect(),
        false => vec![rule.clone()],
    };
    let new_denies = denies(new).filter(|deny| !old.contains(deny)).cloned();
    let rules: Vec<Rule> = new_denies.chain(old.iter().flat_map(still_allowed)).collect();
    let deny_all = || Rule { user: None, allows: false, access: Access::All, topics: ["#".to_owned()].into() };
    if rules.is_empty() { vec![deny_all()] } else { rules }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rules: &[Rule], (user, access, topic): (&str, Access, &str)) -> bool {
        let matches = |rule: &&Rule| {
            rule.is_for(Some(user))
                && [Access::All, access].contains(&rule.access)
                && rule.topics.iter().any(|filter| covers(filter, topic))
        };
        rules.iter().find(matches).map_or(rules.is_empty(), |rule| rule.allows)
    }

    fn drawn(rng: &mut fastrand::Rng) -> Rule {
        Rule {
            user: [None, Some("a"), Some("b")][rng.usize(..3)].map(str::to_owned),
            allows: rng.u8(..4) > 0,
            access: [Access::All, Access::Publish, Access::Subscribe][rng.usize(..3)],
            topics: [["#", "x/#", "x/y", "z"][rng.usize(..4)].to_owned()].into(),
        }
    }

    #[test]
    fn no_loss_of_access_goes_unnoticed_and_a_narrowed_acl_never_gives_more() {
        let mut rng = fastrand::Rng::with_seed(27);
        let (mut losses, mut harmless) = (0, 0);
        for _ in 0..5000 {
            let old: Vec<Rule> = (0..rng.usize(..4)).map(|_| drawn(&mut rng)).collect();
            let mut new: Vec<Rule> = old.iter().filter(|_| rng.u8(..4) > 0).cloned().collect();
            for _ in 0..rng.usize(..3) {
                new.insert(rng.usize(..=new.len()), drawn(&mut rng));
            }
            let between = narrowed(&old, &new);
            let uses = ["a", "b", "c"].into_iter().flat_map(|user| {
                let of_topic = move |topic| [Access::Publish, Access::Subscribe].map(|access| (user, access, topic));
                ["x/y", "x/w", "z", "v"].into_iter().flat_map(of_topic)
            });
            let is_loss = uses.clone().any(|one| allows(&old, one) && !allows(&new, one));
            assert!(!is_loss || takes_away(&old, &new), "{old:?} to {new:?}");
            assert!(uses.clone().all(|one| allows(&old, one) || !allows(&between, one)), "{old:?} to {new:?}");
            if old.iter().chain(&new).all(|rule| rule.allows) {
                assert!(uses.clone().all(|one| allows(&between, one) == (allows(&old, one) && allows(&new, one))));
            }
            (losses, harmless) = (losses + usize::from(is_loss), harmless + usize::from(!takes_away(&old, &new)));
        }
        assert!(losses > 1000 && harmless > 1000, "{losses} and {harmless}");
    }
}
