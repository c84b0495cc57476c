//! A committed job, from its start until the server has its obituary.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::stat::Mode;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::control::Control;
use super::launch::{Launch, Stream};
use super::line::{Duty, ToShepherd};
use super::spool::{End, JobFolder, JobName, Start};
use super::{Backoff, Mom, SERVER_TIME};
use crate::model::{ExitStatus, Usage};
use crate::net::CallError;
use crate::wire::{Attribute, Body, Code, Request, Stamp};

/// How long Commit waits for the session's id, which a slow file system can hold up.
const START_TIME: Duration = Duration::from_secs(5);

/// What the mom knows of a job.
#[derive(Clone)]
pub struct Entry {
    /// Missing if the spool has lost it.
    pub launch: Option<Arc<Launch>>,
    /// That of its start, with the step of its latest suspension or resumption.
    pub stamp: Option<Stamp>,
    pub stage: Stage,
    pub start: Option<Start>,
    /// The most that was seen of each.
    pub usage: Usage,
    pub end: Option<End>,
    /// When the job's first host was last heard, if this is another.
    pub last_asked: Option<Instant>,
    /// Whether nobody is going to ask for its end here.
    pub is_released: bool,
    signals: UnboundedSender<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Committing,
    Running,
    Ended,
}

impl Entry {
    /// A signal for a job that is starting waits for it; one for a job that has ended is dropped.
    pub fn signal(&self, control: Control) {
        let _ = self.signals.send(control.to_byte());
    }

    pub fn has_ended(&self) -> bool {
        self.stage == Stage::Ended
    }

    /// Whether another host is the job's first.
    pub fn is_sister(&self) -> bool {
        self.launch.as_ref().is_some_and(|launch| launch.job.rank > 0)
    }

    pub fn finish(&mut self) {
        self.signal(Control::Finish);
        self.is_released = true;
    }

    /// Ends and forgets the job, unless this is its first host.
    pub fn release(&mut self) {
        if self.is_sister() {
            self.finish();
        }
    }

    pub fn observe(&mut self, seen: Usage) {
        let known = self.usage;
        self.usage = Usage {
            cpu_time: known.cpu_time.max(seen.cpu_time),
            walltime: known.walltime.max(seen.walltime),
            memory: known.memory.max(seen.memory),
            virtual_memory: known.virtual_memory.max(seen.virtual_memory),
        };
    }

    /// As in an obituary.
    pub fn attributes(&self) -> Vec<Attribute> {
        let used = |resource, value: String| Attribute::resource("resources_used", resource, value);
        let mut attributes = vec![
            used("cput", self.usage.cpu_time.to_string()),
            used("vmem", format!("{}kb", self.usage.virtual_memory.kb())),
            used("walltime", self.usage.walltime.to_string()),
            used("mem", format!("{}kb", self.usage.memory.kb())),
            used("energy_used", "0".into()),
        ];
        attributes.extend(self.start.iter().map(|it| Attribute::new("session_id", it.session)));
        attributes
    }
}

/// Takes a job. It is known from this call on, so whatever fails now is told by an obituary.
pub fn commit(mom: &Arc<Mom>, launch: Launch, script: Vec<u8>) {
    let launch = Arc::new(launch);
    let mut job = Job::register(mom, launch.id.clone(), Some(launch.clone()));
    mom.change(&job.name, |entry| entry.last_asked = Some(Instant::now()));
    tokio::spawn(async move {
        tracing::info!("job {} starts as {:?}", job.name, launch.job.user.as_str());
        let start = async {
            job.mom.check_before_job(&job.name).await?;
            job.mom.spool.add(launch, script).await?;
            anyhow::Ok(Shepherd::spawn(&job.mom, &job.folder, Duty::Run)?)
        };
        let end = match start.await {
            Ok(shepherd) => job.follow(Some(shepherd)).await,
            Err(error) => {
                let node = &job.mom.settings.node;
                End::failure(ExitStatus::RETRY, format!("{node} cannot take the job: {error}"))
            }
        };
        job.conclude(end).await;
    });
}

/// Takes up a job that an earlier mom left in the spool.
pub fn resume(mom: &Arc<Mom>, name: JobName) {
    let launch = mom.spool.job(&name).read().ok().map(Arc::new);
    let mut job = Job::register(mom, name, launch);
    tokio::spawn(async move {
        tracing::info!("job {} is taken up again", job.name);
        let end = job.follow(Shepherd::find(&job.folder).ok()).await;
        job.conclude(end).await;
    });
}

/// A shepherd alone reads its job's pipe, so it is at work exactly as long as that has a reader. This
/// needs no process id, and works as well for one that an earlier mom started.
struct Shepherd {
    control: pipe::Sender,
    /// Unless an earlier mom started it.
    line: Option<ToShepherd>,
}

impl Shepherd {
    fn find(folder: &JobFolder) -> io::Result<Self> {
        Ok(Self { control: pipe::OpenOptions::new().open_sender(folder.control())?, line: None })
    }

    fn spawn(mom: &Mom, folder: &JobFolder, duty: Duty) -> io::Result<Self> {
        let made = nix::unistd::mkfifo(&folder.control(), Mode::S_IRUSR | Mode::S_IWUSR);
        made.or_else(|error| if error == Errno::EEXIST { Ok(()) } else { Err(error) })?;
        // Open for writing too, so that the shepherd sees no end of file when the mom is away.
        let pipe = File::options().read(true).write(true).open(folder.control())?;
        let shepherd = Self::find(folder)?;
        Ok(Self { line: Some(mom.nursery.order(duty, folder, pipe.as_fd())?), ..shepherd })
    }

    async fn started(&mut self) {
        if let Some(line) = &mut self.line {
            line.started().await;
        }
    }

    async fn relay_until_gone(&self, signals: &mut UnboundedReceiver<u8>) {
        loop {
            tokio::select! {
                _ = self.control.ready(Interest::ERROR) => break,
                // The write fails only if it has just gone, or has thousands of signals unread.
                Some(signal) = signals.recv() => {
                    let _ = nix::unistd::write(&self.control, &[signal]);
                }
            }
        }
    }
}

struct Job {
    mom: Arc<Mom>,
    name: JobName,
    folder: JobFolder,
    signals: UnboundedReceiver<u8>,
    /// That of the shepherd which has seen it through.
    line: Option<ToShepherd>,
}

impl Job {
    fn register(mom: &Arc<Mom>, name: JobName, launch: Option<Arc<Launch>>) -> Self {
        let (signals, receiver) = unbounded_channel();
        let entry = Entry {
            stamp: launch.as_ref().and_then(|launch| launch.job.stamp),
            launch,
            stage: Stage::Committing,
            start: None,
            usage: Usage::default(),
            end: None,
            last_asked: None,
            is_released: false,
            signals,
        };
        mom.jobs.send_modify(|jobs| drop(jobs.insert(name.clone(), entry)));
        Self { mom: mom.clone(), folder: mom.spool.job(&name), name, signals: receiver, line: None }
    }

    fn enter(&self, stage: Stage, seen: Usage) {
        self.mom.change(&self.name, |entry| {
            entry.stage = stage;
            entry.start = entry.start.take().or_else(|| self.folder.read().ok());
            entry.observe(seen);
        });
    }

    async fn follow(&mut self, mut shepherd: Option<Shepherd>) -> End {
        if let Some(shepherd) = &mut shepherd {
            if timeout(START_TIME, shepherd.started()).await.is_err() {
                self.enter(Stage::Running, Usage::default());
                shepherd.started().await;
            }
            self.enter(Stage::Running, Usage::default());
            let start = self.mom.jobs.borrow().get(&self.name).and_then(|it| it.start.clone());
            for gap in start.iter().flat_map(|start| &start.gaps) {
                tracing::warn!("job {} is not confined to its {gap}", self.name);
            }
            shepherd.relay_until_gone(&mut self.signals).await;
            // Earlier releases started it as a child, which it still is after SIGHUP.
            if let Some(start) = start.filter(|_| shepherd.line.is_none()) {
                spawn_blocking(move || waitpid(Pid::from_raw(start.shepherd), None));
            }
        }
        let line = shepherd.and_then(|shepherd| shepherd.line);
        if let Ok(end) = self.folder.read() {
            self.line = line;
            return end;
        }
        if self.folder.is_unclaimed() {
            let why = "the mom or the job's shepherd was killed before the start";
            return End::failure(ExitStatus::RETRY, why);
        }
        match Shepherd::spawn(&self.mom, &self.folder, Duty::Salvage) {
            Ok(shepherd) => shepherd.relay_until_gone(&mut self.signals).await,
            Err(error) => tracing::warn!("cannot clear up after job {}: {error}", self.name),
        }
        self.folder.read().unwrap_or_else(|_| {
            let mut end = End::lost();
            let kept = Stream::BOTH.map(|stream| self.folder.keep_undelivered(stream));
            let kept = kept.into_iter().flatten();
            end.reasons.extend(kept.map(|path| format!("output is kept in {}", path.display())));
            end
        })
    }

    async fn conclude(mut self, end: End) {
        self.signals.close();
        self.mom.check_after_job(&self.name, &end).await;
        self.enter(Stage::Ended, end.usage);
        // Until now, what runs under it counted for this job.
        self.line.take().into_iter().for_each(|line| self.mom.nursery.take_back(line));
        let reason = Some(end.reasons.join("; ")).filter(|reason| !reason.is_empty());
        let detail = reason.as_ref().map(|reason| format!(": {reason:?}")).unwrap_or_default();
        tracing::info!("job {} ended with status {}{detail}", self.name, end.status.0);
        let Some(entry) = self.mom.jobs.borrow().get(&self.name).cloned() else { return };
        let end = End { usage: entry.usage, ..end };
        if entry.is_sister() {
            self.mom.change(&self.name, |entry| entry.end = Some(end));
            let mut jobs = self.mom.jobs.subscribe();
            drop(jobs.wait_for(|it| it.get(&self.name).is_none_or(|it| it.is_released)).await);
        } else {
            let mut attributes = entry.attributes();
            attributes.extend(reason.map(|reason| Attribute::new("sched_hint", reason)));
            let (job, exit_status) = (self.name.to_string(), end.status.0);
            let obituary = Body::Obituary { job, exit_status, attributes };
            self.hand_over(&Request::new(&Stamp::sign(entry.stamp, "pbs_mom"), obituary), end)
                .await;
        }
        match fs::remove_dir_all(&self.folder.0) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!("cannot remove {}: {error}", self.folder.0.display());
            }
            _ => {}
        }
        self.mom.jobs.send_modify(|jobs| drop(jobs.remove(&self.name)));
    }

    async fn hand_over(&self, obituary: &Request, end: End) {
        let mut greeted = self.mom.greeted.subscribe();
        let mut backoff = Backoff::FIRST;
        let mut unsaved = Some(end);
        loop {
            let trouble = match self.call(obituary).await {
                Ok(()) => return,
                Err(CallError::Rejected(refusal)) if refusal.code != Code::BUSY => {
                    let text = refusal.text;
                    return tracing::info!(
                        "the obituary of job {} is refused: {text:?}",
                        self.name
                    );
                }
                Err(trouble) => trouble,
            };
            // Only an obituary that has to wait is worth a sync.
            if let Some(end) = unsaved.take() {
                let folder = self.folder.clone();
                if let Ok(Err(error)) = spawn_blocking(move || folder.write_durably(&end)).await {
                    tracing::warn!("cannot save the obituary of job {}: {error}", self.name);
                }
            }
            if backoff.is_worth_a_warning() {
                tracing::warn!("the obituary of job {} waits for the server: {trouble}", self.name);
            }
            let _ = timeout(backoff.next(), greeted.changed()).await;
        }
    }

    async fn call(&self, obituary: &Request) -> Result<(), CallError> {
        let _turn = self.mom.obituary_turns.acquire().await;
        let exchange = self.mom.settings.servers.call(obituary);
        timeout(SERVER_TIME, exchange).await.map_err(io::Error::from)?.map(drop)
    }
}
