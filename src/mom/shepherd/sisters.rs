//! The other hosts of a job, as the shepherd on its first host deals with them.
//!
//! The shepherd does this and not its mom, so that nothing is forgotten when the mom restarts.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tokio::sync::{Semaphore, broadcast, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::watch;
use crate::model::{ExitStatus, Usage};
use crate::mom::errand::{Ask, Call, RESTART_TIME, Standing, trouble};
use crate::mom::launch::{JobSpec, Launch};
use crate::mom::spool::{Elsewhere, End, JobFolder};
use crate::net::CallError;
use crate::wire::Code;

/// It keeps the connections within the usual limit on open files.
const CALLS_AT_ONCE: usize = 256;
/// How long a mom that does not listen may hold up a start.
const JOIN_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Sisters {
    launch: Arc<Launch>,
    folder: JobFolder,
    turns: Arc<Semaphore>,
}

fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(result)
}

impl Sisters {
    /// `None` for a job on one host, and on any host but the first.
    pub fn of(launch: &Launch, folder: &JobFolder) -> Option<Self> {
        (launch.job.rank == 0 && launch.job.cores.len() > 1).then(|| Self {
            launch: Arc::new(launch.clone()),
            folder: folder.clone(),
            turns: Arc::new(Semaphore::new(CALLS_AT_ONCE)),
        })
    }

    fn ranks(&self) -> Range<usize> {
        1..self.launch.job.cores.len()
    }

    async fn ask(&self, rank: usize, ask: Ask, patience: Duration) -> Result<Standing, CallError> {
        Call::new(&self.launch, rank, ask).make(patience).await
    }

    /// What `work` gives for each host, in their order.
    async fn each<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        work: impl Fn(Self, usize) -> F,
    ) -> Vec<(usize, T)> {
        let mut calls = JoinSet::new();
        for rank in self.ranks() {
            let (turns, work) = (self.turns.clone(), work(self.clone(), rank));
            calls.spawn(async move {
                let _turn = turns.acquire().await;
                (rank, work.await)
            });
        }
        let mut results = calls.join_all().await;
        results.sort_by_key(|(rank, _)| *rank);
        results
    }

    /// Returns when every host has run its prologues. If one cannot, none keeps the job.
    pub fn join(&self) -> Result<(), End> {
        let joins =
            block_on(self.each(|sisters, rank| async move { sisters.join_one(rank).await }));
        let joins = joins.map_err(|error| End::failure(ExitStatus::RETRY, error))?;
        let mut failures = joins.into_iter().filter_map(|(rank, it)| Some((rank, it.err()?)));
        let Some((rank, why)) = failures.next() else { return Ok(()) };
        let host = self.launch.job.host(rank);
        let failure = End::failure(ExitStatus::RETRY, format!("{host} cannot join the job: {why}"));
        let _ = self.dismiss(failure.clone(), Duration::ZERO);
        Err(End { blamed: Some(host), ..failure })
    }

    async fn join_one(&self, rank: usize) -> Result<(), String> {
        let limit = self.launch.place.settings().join_time;
        let (began, mut patience) = (Instant::now(), JOIN_PATIENCE);
        while began.elapsed().as_secs() < limit.0 {
            let ask = Ask::Join(Box::new(JobSpec { rank, ..self.launch.job.clone() }));
            match self.ask(rank, ask, patience).await.map_err(|error| trouble(&error))? {
                Standing { end: Some(end), .. } => return Err(end.reasons.join("; ")),
                Standing { is_ready: true, .. } => return Ok(()),
                _ => patience = RESTART_TIME,
            }
        }
        Err(format!("it is not ready after {} seconds ($max_join_job_wait_time)", limit.0))
    }

    /// While `work` goes on, polls the hosts and passes them the signals that it gives.
    pub fn attend<T>(&self, work: impl FnOnce(&dyn Fn(u8)) -> T) -> T {
        let signals = broadcast::Sender::new(256);
        let queues: Vec<_> = self.ranks().map(|rank| (rank, signals.subscribe())).collect();
        let (done, is_done) = oneshot::channel::<()>();
        let liaison = async {
            for (rank, queue) in queues {
                tokio::spawn(self.clone().relay(rank, queue));
            }
            tokio::select! {
                () = self.poll_for_ever() => {}
                _ = is_done => {}
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| block_on(liaison));
            let result = work(&|number| _ = signals.send(number));
            drop(done);
            result
        })
    }

    async fn relay(self, rank: usize, mut queue: broadcast::Receiver<u8>) {
        loop {
            match queue.recv().await {
                Ok(number) => _ = self.ask(rank, Ask::Signal(number), Duration::MAX).await,
                Err(broadcast::error::RecvError::Lagged(_)) => {}
                Err(broadcast::error::RecvError::Closed) => return,
            }
        }
    }

    /// A host that is silent may be restarting its mom; the server judges that.
    async fn poll_for_ever(&self) {
        let mut usages = vec![Usage::default(); self.ranks().len()];
        loop {
            sleep(self.launch.place.settings().poll_time()).await;
            let poll =
                |it: Self, rank| async move { it.ask(rank, Ask::Poll, Duration::ZERO).await };
            for ((rank, answer), usage) in self.each(poll).await.into_iter().zip(&mut usages) {
                let loss = match answer {
                    Ok(standing) => {
                        *usage = standing.usage;
                        standing.end
                    }
                    Err(CallError::Rejected(it)) if it.code == Code::UNKNOWN_JOB => {
                        Some(End::failure(ExitStatus::LOST, "its mom no longer knows the job"))
                    }
                    Err(_) => None,
                };
                if let Some(verdict) = loss.and_then(|loss| self.verdict(rank, &loss)) {
                    watch::condemn(&self.folder, verdict);
                }
            }
            // Without this record only the usage while it runs is too low.
            let _ = self.folder.write(&Elsewhere(usages.clone()));
        }
    }

    /// What it means for the whole job that it ended like this on one host.
    fn verdict(&self, rank: usize, there: &End) -> Option<End> {
        let job = &self.launch.job;
        let is_borne = there.status == ExitStatus::LOST && job.is_fault_tolerant;
        let reason = format!("on {}: {}", job.host(rank), there.reasons.join("; "));
        (there.status.0 < 0 && !is_borne).then(|| End::failure(there.status, reason))
    }

    /// Ends the job on every host, and adds what they have to tell to `end`.
    pub fn dismiss(&self, mut end: End, patience: Duration) -> End {
        let leave = |it: Self, rank| async move { it.leave(rank, patience).await };
        let Elsewhere(polled) = self.folder.read().unwrap_or_default();
        for (rank, answer) in block_on(self.each(leave)).unwrap_or_default() {
            let mut usage = polled.get(rank - 1).copied().unwrap_or_default();
            let host = self.launch.job.host(rank);
            match answer {
                Ok(Some(there)) => {
                    usage = there.usage;
                    if let Some(verdict) = self.verdict(rank, &there).filter(|_| end.status.0 >= 0)
                    {
                        end.status = verdict.status;
                    }
                    let reasons = there.reasons.iter().map(|it| format!("on {host}: {it}"));
                    let news: Vec<_> = reasons.filter(|it| !end.reasons.contains(it)).collect();
                    end.reasons.extend(news);
                }
                Ok(None) => {}
                Err(_) if patience.is_zero() => {}
                Err(why) => end.reasons.push(format!(
                    "{host} did not clear up ({why}); it will when it next reaches the server"
                )),
            }
            end.usage = end.usage.with_other_host(usage);
        }
        end
    }

    async fn leave(&self, rank: usize, patience: Duration) -> Result<Option<End>, String> {
        let ended = async {
            loop {
                match self.ask(rank, Ask::Leave, patience).await {
                    Ok(Standing { end: None, .. }) => {}
                    Ok(Standing { end, .. }) => return Ok(end),
                    Err(CallError::Rejected(it)) if it.code == Code::UNKNOWN_JOB => {
                        return Ok(None);
                    }
                    Err(error) => return Err(trouble(&error)),
                }
            }
        };
        let epilogues = Duration::from_secs(self.launch.place.settings().hook_time.0) * 2;
        timeout(epilogues + RESTART_TIME, ended).await.unwrap_or(Err("it takes too long".into()))
    }
}
