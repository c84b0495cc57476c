//! Carrying orders to moms, and what came of them back to the engine.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc};
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::{Server, lock};
use crate::batch::{
    Attempt, Delivery, Errand, Force, Order, Pause, Setup, attributes_for_mom, input_to_copy,
};
use crate::model::JobAttribute::Interactive;
use crate::model::{Job, MomKind, Node};
use crate::net::{CallError, Connection, Endpoint};
use crate::sched::{Inventory, View};
use crate::store::Deposed;
use crate::wire::{
    Answer, Attribute, Body, Code, JobAction, Manage, ManageAction, Message, NodeMessage,
    ObjectKind, Rejection, Reply, Request, Stamp, Submission, Verb,
};

/// The user that a server names in its requests to a mom.
pub(super) const USER: &str = "PBS_Server";
/// How many connections each kind of errand may have open; privileged ports are few.
const AT_ONCE: usize = 128;
/// How many of those may go to one node. A stock mom does one thing at a time, and one that hangs
/// must not take them all.
const PER_NODE: usize = 16;
/// How long a mom may take over anything but a start, whose reply waits for the prologue.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn run(server: Arc<Server>, mut orders: mpsc::UnboundedReceiver<Order>) {
    // Apart, so that calls to nodes that are down never hold up a start.
    let [starts, others] = [AT_ONCE; 2].map(|permits| Arc::new(Semaphore::new(permits)));
    let mut turns = HashMap::new();
    while let Some(order) = orders.recv().await {
        let is_start = matches!(order.errand, Errand::Start(_));
        let lane = if is_start { &starts } else { &others }.clone();
        let turn = turns.entry((order.node.name().clone(), is_start));
        let turn = turn.or_insert_with(|| Arc::new(Semaphore::new(PER_NODE))).clone();
        let server = server.clone();
        tokio::spawn(async move {
            let _permits = (turn.acquire().await, lane.acquire().await);
            server.carry_out(order).await;
        });
    }
}

impl Server {
    async fn carry_out(&self, Order { node, errand, stamp }: Order) {
        let (name, user) = (node.name(), &Stamp::sign(stamp, USER));
        let (attempt, delivery) = match errand {
            Errand::Start(job) => (Attempt::of(&job), self.start(&node, user, &job).await),
            Errand::Inquire(attempt) => (attempt, self.inquire(&node, user, attempt).await),
            Errand::Stop { job, force } => {
                let purpose = if force == Force::Rerun { "rerun" } else { "delete" };
                if let Err(error) =
                    self.signal(&node, user, job.clone(), force.into(), Some(purpose)).await
                {
                    tracing::info!("cannot signal job {job} on {name}: {error}");
                }
                return;
            }
            Errand::Pause(attempt, pause) => {
                let answer = self.pause(&node, user, attempt, &pause).await;
                return self
                    .engine
                    .tell(move |it, now| it.pause_answered(attempt, &pause, stamp, answer, now));
            }
            Errand::Amend(attempt, attributes) => {
                let answer = self.amend(&node, user, attempt, attributes.clone()).await;
                return self
                    .engine
                    .tell(move |it, now| it.amended(attempt, &attributes, answer, now));
            }
            Errand::AskUsage => return self.ask_usage(&node).await,
            Errand::Introduce => {
                if let Err(error) = self.introduce(&node).await {
                    tracing::debug!("cannot reach {name}: {error}");
                }
                return;
            }
        };
        let job = attempt.job;
        match &delivery {
            Delivery::Present { .. } => tracing::debug!("job {job} is on {name}"),
            Delivery::Absent => tracing::warn!("{name} does not have job {job}"),
            Delivery::Refused(why) | Delivery::Unfit(why) => {
                tracing::warn!("{name} refused job {job}: {why:?}")
            }
            Delivery::Unreachable(why) => tracing::warn!("job {job} did not reach {name}: {why}"),
            Delivery::InDoubt => tracing::warn!("{name} has not said whether it has job {job}"),
        }
        self.engine.tell(move |batch, now| batch.delivered(attempt, delivery, now));
    }

    fn endpoint(&self, node: &Node, port: u16) -> Endpoint {
        match self.options.setup {
            Setup::Cluster => Endpoint::Tcp(node.name().clone(), port),
            Setup::Sandbox => Endpoint::Unix(self.options.home.mom_socket(node.name())),
        }
    }

    async fn call_mom(&self, node: &Node) -> std::io::Result<Connection> {
        self.call_port(node, node.spec.ports.service).await
    }

    async fn call_port(&self, node: &Node, port: u16) -> std::io::Result<Connection> {
        let mom = Connection::open(&self.endpoint(node, port)).await?;
        self.require_lead().map(|()| mom)
    }

    fn require_lead(&self) -> std::io::Result<()> {
        if self.lease.holds() { Ok(()) } else { Err(std::io::Error::other(Deposed::Lapsed)) }
    }

    async fn start(&self, node: &Node, user: &str, job: &Job) -> Delivery {
        let view = self.engine.view();
        let id = view.cluster.full_id(job.id);
        let (payload, run) =
            match (block_in_place(|| lock(&self.reader).payload(job.id)), job.running()) {
                (Ok(payload), Some(run)) => (payload, run),
                (Err(error), _) => {
                    return Delivery::Refused(format!("its script cannot be read: {error:#}"));
                }
                (_, None) => return Delivery::Absent,
            };
        if let Err(failure) = self.stage_in(node, job).await {
            return failure;
        }
        let queue_job = Body::QueueJob {
            style: Submission::Committed,
            job: id.clone(),
            destination: node.name().to_string(),
            attributes: attributes_for_mom(&view, &self.address, job, run, &payload.variables),
        };
        // A job without a script would be taken for an interactive one.
        let is_blank = payload.script.is_empty() && job.description.get(Interactive).is_none();
        let script = if is_blank { b"\n" } else { payload.script.as_slice() };
        let ready = node.needs_tending().then(|| Body::Job(JobAction::ReadyToCommit, id.clone()));
        let hand_over = async {
            let mut mom = self.call_mom(node).await?;
            let script = Body::script_chunks(&id, script);
            for body in [queue_job].into_iter().chain(script).chain(ready) {
                mom.call(&Request::new(user, body)).await?;
            }
            // The mom has the arrival before any successor can ask, and that question cancels it.
            self.require_lead()?;
            Ok(mom)
        };
        let mut mom = match within_patience(hand_over).await {
            Ok(mom) => mom,
            Err(CallError::Rejected(refusal)) => return refused_start(refusal),
            Err(CallError::Unanswered(error)) => return Delivery::Unreachable(error.to_string()),
        };
        let committed = mom.call(&Request::new(user, Body::Job(JobAction::Commit, id))).await;
        say_goodbye(mom).await;
        match committed {
            Ok(Answer::Text(pid)) => {
                Delivery::Present { session: pid.parse().ok().filter(|pid| *pid > 0) }
            }
            Ok(_) => Delivery::Present { session: None },
            Err(CallError::Rejected(refusal)) => refused_start(refusal),
            Err(CallError::Unanswered(_)) => Delivery::InDoubt,
        }
    }

    /// Lanai's mom reads the job's attribute and needs no request.
    async fn stage_in(&self, node: &Node, job: &Job) -> Result<(), Delivery> {
        let files = input_to_copy(&self.engine.view().cluster, job);
        let Some(files) = files.filter(|_| node.mom == MomKind::Stock) else { return Ok(()) };
        let mom = self.call_mom(node).await;
        let mut mom = mom.map_err(|error| Delivery::Unreachable(error.to_string()))?;
        let copied = mom.call(&Request::new(USER, Body::CopyFiles(files))).await;
        say_goodbye(mom).await;
        copied.map(drop).map_err(|error| match error {
            CallError::Rejected(refusal) => {
                let words: Vec<_> = refusal.text.split_whitespace().collect();
                Delivery::Unfit(format!("stage-in failed: {}", words.join(" ")))
            }
            CallError::Unanswered(error) => {
                Delivery::Refused(format!("stage-in broke off: {error}"))
            }
        })
    }

    async fn inquire(&self, node: &Node, user: &str, attempt: Attempt) -> Delivery {
        let name = self.engine.view().cluster.full_id(attempt.job);
        let status = Body::Status { kind: ObjectKind::Job, name, wanted: Vec::new() };
        match self.ask(node, Request::new(user, status)).await {
            Ok(_) => Delivery::Present { session: None },
            Err(CallError::Rejected(refusal)) if refusal.code == Code::UNKNOWN_JOB => {
                Delivery::Absent
            }
            Err(_) => Delivery::InDoubt,
        }
    }

    async fn pause(&self, node: &Node, user: &str, attempt: Attempt, pause: &Pause) -> Delivery {
        let job = self.engine.view().cluster.full_id(attempt.job);
        // The extension tells Lanai's mom to stop the job's clock.
        let (signal, purpose) = match pause {
            Pause::Begin(Some(signal)) => (signal.as_str(), Some("suspend")),
            Pause::Begin(None) => ("suspend", None),
            Pause::End => ("resume", None),
        };
        delivery(self.signal(node, user, job, signal, purpose).await)
    }

    async fn amend(
        &self,
        node: &Node,
        user: &str,
        attempt: Attempt,
        attributes: Vec<Attribute>,
    ) -> Delivery {
        let name = self.engine.view().cluster.full_id(attempt.job);
        let change = Manage { verb: Verb::Set, kind: ObjectKind::Job, name, attributes };
        let request = Request::new(user, Body::Manage(ManageAction::ModifyJob, change));
        delivery(self.ask(node, request).await.map(drop))
    }

    async fn signal(
        &self,
        node: &Node,
        user: &str,
        job: String,
        signal: &str,
        extension: Option<&str>,
    ) -> Result<(), CallError> {
        let request = Request::new(user, Body::SignalJob { job, signal: signal.into() });
        self.ask(node, Request { extension: extension.map(Into::into), ..request }).await.map(drop)
    }

    pub(super) async fn ask(&self, node: &Node, request: Request) -> Result<Answer, CallError> {
        within_patience(self.ask_and_wait(node, request)).await
    }

    pub(super) async fn ask_and_wait(
        &self,
        node: &Node,
        request: Request,
    ) -> Result<Answer, CallError> {
        let mut mom = self.call_mom(node).await?;
        let answer = mom.call(&request).await;
        say_goodbye(mom).await;
        answer
    }

    pub(super) async fn introduce(&self, node: &Node) -> std::io::Result<()> {
        let mut mom = self.call_port(node, node.spec.ports.manager).await?;
        mom.send_encoded(&self.hierarchy.of(&self.engine.view())).await
    }
}

/// The encoded list of all moms. Each of them gets it, so it is made once for an inventory.
#[derive(Default)]
pub(super) struct Hierarchy(Mutex<(Weak<Inventory>, Arc<[u8]>)>);

impl Hierarchy {
    fn of(&self, view: &View) -> Arc<[u8]> {
        let (mut known, inventory) = (lock(&self.0), Arc::downgrade(&view.inventory));
        if !known.0.ptr_eq(&inventory) {
            let nodes = view.cluster.nodes.iter().map(|node| (node.name(), node.spec.ports));
            *known = (inventory, NodeMessage::hierarchy(nodes).encode().into());
        }
        known.1.clone()
    }
}

fn delivery(answer: Result<(), CallError>) -> Delivery {
    match answer {
        Ok(()) => Delivery::Present { session: None },
        Err(CallError::Rejected(it)) if it.code == Code::UNKNOWN_JOB => Delivery::Absent,
        Err(CallError::Rejected(refusal)) => Delivery::Refused(refusal.text),
        Err(CallError::Unanswered(_)) => Delivery::InDoubt,
    }
}

fn refused_start(Rejection { code, text }: Rejection) -> Delivery {
    match code {
        Code::BAD_USER | Code::BAD_GROUP | Code::BAD_VALUE => Delivery::Unfit(text),
        _ => Delivery::Refused(text),
    }
}

async fn within_patience<T>(
    call: impl Future<Output = Result<T, CallError>>,
) -> Result<T, CallError> {
    timeout(PATIENCE, call).await.map_err(std::io::Error::from)?
}

/// The side that closes first cannot use the port again for a minute, so that is left to the mom.
async fn say_goodbye(mut mom: Connection) {
    let _ = mom.send(&Request::new(USER, Body::Disconnect)).await;
    tokio::spawn(async move { timeout(PATIENCE, mom.receive::<Reply>()).await.map(drop) });
}
