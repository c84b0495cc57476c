//! The mom's files. A job is known for exactly as long as its folder exists.

use std::fmt;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::errand::{Callback, Task};
use super::launch::{Launch, Stream};
use crate::model::{ExitStatus, HostName, Seconds, Timestamp, Usage};

/// Room for a job's end, which must get to the mom even when the disk is full.
const RESERVE: usize = 8192;
/// With less free space than this the spool counts as full.
const LEAST_ROOM: u64 = 64 << 10;
/// Writing more than this might hold up the mom's only thread.
const LONG_SCRIPT: usize = 64 << 10;

/// Beside `jobs`: where the folder of a job is begun.
const DRAFTS: &str = "drafts";
/// Until a shepherd takes the job on, its reserve has this name, and holds the kernel's boot id.
const UNCLAIMED: &str = "unclaimed";
const CLAIMED: &str = "reserve";

pub fn boot_id() -> Option<&'static str> {
    static ID: OnceLock<String> = OnceLock::new();
    let read = || procfs::sys::kernel::random::boot_id().ok().map(|id| ID.get_or_init(|| id));
    ID.get().or_else(read).map(String::as_str)
}

/// JSON may end in blanks.
fn padded(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(bytes.len().max(RESERVE), b' ');
    bytes
}

/// Whether `text` is safe as part of a file's name, and in a line of a log.
pub fn is_file_name(text: &str) -> bool {
    text.len() <= 240
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-[]".contains(c))
}

/// A job's full id, such as `12.head` or `12[3].head`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobName(String);

impl JobName {
    pub fn new(text: &str) -> Option<Self> {
        is_file_name(text).then(|| Self(text.into()))
    }

    /// The `12` of `12[3].head`.
    pub fn number(&self) -> &str {
        self.0.split(['.', '[']).next().unwrap_or_default()
    }
}

impl fmt::Display for JobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a shepherd leaves in a job's folder, or is left there.
pub trait Record: Serialize + DeserializeOwned {
    const FILE: &str;
}

impl Record for Launch {
    const FILE: &str = "launch.json";
}

/// The script runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub time: Timestamp,
    pub shepherd: i32,
    pub session: i32,
    pub uid: u32,
    /// With the boot's id, this tells the script from a later process of the same number.
    pub ticks_since_boot: Option<u64>,
    pub boot: Option<String>,
    /// What this job is not confined to, although the node could confine another.
    #[serde(default)]
    pub gaps: Vec<String>,
    /// That of the jobs that its shepherd had before.
    #[serde(default)]
    pub earlier_cpu_time: Duration,
    /// The files that take its stdout and stderr, on its first host.
    #[serde(default)]
    pub streams: Option<[PathBuf; 2]>,
}

impl Record for Start {
    const FILE: &str = "start.json";
}

/// The job has been suspended.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pauses {
    /// The length of those that are over.
    pub past: Seconds,
    pub current: Option<Timestamp>,
}

impl Record for Pauses {
    const FILE: &str = "pauses.json";
}

/// qalter has changed the job's walltime.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Walltime(pub Seconds);

impl Record for Walltime {
    const FILE: &str = "walltime.json";
}

/// The latest usage on each of the job's other hosts.
#[derive(Default, Serialize, Deserialize)]
pub struct Elsewhere(pub Vec<Usage>);

impl Record for Elsewhere {
    const FILE: &str = "elsewhere.json";
}

/// How the job is to end, as it has broken a limit or lost a host.
#[derive(Serialize, Deserialize)]
pub struct Verdict(pub End);

impl Record for Verdict {
    const FILE: &str = "verdict.json";
}

/// Where the shepherds of earlier releases keep [`Start::streams`].
#[derive(Serialize, Deserialize)]
pub struct StreamFiles(pub [PathBuf; 2]);

impl Record for StreamFiles {
    const FILE: &str = "streams.json";
}

/// How many tasks its processes on this host have asked for.
#[derive(Default, Serialize, Deserialize)]
pub struct TaskCount(pub u64);

impl Record for TaskCount {
    const FILE: &str = "tasks.json";
}

/// Tasks for the shepherd to start.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub caller: IpAddr,
    pub callback: Callback,
    pub tasks: Vec<Task>,
}

/// Nothing of the job runs any more, and its output is delivered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct End {
    pub status: ExitStatus,
    pub usage: Usage,
    /// What went wrong, for the job's user.
    pub reasons: Vec<String>,
    /// The other host that kept it from starting.
    #[serde(default)]
    pub blamed: Option<HostName>,
}

impl Record for End {
    const FILE: &str = "end.json";
}

impl End {
    pub fn failure(status: ExitStatus, reason: impl fmt::Display) -> Self {
        Self { reasons: vec![reason.to_string()], ..Self::plain(status) }
    }

    pub fn plain(status: ExitStatus) -> Self {
        Self { status, usage: Usage::default(), reasons: Vec::new(), blamed: None }
    }

    pub fn lost() -> Self {
        Self::failure(ExitStatus::LOST, "the node restarted, or the job's shepherd was killed")
    }
}

pub struct Spool {
    jobs: PathBuf,
    /// How many folders have been made, and how many of them are durable.
    made: AtomicU64,
    durable: tokio::sync::Mutex<u64>,
}

impl Spool {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let jobs = folder.join("jobs");
        if !jobs.is_dir() {
            fs::create_dir_all(&jobs)?;
            // The mom's folder, the moms' and the home may all be new.
            folder.ancestors().take(3).try_for_each(sync)?;
        }
        Ok(Self { jobs, made: AtomicU64::new(0), durable: 0.into() })
    }

    /// Only the folder is made durable. After a power cut the job is lost whatever it holds, and
    /// the folder alone says so. Jobs that arrive together share a sync.
    pub async fn add(&self, launch: Arc<Launch>, script: Vec<u8>) -> io::Result<()> {
        let (folder, is_long) = (self.job(&launch.id), script.len() > LONG_SCRIPT);
        let create = move || folder.create(&launch, &script);
        if is_long { spawn_blocking(create).await? } else { create() }?;
        let number = self.made.fetch_add(1, Ordering::Relaxed) + 1;
        let mut durable = self.durable.lock().await;
        if *durable < number {
            let (made, jobs) = (self.made.load(Ordering::Relaxed), self.jobs.clone());
            spawn_blocking(move || sync(&jobs)).await??;
            *durable = made;
        }
        Ok(())
    }

    pub fn jobs(&self) -> io::Result<Vec<JobName>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.jobs)? {
            names.extend(JobName::new(&entry?.file_name().to_string_lossy()));
        }
        Ok(names)
    }

    /// Removes what a mom that was killed had only begun to make.
    pub fn sweep(&self) {
        let _ = fs::remove_dir_all(self.jobs.with_file_name(DRAFTS));
    }

    pub fn is_full(&self) -> bool {
        is_full(&self.jobs)
    }

    pub fn job(&self, name: &JobName) -> JobFolder {
        JobFolder(self.jobs.join(&name.0))
    }
}

pub fn is_full(folder: &Path) -> bool {
    nix::sys::statvfs::statvfs(folder).is_ok_and(|disk| {
        disk.blocks() > 0
            && disk.blocks_available().saturating_mul(disk.fragment_size()) < LEAST_ROOM
    })
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Only the mom's user can list or change it; the job's user owns some of the files.
#[derive(Clone)]
pub struct JobFolder(pub PathBuf);

impl JobFolder {
    fn create(&self, launch: &Launch, script: &[u8]) -> io::Result<()> {
        // It never lies in the spool without its mark.
        let draft = self.0.parent().unwrap_or(&self.0).with_file_name(DRAFTS);
        let draft = draft.join(launch.id.to_string());
        DirBuilder::new().mode(0o711).recursive(true).create(&draft)?;
        let mark = padded(boot_id().unwrap_or_default().into());
        let marked =
            create_file(&draft.join(UNCLAIMED), 0o600).and_then(|mut it| it.write_all(&mark));
        marked
            .and_then(|()| fs::rename(&draft, &self.0))
            .inspect_err(|_| _ = fs::remove_dir_all(&draft))?;
        self.write_once(launch)?;
        create_file(&self.script(), 0o700)?.write_all(script)
    }

    /// A shepherd's first step.
    pub fn claim(&self) -> io::Result<()> {
        fs::rename(self.0.join(UNCLAIMED), self.0.join(CLAIMED))
    }

    /// Whether it is certain that no shepherd has begun. A power cut may bring the mark back.
    pub fn is_unclaimed(&self) -> bool {
        let mark = fs::read_to_string(self.0.join(UNCLAIMED));
        mark.is_ok_and(|mark| boot_id() == Some(mark.trim_end()))
    }

    /// For a record that never changes. A part of it is no JSON, and so reads as none.
    pub fn write_once<R: Record>(&self, record: &R) -> io::Result<()> {
        create_file(&self.0.join(R::FILE), 0o600)?.write_all(&serde_json::to_vec(record)?)
    }

    pub fn write<R: Record>(&self, record: &R) -> io::Result<()> {
        let draft = self.0.join(R::FILE).with_extension("draft");
        create_file(&draft, 0o600)?.write_all(&serde_json::to_vec(record)?)?;
        fs::rename(draft, self.0.join(R::FILE))
    }

    /// Into the room that was set aside, if it fits there.
    pub fn write_end(&self, end: &End) -> io::Result<()> {
        let (json, reserve) = (padded(serde_json::to_vec(end)?), self.0.join(CLAIMED));
        let fill = || {
            File::options().write(true).open(&reserve)?.write_all(&json)?;
            fs::rename(&reserve, self.0.join(End::FILE))
        };
        if json.len() == RESERVE && fill().is_ok() { Ok(()) } else { self.write(end) }
    }

    pub fn post(&self, order: &Order) -> io::Result<()> {
        let folder = self.0.join("orders");
        DirBuilder::new().mode(0o700).recursive(true).create(&folder)?;
        let draft = self.0.join("order.draft");
        create_file(&draft, 0o600)?.write_all(&serde_json::to_vec(order)?)?;
        fs::rename(draft, folder.join(super::secret()?))
    }

    pub fn take_orders(&self) -> Vec<Order> {
        let files = fs::read_dir(self.0.join("orders")).into_iter().flatten().flatten();
        let take = |path: PathBuf| {
            let json = fs::read(&path).ok()?;
            fs::remove_file(path).ok().and_then(|()| serde_json::from_slice(&json).ok())
        };
        files.filter_map(|file| take(file.path())).collect()
    }

    pub fn read<R: Record>(&self) -> io::Result<R> {
        Ok(serde_json::from_slice(&fs::read(self.0.join(R::FILE))?)?)
    }

    pub fn write_durably<R: Record>(&self, record: &R) -> io::Result<()> {
        self.write(record)?;
        sync(&self.0.join(R::FILE))?;
        sync(&self.0)
    }

    /// The named pipe from which the shepherd reads signals, a byte each.
    pub fn control(&self) -> PathBuf {
        self.0.join("control")
    }

    pub fn agent_socket(&self) -> PathBuf {
        self.0.join("tm.sock")
    }

    pub fn node_file(&self) -> PathBuf {
        self.0.join("nodes")
    }

    pub fn gpu_file(&self) -> PathBuf {
        self.0.join("gpus")
    }

    pub fn script(&self) -> PathBuf {
        self.0.join(self.file_name("SC"))
    }

    pub fn output(&self, stream: Stream) -> PathBuf {
        self.0.join(self.file_name(stream.spool_suffix()))
    }

    fn file_name(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.0.file_name().unwrap_or_default().display())
    }

    /// Moves output to where it outlasts the job, and says where that is.
    pub fn keep_undelivered(&self, stream: Stream) -> io::Result<PathBuf> {
        let folder = self.0.parent().unwrap_or(&self.0).with_file_name("undelivered");
        DirBuilder::new().mode(0o755).recursive(true).create(&folder)?;
        let kept = folder.join(self.file_name(stream.spool_suffix()));
        fs::rename(self.output(stream), &kept)?;
        Ok(kept)
    }
}

pub fn create_file(path: &Path, mode: u32) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(mode).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_unclaimed_only_by_a_mark_of_this_boot() {
        let place = tempfile::tempdir().unwrap();
        let (folder, mark) = (JobFolder(place.path().into()), place.path().join(UNCLAIMED));
        fs::write(&mark, "an earlier boot").unwrap();
        assert!(!folder.is_unclaimed());
        fs::write(&mark, boot_id().unwrap()).unwrap();
        assert!(folder.is_unclaimed());
        folder.claim().unwrap();
        assert!(!folder.is_unclaimed());
    }

    #[test]
    fn a_job_id_cannot_leave_the_spool() {
        for bad in ["", "..", "../1.head", "1/2", "-1", "1\n", "1\0", &"1".repeat(241)] {
            assert_eq!(JobName::new(bad), None, "{bad:?}");
        }
        assert_eq!(JobName::new("12[3].head-1.example.org").unwrap().number(), "12");
    }
}
