//! What a job's moms, shepherds and processes ask of a mom. This is Lanai's own, so all hosts of a
//! job need Lanai's mom.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::Backoff;
use super::launch::{JobSpec, Launch};
use super::spool::End;
use crate::model::{HostName, Usage};
use crate::net::{CallError, Connection, Endpoint};
use crate::wire::{Answer, Body, Request};

/// The variable in which a job finds the socket of its node's mom.
pub const SOCKET_VARIABLE: &str = "LANAI_MOM";
/// How long another mom gets to answer once.
pub const CALL_TIME: Duration = Duration::from_secs(10);
/// How long a mom may be away, as when it is restarted.
pub const RESTART_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Errand {
    pub job: String,
    /// It tells one run of a job from the next. It proves nothing.
    pub cookie: String,
    pub ask: Ask,
}

/// Each may be repeated without harm.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    /// These four come from the job's first host, and are answered with a [`Standing`].
    Join(Box<JobSpec>),
    Poll,
    Signal(u8),
    Leave,
    /// From the mom of the host with this rank.
    Start {
        from: usize,
        callback: Callback,
        tasks: Vec<Task>,
    },
    /// From a process of the job; answered with a [`Layout`].
    Describe,
    /// From a process of the job; answered with a [`Spreading`].
    Spread {
        callback: Callback,
        seats: Vec<Seat>,
    },
}

/// How a job stands on a host other than its first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Standing {
    pub is_ready: bool,
    pub usage: Usage,
    pub end: Option<End>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Layout {
    /// Each with the number of its cores.
    pub hosts: Vec<(HostName, usize)>,
    /// What follows their names in `PBS_NODEFILE`.
    #[serde(default)]
    pub suffix: String,
    /// The job's stdout and stderr, on its first host.
    pub streams: Option<[PathBuf; 2]>,
    /// Where to listen for the tasks.
    pub listen: IpAddr,
}

/// Where in a job a task runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub rank: usize,
    /// Among the job's cores on that host. Without one the task has the job's whole share there.
    pub core: Option<usize>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Task {
    pub seat: Seat,
    /// `PBS_TASKNUM`.
    pub number: u64,
}

/// How a task reaches whoever asked for it, and how each knows the other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Callback {
    pub port: u16,
    pub call: String,
    pub answer: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Spreading {
    /// The number of the first task, which the others follow.
    pub first: u64,
    /// Why a host with this rank starts none.
    pub unreached: BTreeMap<usize, String>,
}

impl Layout {
    pub fn rank_of(&self, name: &str) -> anyhow::Result<usize> {
        let rank = |name: &str| {
            let exact = self.hosts.iter().position(|(host, _)| host.as_str() == name);
            exact.or(self.hosts.iter().position(|(host, _)| host.is_same_host(&name.into())))
        };
        (name.strip_suffix(&self.suffix).and_then(rank).or(rank(name)))
            .with_context(|| format!("{name} not found among the hosts in $PBS_NODEFILE"))
    }

    /// One for each line of `PBS_NODEFILE`.
    pub fn seats(&self) -> Vec<Seat> {
        let cores = |(rank, (_, cores)): (usize, &(HostName, usize))| {
            (0..*cores).map(move |core| Seat { rank, core: Some(core) })
        };
        self.hosts.iter().enumerate().flat_map(cores).collect()
    }
}

impl Errand {
    pub fn request(&self) -> io::Result<Request> {
        Ok(Request::new("pbs_mom", Body::Errand { json: serde_json::to_string(self)? }))
    }

    pub fn read_answer<T: DeserializeOwned>(answer: Answer) -> io::Result<T> {
        match answer {
            Answer::Text(json) => Ok(serde_json::from_str(&json)?),
            _ => Err(io::Error::other("its reply does not fit the request")),
        }
    }
}

/// An errand with its address.
pub struct Call {
    mom: Endpoint,
    errand: Errand,
}

impl Call {
    /// To the mom of the job's host with this rank.
    pub fn new(launch: &Launch, rank: usize, ask: Ask) -> Self {
        let errand = Errand { job: launch.id.to_string(), cookie: launch.cookie.clone(), ask };
        Self { mom: launch.mom_of(rank), errand }
    }

    /// Tries again while no answer comes, and starts no try after `patience`.
    pub async fn make<T: DeserializeOwned>(&self, patience: Duration) -> Result<T, CallError> {
        let (began, mut backoff) = (Instant::now(), Backoff::FIRST);
        loop {
            let exchange = async {
                let answer = Connection::open(&self.mom).await?.call(&self.errand.request()?).await;
                Ok::<T, CallError>(Errand::read_answer(answer?)?)
            };
            let silent = |_| Err(io::Error::other("its mom does not answer").into());
            match timeout(CALL_TIME, exchange).await.unwrap_or_else(silent) {
                Err(CallError::Unanswered(_)) if began.elapsed() < patience => {
                    sleep(backoff.next().min(Duration::from_secs(1))).await;
                }
                result => return result,
            }
        }
    }
}

/// For a job's user.
pub fn trouble(error: &CallError) -> String {
    match error {
        CallError::Rejected(refusal) => refusal.detail().into(),
        CallError::Unanswered(error) => error.to_string(),
    }
}
