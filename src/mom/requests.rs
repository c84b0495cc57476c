//! The server's connections to the mom.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Mom;
use super::control::Control;
use super::job::{self, Entry, Stage};
use super::launch::{JobSpec, Launch};
use super::spool::JobName;
use crate::model::HostName;
use crate::net::{self, Connection, Endpoint, Listener, Peer};
use crate::sys::lock;
use crate::wire::{
    Answer, Attribute, Body, Code, Direction, Incoming, JobAction, ManageAction, NodeMessage,
    Object, ObjectKind, Rejection, Reply, Request, Stamp, Version, WireError,
};

const MAX_SCRIPT: usize = 256 << 20;
/// How long a stranger may take to say what is then refused.
const STRANGER_TIME: Duration = Duration::from_secs(5);

/// What the connections share.
#[derive(Default)]
pub struct Door {
    connections: AtomicU64,
    server_addresses: Mutex<Vec<IpAddr>>,
    /// The jobs between QueueJob and Commit. One that is taken out of here cannot be committed.
    arrivals: Mutex<BTreeMap<JobName, Arrival>>,
}

struct Arrival {
    connection: u64,
    job: JobSpec,
    script: Vec<u8>,
}

/// The connections end with this future, so that a mom that is stopping takes no more jobs.
pub async fn serve(mom: Arc<Mom>, listener: Listener) {
    let mut conversations = JoinSet::new();
    loop {
        tokio::select! {
            mut connection = listener.accept() => {
                connection.admit();
                let number = mom.door.connections.fetch_add(1, Ordering::Relaxed);
                conversations.spawn(Conversation { mom: mom.clone(), number, stamp: None }.run(connection));
            }
            Some(_) = conversations.join_next() => {}
        }
    }
}

/// Those that a call from one of these hosts may come from.
pub async fn addresses_of(hosts: &[&HostName]) -> Vec<IpAddr> {
    let mut addresses = Vec::new();
    for host in hosts {
        addresses.extend(net::addresses(host).await);
    }
    if addresses.iter().any(IpAddr::is_loopback) {
        addresses.push([127, 0, 0, 1].into());
    }
    addresses
}

impl Mom {
    async fn trusts(&self, peer: Peer) -> bool {
        let Some(address) = peer.privileged_address() else { return peer.is_own_user() };
        // Root of this host may use momctl.
        if address.is_loopback() || lock(&self.door.server_addresses).contains(&address) {
            return true;
        }
        let own = net::hostname();
        let mut hosts = Vec::new();
        for server in self.settings.servers.all() {
            match server {
                Endpoint::Tcp(host, _) if !host.is_same_host(&own) => hosts.push(host),
                // A server on this host calls from the address that it has for this node.
                _ => hosts.extend([&own, &self.settings.node]),
            }
        }
        let addresses = addresses_of(&hosts).await;
        let trusted = addresses.contains(&address);
        if trusted {
            *lock(&self.door.server_addresses) = addresses;
        }
        trusted
    }
}

struct Conversation {
    mom: Arc<Mom>,
    number: u64,
    /// That of the request at hand.
    stamp: Option<Stamp>,
}

impl Conversation {
    async fn run(mut self, mut connection: Connection) {
        let peer = connection.peer();
        let is_local = matches!(peer, Peer::Remote(address) if address.ip().is_loopback());
        if is_local
            && let Ok(Ok(Some((header, _)))) = timeout(STRANGER_TIME, connection.peek()).await
        {
            if let Err(error) = self.mom.serve_tm(connection, header).await {
                tracing::warn!("refused TM from {peer}: {error}");
            }
            return;
        }
        let result = if self.mom.trusts(peer).await {
            self.converse(&mut connection).await
        } else {
            self.turn_away(&mut connection).await
        };
        lock(&self.mom.door.arrivals).retain(|_, arrival| arrival.connection != self.number);
        match result {
            Ok(()) => {}
            Err(WireError::Io(error)) => tracing::debug!("the connection of {peer} ended: {error}"),
            Err(fault) => {
                tracing::warn!("a malformed message came from {peer}: {fault}");
                let refusal = Err(Code::BAD_ENCODING.because(fault));
                let _ = connection.send(&Reply::new(Version::Two, refusal)).await;
            }
        }
    }

    async fn turn_away(&self, connection: &mut Connection) -> Result<(), WireError> {
        let received = timeout(STRANGER_TIME, connection.receive()).await;
        let Some(message) = received.map_err(std::io::Error::from)?? else { return Ok(()) };
        if let Incoming::Batch(Request { body: Body::Errand { json }, .. }) = &message {
            return self.run_errand(connection, json).await;
        }
        let (peer, server) = (connection.peer(), &self.mom.settings.servers);
        let refusal = Code::HOST_NOT_ALLOWED.because(match peer {
            Peer::Local(_) => format!("{peer} did not start this mom"),
            Peer::Remote(_) => format!("{peer} is not a privileged port of the server, {server}"),
        });
        tracing::warn!("refused: {}", refusal.detail());
        if let Incoming::Batch(request) = message {
            connection.send(&Reply::new(request.version, Err(refusal))).await?;
        }
        Ok(())
    }

    /// Each errand has its own rule for who may send it.
    async fn run_errand(&self, connection: &mut Connection, json: &str) -> Result<(), WireError> {
        let result = self.mom.run_errand(connection.peer(), json).await;
        Ok(connection.send(&Reply::new(Version::Two, result)).await?)
    }

    async fn converse(&mut self, connection: &mut Connection) -> Result<(), WireError> {
        loop {
            match connection.receive().await? {
                Some(Incoming::Batch(Request { body: Body::Errand { json }, .. })) => {
                    return self.run_errand(connection, &json).await;
                }
                Some(Incoming::Batch(request)) if request.body != Body::Disconnect => {
                    self.stamp = Stamp::of(&request.user);
                    let result = self.answer(request.body, request.extension.as_deref()).await;
                    connection.send(&Reply::new(request.version, result)).await?;
                }
                Some(Incoming::Node(NodeMessage::Hierarchy(levels))) => {
                    self.mom.nodes.send_replace(NodeMessage::nodes_in(&levels));
                    self.mom.greeted.send_replace(());
                    return Ok(());
                }
                Some(Incoming::Monitor(commands)) => self.mom.obey(commands, connection).await?,
                _ => return Ok(()),
            }
        }
    }

    async fn answer(&self, body: Body, extension: Option<&str>) -> Result<Answer, Rejection> {
        match body {
            Body::QueueJob { job, attributes, .. } => {
                self.queue(job_name(&job)?, &attributes).await.map(|()| Answer::Queued(job))
            }
            Body::JobScript { job, data, .. } => self.add_script(&job, &data),
            Body::Job(JobAction::ReadyToCommit, job) => {
                self.with_arrival(&job, |_| Ok(Answer::ReadyToCommit(job.clone())))
            }
            Body::Job(JobAction::Commit, job) => self.commit(job_name(&job)?).await,
            // Torque's server asks for this before a start. The job's attribute has the same files.
            Body::CopyFiles(copy) if copy.direction == Direction::In => Ok(Answer::Done),
            Body::SignalJob { job, signal } => {
                let control = Control::read(&signal, extension)?;
                if (control, extension) == (Control::TERMINATE, Some("delete")) {
                    self.signal(&job, Control::AwaitKill)?;
                }
                self.signal(&job, control)
            }
            Body::Manage(ManageAction::DeleteJob, what) => self.signal(&what.name, Control::KILL),
            Body::Manage(ManageAction::ModifyJob, change) => {
                self.with_job(&change.name, |name, job| self.mom.amend(name, job, &change))?
            }
            Body::MessageJob { job, streams, text } => {
                self.with_job(&job, |name, _| self.mom.add_to_output(name, streams, &text))?
            }
            Body::ChangePower(state) => self.mom.change_power(state),
            Body::Status { kind: ObjectKind::Job, name, .. } if name.is_empty() => {
                let jobs = self.mom.jobs.borrow();
                Ok(Answer::Status(jobs.iter().map(|(name, job)| object(name, job)).collect()))
            }
            Body::Status { kind: ObjectKind::Job, name, .. } => {
                self.with_job(&name, |name, job| match job.is_sister() {
                    true => Err(Code::UNKNOWN_JOB.because("this is not the job's first host")),
                    false => Ok(Answer::Status(vec![object(name, job)])),
                })?
            }
            other => Err(Code::NOT_SUPPORTED.because(format!(
                "Lanai's mom starts, signals, deletes and reports jobs; it takes no request {}",
                other.kind()
            ))),
        }
    }

    async fn queue(&self, name: JobName, attributes: &[Attribute]) -> Result<(), Rejection> {
        let job = JobSpec { stamp: self.stamp, ..JobSpec::read(attributes)? };
        // A job that is sent again may overtake the end of its last run here.
        self.mom.change(&name, Entry::release);
        let mut jobs = self.mom.jobs.subscribe();
        let settled = jobs
            .wait_for(|jobs| !jobs.get(&name).is_some_and(|it| it.has_ended() || it.is_sister()));
        let _ = timeout(Duration::from_secs(1), settled).await;
        if jobs.borrow().contains_key(&name) {
            return Err(Code::JOB_EXISTS.because(format!("this node already has job {name}")));
        }
        let arrival = Arrival { connection: self.number, job, script: Vec::new() };
        lock(&self.mom.door.arrivals).insert(name, arrival);
        Ok(())
    }

    fn with_arrival<T>(
        &self,
        job: &str,
        work: impl FnOnce(&mut Arrival) -> Result<T, Rejection>,
    ) -> Result<T, Rejection> {
        let mut arrivals = lock(&self.mom.door.arrivals);
        // Old servers leave the id out of a script's chunks.
        let mut own = arrivals.iter_mut().filter(|(_, it)| it.connection == self.number);
        let found = own.find(|(name, _)| job.is_empty() || name.to_string() == job);
        work(found.ok_or_else(|| not_arriving(job))?.1)
    }

    fn add_script(&self, job: &str, data: &[u8]) -> Result<Answer, Rejection> {
        self.with_arrival(job, |arrival| {
            if arrival.script.len() + data.len() <= MAX_SCRIPT {
                arrival.script.extend(data);
                return Ok(Answer::Done);
            }
            arrival.job.unsupported = Some(format!("a script of over {MAX_SCRIPT} bytes"));
            Err(Code::BAD_VALUE.because(format!("the script has over {MAX_SCRIPT} bytes")))
        })
    }

    /// A second Commit is answered like the first, since a refusal would say that nothing ran.
    async fn commit(&self, id: JobName) -> Result<Answer, Rejection> {
        let mut jobs = self.mom.jobs.subscribe();
        if jobs.borrow().get(&id).is_some_and(|it| !Stamp::agree(self.stamp, it.stamp)) {
            return Err(Code::JOB_EXISTS.because(format!("this node has another run of job {id}")));
        }
        if !jobs.borrow().contains_key(&id) {
            let cookie = super::secret().map_err(|error| Code::SYSTEM.because(error))?;
            self.with_arrival(&id.to_string(), |_| Ok(()))?;
            let arrival = lock(&self.mom.door.arrivals).remove(&id);
            let Arrival { job, script, .. } =
                arrival.ok_or_else(|| not_arriving(&id.to_string()))?;
            job::commit(&self.mom, Launch::new(&self.mom, id.clone(), job, cookie), script);
        }
        let started =
            jobs.wait_for(|it| it.get(&id).is_none_or(|it| it.stage != Stage::Committing));
        let session = started.await.ok().and_then(|it| Some(it.get(&id)?.start.as_ref()?.session));
        Ok(Answer::Text(session.unwrap_or(0).to_string()))
    }

    fn signal(&self, job: &str, control: Control) -> Result<Answer, Rejection> {
        let name = self.with_job(job, |name, _| name.clone())?;
        self.mom.change(&name, |entry| {
            let is_pause = matches!(control, Control::Suspend(_) | Control::Resume);
            if !is_pause || Stamp::advance(&mut entry.stamp, self.stamp) {
                entry.signal(control);
            }
        });
        // A server tells a host other than the first only of a job that it has given up.
        if control == Control::KILL {
            self.mom.change(&name, Entry::release);
        }
        Ok(Answer::Done)
    }

    /// Once the server is told that a job is unknown, it must not start here after all.
    fn with_job<T>(
        &self,
        job: &str,
        work: impl FnOnce(&JobName, &Entry) -> T,
    ) -> Result<T, Rejection> {
        let unknown = || Code::UNKNOWN_JOB.because(format!("this node has no job {job:?}"));
        let name = JobName::new(job).ok_or_else(unknown)?;
        lock(&self.mom.door.arrivals)
            .retain(|id, it| *id != name || !Stamp::agree(self.stamp, it.job.stamp));
        let jobs = self.mom.jobs.borrow();
        let meant = jobs.get(&name).filter(|entry| Stamp::agree(self.stamp, entry.stamp));
        meant.map(|entry| work(&name, entry)).ok_or_else(unknown)
    }
}

fn not_arriving(job: &str) -> Rejection {
    Code::UNKNOWN_JOB.because(format!("job {job:?} is not arriving here; send it again"))
}

pub fn job_name(text: &str) -> Result<JobName, Rejection> {
    JobName::new(text).ok_or_else(|| Code::BAD_VALUE.because(format!("{text:?} is not a job id")))
}

fn object(name: &JobName, job: &Entry) -> Object {
    let mut attributes = job.attributes();
    attributes.push(Attribute::new("job_state", if job.has_ended() { 'E' } else { 'R' }));
    Object { kind: ObjectKind::Job, name: name.to_string(), attributes }
}
