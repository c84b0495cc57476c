//! The mom's part in jobs that span hosts: answering the first host, and passing on tasks.
//!
//! Another mom is known by a privileged port at an address of a node in the server's list, and a
//! job's process by the kernel's word on a Unix socket.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde::Serialize;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::control::Control;
use super::errand::{
    self, Ask, Call, Callback, Errand, Layout, RESTART_TIME, Seat, Spreading, Standing, Task,
};
use super::job::{self, Entry, Stage};
use super::launch::{JobSpec, Launch};
use super::requests::{addresses_of, job_name};
use super::spool::{JobName, Order, Start, StreamFiles, TaskCount};
use super::{Mom, SERVER_TIME};
use crate::model::HostName;
use crate::net::{CallError, Peer};
use crate::sys::accounts;
use crate::wire::{Answer, Attribute, Body, Code, ObjectKind, Rejection, Request, hosts};

/// How long an answer may wait for something to happen. The caller asks again.
const HOLD_TIME: Duration = Duration::from_secs(3);
/// Each host numbers the tasks that its processes ask for from another multiple of this.
const TASKS_PER_HOST: u64 = 1_000_000;

fn answer(value: impl Serialize) -> Result<Answer, Rejection> {
    serde_json::to_string(&value).map(Answer::Text).map_err(|error| Code::SYSTEM.because(error))
}

impl Mom {
    pub(super) async fn run_errand(
        self: &Arc<Self>,
        peer: Peer,
        json: &str,
    ) -> Result<Answer, Rejection> {
        let Errand { job, cookie, ask } =
            serde_json::from_str(json).map_err(|error| Code::BAD_ENCODING.because(error))?;
        let name = job_name(&job)?;
        let known = || self.launch_of(&name, &cookie);
        match ask {
            Ask::Join(job) => {
                self.check_newcomer(peer, &job).await?;
                if known().is_err() {
                    self.join(Launch::new(self, name.clone(), *job, cookie.clone())).await?;
                }
                self.standing(&name, |it| it.start.is_some() || it.end.is_some()).await
            }
            Ask::Poll => {
                check_first(peer, &*known()?).await?;
                self.standing(&name, |_| true).await
            }
            Ask::Signal(number) => {
                check_first(peer, &*known()?).await?;
                self.change(&name, |entry| entry.signal(Control::Signal(number)));
                self.standing(&name, |_| true).await
            }
            Ask::Leave => {
                check_first(peer, &*known()?).await?;
                self.change(&name, |entry| entry.signal(Control::Finish));
                let standing = self.standing(&name, |it| it.end.is_some()).await;
                self.change(&name, |entry| entry.is_released |= entry.end.is_some());
                standing
            }
            Ask::Start { from, callback, tasks } => {
                let launch = known()?;
                check_mom(peer, &launch.job, from).await?;
                answer(self.order(&launch, peer.privileged_address(), callback, tasks)?)
            }
            Ask::Describe => {
                let launch = known()?;
                self.check_user(peer, &name).await?;
                answer(self.layout(&launch).await)
            }
            Ask::Spread { callback, seats } => {
                let launch = known()?;
                self.check_user(peer, &name).await?;
                answer(self.spread(&launch, &callback, seats).await?)
            }
        }
    }

    pub(super) fn launch_of(&self, name: &JobName, cookie: &str) -> Result<Arc<Launch>, Rejection> {
        let launch = self.jobs.borrow().get(name).and_then(|entry| entry.launch.clone());
        launch.filter(|launch| launch.cookie == cookie).ok_or_else(|| {
            Code::UNKNOWN_JOB.because(format!("{} has no job {name}", self.settings.node))
        })
    }

    async fn check_newcomer(&self, peer: Peer, job: &JobSpec) -> Result<(), Rejection> {
        if job.rank == 0 || job.rank >= job.cores.len() {
            return Err(Code::BAD_VALUE.because("the job has no such host"));
        }
        check_mom(peer, job, 0).await?;
        let first = job.host(0);
        let lists_it = |nodes: &Vec<HostName>| nodes.iter().any(|node| node.is_same_host(&first));
        let mut nodes = self.nodes.subscribe();
        if peer.is_own_user() || lists_it(&nodes.borrow()) {
            return Ok(());
        }
        // The node may be newer than the list.
        let fresh = async {
            let _ = self.send_status(true).await;
            nodes.wait_for(lists_it).await.is_ok()
        };
        timeout(HOLD_TIME, fresh).await.map(drop).map_err(|_| {
            Code::HOST_NOT_ALLOWED.because(format!("the server has not named {first} as a node"))
        })
    }

    /// The script may ask before the mom has heard of its start.
    pub(super) async fn check_user(&self, peer: Peer, name: &JobName) -> Result<(), Rejection> {
        let mut jobs = self.jobs.subscribe();
        let runs = jobs.wait_for(|it| it.get(name).is_none_or(|it| it.stage != Stage::Committing));
        drop(runs.await);
        let launch = self.jobs.borrow().get(name).and_then(|entry| entry.launch.clone());
        let is_its_user = |uid| launch.is_some_and(|it| it.job.is_run_by(uid));
        match peer {
            Peer::Local(uid) if peer.is_own_user() || is_its_user(uid) => Ok(()),
            _ => Err(Code::NOT_PERMITTED.because(format!("job {name} is not that of {peer}"))),
        }
    }

    async fn join(self: &Arc<Self>, launch: Launch) -> Result<(), Rejection> {
        let name = launch.id.clone();
        self.change(&name, |earlier| {
            if earlier.launch.as_ref().is_some_and(|it| it.job.started <= launch.job.started) {
                earlier.release();
            }
        });
        let mut jobs = self.jobs.subscribe();
        drop(timeout(HOLD_TIME, jobs.wait_for(|jobs| !jobs.contains_key(&name))).await);
        if self.jobs.borrow().contains_key(&name) {
            return Err(Code::JOB_EXISTS.because("it still has another run of the job"));
        }
        job::commit(self, launch, Vec::new());
        Ok(())
    }

    async fn standing(
        &self,
        name: &JobName,
        is_news: fn(&Entry) -> bool,
    ) -> Result<Answer, Rejection> {
        let mut jobs = self.jobs.subscribe();
        drop(timeout(HOLD_TIME, jobs.wait_for(|jobs| jobs.get(name).is_none_or(is_news))).await);
        let mut standing = Standing::default();
        self.change(name, |entry| {
            entry.last_asked = Some(Instant::now());
            entry.start = entry.start.take().or_else(|| self.spool.job(name).read().ok());
            let (is_ready, usage, end) = (entry.start.is_some(), entry.usage, entry.end.clone());
            standing = Standing { is_ready, usage, end };
        });
        answer(standing)
    }

    async fn layout(&self, launch: &Launch) -> Layout {
        // After a long prologue, the script may ask before its start is recorded.
        let (folder, mut jobs) = (self.spool.job(&launch.id), self.jobs.subscribe());
        let recorded = jobs.wait_for(|_| folder.read::<Start>().is_ok());
        drop(timeout(HOLD_TIME, recorded).await);
        let hosts =
            launch.job.cores.iter().map(|(host, cores)| (host.clone(), cores.iter().count()));
        let listen = if launch.is_sandbox() { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        let streams = folder.read::<Start>().ok().and_then(|start| start.streams);
        let streams = streams.or_else(|| folder.read().ok().map(|StreamFiles(paths)| paths));
        let suffix = launch.place.settings().node_file_suffix.to_string();
        Layout { hosts: hosts.collect(), suffix, streams, listen: listen.into() }
    }

    async fn spread(
        &self,
        launch: &Launch,
        callback: &Callback,
        seats: Vec<Seat>,
    ) -> Result<Spreading, Rejection> {
        if !seats.iter().all(|seat| launch.job.has_seat(*seat)) {
            return Err(Code::BAD_VALUE.because("the job has no such host or core"));
        }
        let (folder, own) = (self.spool.job(&launch.id), launch.job.rank);
        let TaskCount(earlier) = folder.read().unwrap_or_default();
        folder.write(&TaskCount(earlier + seats.len() as u64)).map_err(unwritable)?;
        // The script is task 1.
        let first = own as u64 * TASKS_PER_HOST + earlier + 2;
        let tasks = seats.into_iter().zip(first..).map(|(seat, number)| Task { seat, number });
        let mut calls = JoinSet::new();
        for (rank, tasks) in tasks.into_group_map_by(|task| task.seat.rank) {
            if rank == own {
                self.order(launch, None, callback.clone(), tasks)?;
                continue;
            }
            let ask = Ask::Start { from: own, callback: callback.clone(), tasks };
            let call = Call::new(launch, rank, ask);
            calls.spawn(async move {
                let error = call.make::<()>(RESTART_TIME).await.err()?;
                Some((rank, errand::trouble(&error)))
            });
        }
        Ok(Spreading { first, unreached: calls.join_all().await.into_iter().flatten().collect() })
    }

    /// Has the job's shepherd start tasks that call `caller`, or else this host.
    fn order(
        &self,
        launch: &Launch,
        caller: Option<IpAddr>,
        callback: Callback,
        tasks: Vec<Task>,
    ) -> Result<(), Rejection> {
        if self.jobs.borrow().get(&launch.id).is_none_or(Entry::has_ended) {
            let node = &self.settings.node;
            return Err(Code::WRONG_STATE.because(format!("the job has ended on {node}")));
        }
        let caller = caller.unwrap_or(Ipv4Addr::LOCALHOST.into());
        self.spool.job(&launch.id).post(&Order { caller, callback, tasks }).map_err(unwritable)?;
        self.change(&launch.id, |entry| entry.signal(Control::StartTasks));
        Ok(())
    }

    /// Ends the jobs whose first host has fallen silent, if the server has given them up.
    pub(super) async fn release_orphans(&self) {
        let silence = self.settings.place.settings().poll_time() * 3;
        let is_orphan = |entry: &&Entry| {
            entry.is_sister() && entry.last_asked.is_none_or(|asked| asked.elapsed() > silence)
        };
        let orphans = self.jobs.borrow().values().filter(is_orphan).cloned().collect_vec();
        for launch in orphans.into_iter().filter_map(|entry| entry.launch) {
            if let Ok(Ok(false)) = timeout(SERVER_TIME, self.server_runs(&launch)).await {
                tracing::warn!("job {} is ended, as the server has given it up", launch.id);
                self.change(&launch.id, |entry| {
                    if entry.launch.as_ref().is_some_and(|it| it.cookie == launch.cookie) {
                        entry.release();
                    }
                });
            }
        }
    }

    async fn server_runs(&self, launch: &Launch) -> Result<bool, CallError> {
        let user = accounts::own_name();
        let wanted = ["job_state", "exec_host"].map(|name| Attribute::new(name, "")).into();
        let status = Body::Status { kind: ObjectKind::Job, name: launch.id.to_string(), wanted };
        match self.settings.servers.call(&Request::new(user.as_str(), status)).await {
            Ok(Answer::Status(jobs)) => Ok(jobs.iter().any(|job| {
                let text = |name| Attribute::find(&job.attributes, name).map(Attribute::text);
                let cores = text("exec_host").and_then(|it| hosts::parse_exec_host(&it));
                text("job_state").is_some_and(|state| matches!(&*state, "R" | "S" | "E"))
                    && cores.as_ref() == Some(&launch.job.cores)
            })),
            Err(CallError::Rejected(refusal)) if refusal.code == Code::UNKNOWN_JOB => Ok(false),
            other => other.map(|_| true),
        }
    }
}

fn unwritable(error: std::io::Error) -> Rejection {
    Code::SYSTEM.because(format!("cannot write to the mom's spool: {error}"))
}

async fn check_first(peer: Peer, launch: &Launch) -> Result<(), Rejection> {
    match launch.job.rank {
        0 => Err(Code::INVALID_REQUEST.because("this is the job's first host")),
        _ => check_mom(peer, &launch.job, 0).await,
    }
}

async fn check_mom(peer: Peer, job: &JobSpec, rank: usize) -> Result<(), Rejection> {
    let host = job.host(rank);
    let is_its_mom = match peer.privileged_address() {
        Some(address) => addresses_of(&[&host]).await.contains(&address),
        None => peer.is_own_user(),
    };
    is_its_mom.then_some(()).ok_or_else(|| {
        let refusal = format!("{peer} is not a privileged port of {:?}", host.as_str());
        tracing::warn!("refused: {refusal}");
        Code::HOST_NOT_ALLOWED.because(refusal)
    })
}
