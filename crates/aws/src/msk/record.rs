//! Reads and writes the clusters' ownership records in Parameter Store. `contents::segment` explains the format.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_sdk_ssm::types::{ParameterTier, ParameterType};
use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::lock::lock;
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_engine::engine::backoff;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_kinds::msk::contents::record::{Call, Edit, Edits, Record};
use brokerkeeper_kinds::msk::contents::segment::{self, Segments};
use brokerkeeper_kinds::msk::names;
use tokio::time::{Instant, sleep};

use crate::client::{Aws, AwsError, Batch, Listing, Looks, PerKey, Writer, all_readable};
use crate::kind::sent_by;

const LIST: &str = "ssm:GetParametersByPath";
const PUT: &str = "ssm:PutParameter";
/// Parameter Store lists or deletes at most this many parameters in one call.
const AT_ONCE: usize = 10;
/// A listing may lack a segment that was written this recently.
const READ_LAG: Duration = Duration::from_mins(1);
const READS_OF_A_GAP: usize = 4;
const MOST_LOST_RACES: usize = 8;

struct Stored {
    record: Arc<Record>,
    segments: Segments,
    obsolete: Vec<u64>,
}

#[derive(Default)]
struct Store {
    listing: Listing<Stored>,
    /// The segments as this process's last write left them.
    written: Mutex<Option<(Instant, Segments)>>,
    batch: Batch<(Vec<Edit>, Permit)>,
}

fn store(aws: &Aws, cluster: &str) -> Arc<Store> {
    aws.shared::<PerKey<String, Store>>().of(cluster.to_owned())
}

/// Returns the counter of looks at the topics and users of the cluster with this name.
pub fn looks(aws: &Aws, cluster: &str) -> Arc<Looks> {
    aws.shared::<PerKey<String, Looks>>().of(cluster.to_owned())
}

/// Returns the ARNs of the clusters whose records have been asked for since that time.
pub fn read_since(aws: &Aws, since: Instant) -> Vec<String> {
    aws.shared::<PerKey<String, Store>>().keys_since(since)
}

/// Lists the segments of every record below `path`, keyed by the record's own path.
pub async fn list(aws: &Aws, path: &str) -> Result<BTreeMap<String, Segments>, AwsError> {
    let request = aws.ssm().get_parameters_by_path().path(path).recursive(true).max_results(AT_ONCE as i32);
    let parameters = aws.read_pages(
        LIST,
        |token| request.clone().set_next_token(token).send(),
        |page| (page.parameters.unwrap_or_default(), page.next_token),
    );
    let parameters: Vec<_> =
        all_readable(LIST, parameters.await?.into_iter().map(|found| found.name.zip(found.value)))?;
    let mut records = BTreeMap::<_, Segments>::new();
    for (name, value) in parameters {
        if let Some((path, Ok(number))) = name.rsplit_once('/').map(|(path, number)| (path, number.parse())) {
            records.entry(path.to_owned()).or_default().insert(number, value);
        }
    }
    Ok(records)
}

fn name_of(path: &str, number: u64) -> String {
    format!("{path}/{number:010}")
}

impl Store {
    async fn get(&self, aws: &Aws, cluster: &str, since: Instant) -> Result<Arc<Stored>, AwsError> {
        self.listing.get(since, || self.load(aws, segment::path_of(cluster))).await
    }

    /// Reads the record, again if it has a gap, which a concurrent write can cause. A lasting gap is a lost segment.
    async fn load(&self, aws: &Aws, path: String) -> Result<Stored, AwsError> {
        let mut pauses = backoff(Duration::from_millis(250)).take(READS_OF_A_GAP);
        loop {
            let mut segments = list(aws, &path).await?.remove(&path).unwrap_or_default();
            if let Some((_, ours)) = lock(&self.written).as_ref().filter(|(at, _)| at.elapsed() < READ_LAG)
                && ours.keys().next_back() > segments.keys().next_back()
            {
                segments.clone_from(ours);
            }
            let parsed = segment::read(&segments).map_err(|number| {
                let name = name_of(&path, number);
                AwsError::new(LIST, ErrorClass::Setup, format!("The ownership record {name} cannot be read. If no later release wrote it, it was edited by hand: put its first version back."))
            })?;
            match pauses.next().filter(|_| parsed.has_gap) {
                Some(pause) => sleep(pause).await,
                None => return Ok(Stored { record: parsed.record.into(), segments, obsolete: parsed.obsolete }),
            }
        }
    }

    /// Writes the items' edits. An item gets its outcome once a read shows its edits, or another writer's instead.
    async fn commit_all(
        &self,
        aws: &Aws,
        cluster: &str,
        items: &[(Vec<Edit>, Permit)],
        outcomes: &mut [Option<Result<(), CallError>>],
    ) -> Result<(), CallError> {
        let (path, mut pauses, mut has_written) =
            (segment::path_of(cluster), backoff(Duration::from_millis(100)).take(MOST_LOST_RACES), None);
        let withdrawn = || {
            CallError::new(ErrorClass::Withdrawn, "The ownership record or the manifest has changed since the plan.")
        };
        loop {
            let stored = self.get(aws, cluster, Instant::now()).await?;
            if let Some(permit) = has_written.take() {
                // A failure is harmless: readers ignore obsolete segments, and a later write deletes them.
                let _ = delete(&Writer { aws, permit }, &path, &stored.obsolete).await;
            }
            let (mut due, mut taken, mut permit) = (Vec::new(), BTreeSet::new(), None);
            for ((edits, own_permit), outcome) in
                items.iter().zip(&mut *outcomes).filter(|(_, outcome)| outcome.is_none())
            {
                let left: Vec<_> =
                    edits.iter().filter(|edit| stored.record.get(&edit.subject) != edit.to.as_ref()).collect();
                if left.is_empty() {
                    *outcome = Some(Ok(()));
                } else if !own_permit.holds()
                    || left.iter().any(|edit| stored.record.get(&edit.subject) != edit.from.as_ref())
                {
                    *outcome = Some(Err(withdrawn()));
                } else {
                    due.extend(left.into_iter().filter(|edit| taken.insert(&edit.subject)));
                    permit.get_or_insert(own_permit);
                }
            }
            let Some(permit) = permit else { return Ok(()) };
            let Some(value) = segment::next(&stored.record, &due) else {
                let too_large = "Its entry is too large for the ownership record: shorten its names.";
                if let Some(first) = outcomes.iter_mut().find(|outcome| outcome.is_none()) {
                    *first = Some(Err(CallError::new(ErrorClass::Incomplete, too_large)));
                }
                continue;
            };
            let number = stored.record.last + 1;
            let request = aws.ssm().put_parameter().name(name_of(&path, number)).value(&value).overwrite(false);
            let request = request.r#type(ParameterType::String).tier(ParameterTier::Standard);
            let written = Writer { aws, permit }.write(PUT, request.send()).await;
            match written {
                Ok(_) => {
                    let segments = stored.segments.clone().into_iter().chain([(number, value)]).collect();
                    (*lock(&self.written), has_written) = (Some((Instant::now(), segments)), Some(permit));
                }
                Err(error) if error.class == ErrorClass::Conflict || error.is_transient() => {
                    let pause = pauses.next().ok_or(AwsError { class: ErrorClass::Throttled, ..error })?;
                    permit.unless_stopped(sleep(pause)).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

async fn delete(aws: &Writer<'_>, path: &str, numbers: &[u64]) -> Result<(), AwsError> {
    for some in numbers.chunks(AT_ONCE) {
        let names = some.iter().map(|number| name_of(path, *number)).collect();
        aws.write("ssm:DeleteParameters", aws.ssm().delete_parameters().set_names(Some(names)).send()).await?;
    }
    Ok(())
}

/// Returns the record. It includes this process's own writes, however early `since` is.
pub async fn read(aws: &Aws, cluster: &str, since: Instant) -> Result<Arc<Record>, AwsError> {
    Ok(store(aws, cluster).get(aws, cluster, since).await?.record.clone())
}

/// Stores the edits. They are withdrawn if an entry is neither what the plan saw nor what the edit would make it.
async fn commit(aws: &Writer<'_>, cluster: &str, edits: Vec<Edit>) -> Result<(), CallError> {
    if edits.is_empty() {
        return Ok(());
    }
    let (store, looks) = (&store(aws, cluster), looks(aws, names::name_in(cluster, "cluster").unwrap_or_default()));
    let send = |items: Vec<_>| async move {
        let mut outcomes = vec![None; items.len()];
        let ended = store.commit_all(aws, cluster, &items, &mut outcomes).await;
        outcomes.into_iter().map(|outcome| outcome.unwrap_or(ended.clone())).collect()
    };
    store.batch.join((edits, aws.permit.clone()), &looks, send).await
}

sent_by!(Call, send);

async fn send(Call { cluster, edit }: &Call, aws: &Writer<'_>) -> Result<Receipt, CallError> {
    commit(aws, cluster, vec![edit.clone()]).await.map(|()| Receipt::default())
}

/// Makes a write between its two sets of record edits. If the later edits fail, the next plan makes up for them.
pub async fn around(
    aws: &Writer<'_>,
    cluster: &str,
    edits: &Edits,
    write: impl Future<Output = Result<Receipt, CallError>>,
) -> Result<Receipt, CallError> {
    commit(aws, cluster, edits.before.clone()).await?;
    let result = Box::pin(write).await;
    let after = match &result {
        Ok(_) => edits.after.clone(),
        Err(error) if error.class == ErrorClass::Unavailable => Vec::new(),
        // The write was not made, so its claims are undone: the thing may belong to somebody else.
        Err(_) => edits.before.iter().filter(|edit| edit.from != edit.to).map(Edit::undone).collect(),
    };
    let _ = commit(aws, cluster, after).await;
    result
}

/// Deletes the record of a cluster that is being deleted. Leftovers are harmless, since they are under its unique id.
pub async fn discard(aws: &Writer<'_>, cluster: &str) {
    let since = Instant::now().checked_sub(READ_LAG).unwrap_or_else(Instant::now);
    if let Ok(stored) = store(aws, cluster).get(aws, cluster, since).await {
        let _ = delete(aws, &segment::path_of(cluster), &Vec::from_iter(stored.segments.keys().copied())).await;
    }
}
