//! AWS's own check of the cluster. One that has passed counts until the cluster changes, and one that has not until
//! its topics or the annotation `retry` change too.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::plan::{Estimate, Hold, Impact, Key, Step};

use super::blockers;
use super::migration::Migration;
use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::model::calls::ExpressCall as Call;
use crate::msk::cluster::model::express::{Assessment, Verdict};
use crate::msk::cluster::model::fields;

const ASSESS: Estimate = Estimate::minutes(2);
const MOST_FINDINGS: usize = 20;

/// Returns the steps, and the hold on the one that follows them. `is_ready` means that no update comes first.
pub fn steps(migration: &Migration, is_ready: bool, findings: &mut Findings) -> (Vec<Step>, Option<Hold>) {
    let Migration { cluster, found, seen, express, .. } = *migration;
    let topics = seen.migration.topics.value();
    let of_cluster = Key::of((&found.version, &express.0)).to_string();
    let subject = format!("{of_cluster} {}", Key::of((topics, cluster.header.retry)));
    let counts = |one: &&Assessment| {
        is_ready
            && (one.subject == subject
                || (one.subject.starts_with(&of_cluster) && !matches!(one.verdict, Verdict::Blocked(_))))
    };
    let all = seen.migration.assessments.value().map_or(&[][..], Vec::as_slice);

    let step = Step::new(
        "Have AWS assess the cluster",
        "CreateAssessment",
        Impact::None,
        (&found.arn, &express.0),
        Vec::new(),
    );
    let call = Call::Assess { arn: found.arn.clone(), express: express.clone(), subject: subject.clone() };
    let step = step
        .taking(ASSESS)
        .aiming_at(Key::of(&subject))
        .held(seen.migration.assessments.hold("the assessments to be read"));
    match all.iter().find(counts).map(|one| &one.verdict) {
        Some(Verdict::Passed) => (Vec::new(), None),
        Some(Verdict::Running) => (Vec::new(), Some(Hold::Pending("AWS to assess the cluster".to_owned()))),
        Some(Verdict::Blocked(all)) => {
            let retry = Annotation::RETRY.key;
            for finding in all.iter().take(MOST_FINDINGS) {
                let about = finding.topic.as_ref().map(|name| format!(" of {}", blockers::name_of(migration, name)));
                findings.refuse(
                    fields::INSTANCE_TYPE,
                    format!("AWS's assessment says{}: {}", about.unwrap_or_default(), finding.text),
                    format!("Mend that. If the plan still says this, give the annotation {retry} a new value."),
                );
            }
            (Vec::new(), None)
        }
        None => {
            // Assessments count against a quota, so ours are deleted once they are out of date.
            let outdated = all.iter().filter(|one| one.verdict != Verdict::Running && is_ready).map(|one| {
                let step =
                    Step::new("Delete an old assessment", "DeleteAssessment", Impact::None, &one.arn, Vec::new());
                let call = Call::DeleteAssessment { arn: found.arn.clone(), assessment: one.arn.clone() };
                step.aiming_at_itself().bookkeeping().sending(Some(call))
            });
            (outdated.chain([step.sending(seen.active().filter(|_| is_ready).map(|_| call))]).collect(), None)
        }
    }
}
