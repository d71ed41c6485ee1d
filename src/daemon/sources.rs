//! Reads the manifests again and again, and passes on only a set that is whole, valid and has stopped changing.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use brokerkeeper_aws::client::{AwsError, Session};
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_core::manifest::{MAX_FILE_BYTES, Manifests, Problem, Problems, Source, digest_of, gather};
use brokerkeeper_core::resource::Place;
use brokerkeeper_engine::declared::Declared;
use brokerkeeper_engine::engine::backoff;
use tokio::signal::unix::Signal;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::StatusStore;
use crate::failure::Failure;
use crate::notify::Notifier;

/// A half-written file can still be valid and mean something else, so two reads this far apart must agree.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// The total size of the sources is limited, since they are all in memory at once.
const MOST_BYTES: usize = 32 << 20;
const FAULTS_THAT_LAST: u32 = 8;

type Texts = Vec<Result<Source, Problem>>;

pub struct Sources {
    files: Vec<PathBuf>,
    /// The bucket and prefix of each S3 source.
    prefixes: Vec<(String, String)>,
    session: Arc<Session>,
    poll_interval: Duration,
    store: Arc<StatusStore>,
    /// Each object's ETag and content, by its URL.
    objects: HashMap<String, (Option<String>, Arc<[u8]>)>,
    /// The digest of the texts that were last accepted or rejected.
    digest: Option<u64>,
    /// The start of the last read that found those texts.
    read_at: Instant,
    /// The names of the files that had a document in the last good set.
    filled_files: HashSet<String>,
}

impl Sources {
    pub fn new(paths: Vec<PathBuf>, session: Arc<Session>, poll_interval: Duration, store: Arc<StatusStore>) -> Self {
        let in_s3 = |path: &PathBuf| {
            let rest = path.to_str()?.strip_prefix("s3://")?;
            let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            Some((bucket.to_owned(), prefix.to_owned()))
        };
        let prefixes = paths.iter().filter_map(in_s3).collect();
        Self {
            files: paths.into_iter().filter(|path| in_s3(path).is_none()).collect(),
            prefixes,
            session,
            poll_interval,
            store,
            objects: HashMap::new(),
            digest: None,
            read_at: Instant::now(),
            filled_files: HashSet::new(),
        }
    }

    /// Loads the first set of manifests. It retries through an outage of S3, and fails on any other error.
    pub async fn first(&mut self) -> Result<Manifests, Failure> {
        if self.files.iter().any(|path| path == Path::new("-")) {
            return Err(Failure::Usage("run reads its sources again and again, so it cannot take stdin.".to_owned()));
        }
        let mut pauses = backoff(Duration::from_secs(1));
        loop {
            match self.changed().await {
                Ok(Some(loaded)) => return Ok(loaded.inspect(|manifests| self.store.accept(manifests))?),
                Ok(None) => {}
                Err(error) if error.is_transient() => {
                    self.store.reject(&error.to_string());
                    sleep(pauses.next().unwrap_or_default()).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub fn declare(&self, manifests: Manifests) -> Declared {
        let mut declared = Declared::new(manifests);
        declared.read_at = Some(self.read_at);
        declared
    }

    pub async fn watch(mut self, declared: watch::Sender<Declared>, mut hangups: Signal, notifier: Notifier) {
        let mut faults_in_a_row = 0_u32;
        loop {
            if timeout(self.poll_interval, hangups.recv()).await.is_ok() {
                self.digest = None;
            }
            let changed = self.changed().await;
            // A failed read of S3 is notified only if it lasts. A broken manifest is notified once for each text.
            faults_in_a_row = if changed.is_err() { faults_in_a_row.saturating_add(1) } else { 0 };
            let is_news = changed.is_ok() || faults_in_a_row == FAULTS_THAT_LAST;
            let fault = match changed {
                Ok(None) => {
                    // Nothing was edited, so the time is updated without waking the engine.
                    declared.send_if_modified(|declared| {
                        declared.read_at = Some(self.read_at);
                        false
                    });
                    continue;
                }
                Ok(Some(Ok(manifests))) => {
                    self.store.accept(&manifests);
                    declared.send_replace(self.declare(manifests));
                    continue;
                }
                Ok(Some(Err(problems))) => problems.to_string(),
                Err(error) => {
                    self.digest = None;
                    error.to_string()
                }
            };
            self.store.reject(&fault);
            if is_news {
                notifier.tell_failure(&format!("The manifests cannot be loaded, so edits are not applied. {fault}"));
            }
            declared.send_if_modified(|declared| std::mem::replace(&mut declared.is_current, false));
        }
    }

    /// Loads the manifests if they have changed. Returns `None` if the texts are as before, or are still changing.
    async fn changed(&mut self) -> Result<Option<Result<Manifests, Problems>>, AwsError> {
        let (began, digest) = (Instant::now(), digest_of(&self.read().await?));
        if self.digest == Some(digest) {
            self.read_at = began;
            return Ok(None);
        }
        sleep(SETTLING_TIME.min(self.poll_interval * 5)).await;
        let (began, texts) = (Instant::now(), self.read().await?);
        if digest_of(&texts) != digest {
            return Ok(None);
        }
        (self.digest, self.read_at) = (Some(digest), began);
        let is_emptied = |source: &&Source| source.text.trim().is_empty() && self.filled_files.contains(&source.name);
        if let Some(Source { name, .. }) = texts.iter().flatten().find(is_emptied) {
            let problem =
                Problem::of_file(name, "is empty, and may be half written", "Remove the file if that is meant.");
            return Ok(Some(Err(Problems(vec![problem]))));
        }
        let mut names: HashSet<String> = texts.iter().flatten().map(|source| source.name.clone()).collect();
        let loaded = tokio::task::spawn_blocking(|| brokerkeeper_kinds::load(texts)).await.ok();
        if let Some(Ok(manifests)) = &loaded {
            manifests.empty_files.iter().for_each(|name| drop(names.take(name)));
            self.filled_files = names;
        }
        Ok(loaded)
    }

    async fn read(&mut self) -> Result<Texts, AwsError> {
        let files = self.files.clone();
        self.store.reading_files(true);
        let texts = tokio::task::spawn_blocking(move || within_limit(gather(&files))).await;
        self.store.reading_files(false);
        let mut texts = texts.unwrap_or_else(|panic| {
            vec![Err(Problem::of_file("input", panic.to_string(), "This is a bug in brokerkeeper."))]
        });
        let mut objects = HashMap::new();
        for (bucket, prefix) in &self.prefixes {
            let before = objects.len();
            self.read_prefix(bucket, prefix, &mut objects).await?;
            if objects.len() == before {
                texts.push(Err(Problem::of_file(
                    &format!("s3://{bucket}/{prefix}"),
                    "has no .yaml, .yml or .json object of its own",
                    "Check the prefix.",
                )));
            }
        }
        let mut urls: Vec<&String> = objects.keys().collect();
        urls.sort();
        let texts =
            within_limit(texts.into_iter().chain(urls.into_iter().map(|url| Source::decode(url, &objects[url].1))));
        self.objects = objects;
        Ok(texts)
    }

    async fn read_prefix(
        &self,
        bucket: &str,
        prefix: &str,
        objects: &mut HashMap<String, (Option<String>, Arc<[u8]>)>,
    ) -> Result<(), AwsError> {
        let aws = self.session.at(&Place::default())?;
        let request = aws.s3().list_objects_v2().bucket(bucket).prefix(prefix);
        let listed = aws.read_pages(
            "s3:ListBucket",
            |token| request.clone().set_continuation_token(token).send(),
            |page| (page.contents.unwrap_or_default(), page.next_continuation_token),
        );
        let failed = |class: ErrorClass, message: String| AwsError::new("s3:GetObject", class, message);
        let mut held: usize = objects.values().map(|(_, content)| content.len()).sum();
        for object in listed.await? {
            if held > MOST_BYTES {
                return Err(failed(ErrorClass::Incomplete, too_large()));
            }
            let Some(key) = object.key().filter(|key| is_manifest(key, prefix)) else { continue };
            let url = format!("s3://{bucket}/{key}");
            let content = match self.objects.get(&url).filter(|(tag, _)| tag.is_some() && *tag == object.e_tag) {
                Some((_, content)) => content.clone(),
                None if object.size().is_some_and(|size| size > MAX_FILE_BYTES as i64) => {
                    let message = format!("{url} is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
                    return Err(failed(ErrorClass::Incomplete, message));
                }
                None => {
                    let reply =
                        aws.read("s3:GetObject", || aws.s3().get_object().bucket(bucket).key(key).send()).await?;
                    let body = timeout(Duration::from_mins(1), reply.body.collect()).await.ok().and_then(Result::ok);
                    let body =
                        body.ok_or_else(|| failed(ErrorClass::Unavailable, format!("{url} did not arrive whole")))?;
                    body.to_vec().into()
                }
            };
            held += content.len();
            objects.insert(url, (object.e_tag.clone(), content));
        }
        Ok(())
    }
}

/// Returns whether an object is a manifest. The prefix names one object or a folder: `prod` must not match `prod-old/`.
fn is_manifest(key: &str, prefix: &str) -> bool {
    let Some(rest) = key.strip_prefix(prefix) else { return false };
    let is_inside = prefix.is_empty() || prefix.ends_with('/') || rest.starts_with('/');
    rest.is_empty() && !key.ends_with('/')
        || is_inside
            && Source::has_manifest_extension(Path::new(rest))
            && !rest.split('/').any(|part| part.starts_with('.'))
}

fn too_large() -> String {
    format!("the sources together are larger than the limit of {} MiB", MOST_BYTES >> 20)
}

fn within_limit(sources: impl Iterator<Item = Result<Source, Problem>>) -> Texts {
    let (mut texts, mut held) = (Vec::new(), 0);
    for read in sources {
        held += read.as_ref().map_or(0, |source| source.text.len());
        if held > MOST_BYTES {
            return vec![Err(Problem::of_file("input", too_large(), "Move other YAML out of the paths given to -f."))];
        }
        texts.push(read);
    }
    texts
}
