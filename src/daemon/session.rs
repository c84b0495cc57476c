//! One connection to the server, from a client or a mom.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::block_in_place;

use super::submission::Submission;
use super::visits::Visit;
use super::{Server, lock, power, queries};
use crate::batch::maui::configuration::Reconfigured;
use crate::batch::maui::{self, Asked, DaemonRequest};
use crate::batch::{self, Caller, Obituary};
use crate::model::HostName;
use crate::net::{Connection, Listener, Peer, Ticket};
use crate::policy::AdminLevel;
use crate::sys::clock;
use crate::wire::{
    Answer, Body, Code, Incoming, JobAction, Manage, ManageAction, Message, NodeMessage,
    NodeStatus, Rejection, Reply, Request, Stamp, StatusReceipt, Version, WireError,
};

/// How long a peer may take over a request before anything shows who it is.
const TIME_TO_IDENTIFY: Duration = Duration::from_secs(30);

pub async fn accept_all(server: Arc<Server>, listener: Listener) {
    loop {
        let mut connection = listener.accept().await;
        lock(&server.arrivals).count(clock::now());
        let session = Session {
            server: server.clone(),
            visit: server.trust.visits.open(connection.peer()),
            ticket: connection.admit(),
            address: connection.address,
            caller: None,
            submission: <_>::default(),
        };
        tokio::spawn(session.run(connection));
    }
}

struct Session {
    server: Arc<Server>,
    visit: Visit,
    ticket: Arc<Ticket>,
    /// The server's end, over TCP.
    address: Option<SocketAddr>,
    caller: Option<Caller>,
    submission: Submission,
}

impl Session {
    async fn run(mut self, mut connection: Connection) {
        match self.converse(&mut connection).await {
            Ok(()) => {}
            Err(WireError::Io(error)) => tracing::debug!("lost {}: {error}", self.visit.peer),
            // Without framing there is no way to find the next message.
            Err(error) => {
                tracing::warn!("a malformed message from {}: {error}", self.visit.peer);
                let code = match error {
                    WireError::Unknown { field: "request type", .. } => Code::UNKNOWN_REQUEST,
                    _ => Code::BAD_ENCODING,
                };
                let reply = Reply::new(Version::Two, Err(code.because(error)));
                connection.send_last(&reply).await;
            }
        }
        self.submission.break_off(&self.server);
        self.server.trust.visits.close(&self.visit);
    }

    async fn converse(&mut self, connection: &mut Connection) -> Result<(), WireError> {
        loop {
            let patience = if self.caller.is_some() { Duration::MAX } else { TIME_TO_IDENTIFY };
            let received = tokio::time::timeout(patience, connection.receive()).await;
            match received.map_err(std::io::Error::from)?? {
                None => return Ok(()),
                // A deposed leader would take the obituary of a later start for a stray one.
                Some(_) if !self.server.lease.holds() => return Ok(()),
                Some(Incoming::Batch(Request { body: Body::Disconnect, .. })) => {
                    self.submission.disconnect(&self.server).await;
                    return Ok(());
                }
                Some(Incoming::Batch(request)) => {
                    let version = request.version;
                    let is_obituary = matches!(request.body, Body::Obituary { .. });
                    let reply = self.answer(request).await;
                    // A mom before 6.1 keeps its obituary only if it gets no answer at all.
                    if is_obituary && reply.as_ref().is_err_and(|it| it.code == Code::BUSY) {
                        return Ok(());
                    }
                    let reply =
                        reply.unwrap_or_else(|refusal| Reply::new(version, Err(refusal)).encode());
                    self.ticket.keep(self.submission.unstored_bytes());
                    connection.send_encoded(&reply).await?;
                }
                Some(Incoming::Node(NodeMessage::Status(status))) => {
                    let refusal = self.take_status(status).await.err();
                    refusal
                        .iter()
                        .for_each(|it| tracing::warn!("a status from {}: {it}", self.visit.peer));
                    let receipt = StatusReceipt(refusal.map_or(Code::OK, |refusal| refusal.code));
                    return Ok(connection.send(&receipt).await?);
                }
                Some(Incoming::Monitor(_)) => {
                    return Err(WireError::Unknown { field: "protocol for a server", value: 1 });
                }
                Some(Incoming::Node(NodeMessage::Hierarchy(_))) => {
                    return Err(WireError::Unknown { field: "IS command for a server", value: 2 });
                }
            }
        }
    }

    /// The encoded reply.
    async fn answer(&mut self, request: Request) -> Result<Vec<u8>, Rejection> {
        let Request { version, user, body, extension } = request;
        let server = self.server.clone();
        let answer = match body {
            Body::AuthenticateUser { port } => {
                server.trust.vouch(self.visit.peer, &user, port, &server.engine.view()).await?;
                Answer::Done
            }
            Body::Munge { port, credential } => {
                self.take_credential(&user, port, &credential).await?;
                Answer::Done
            }
            _ if server.options.duty.is_attached() && !matches!(body, Body::Scheduler { .. }) => {
                let detail = "this is a scheduler, which takes only Maui's commands";
                return Err(Code::NOT_SUPPORTED.because(detail));
            }
            Body::Obituary { job, exit_status, attributes } => {
                self.take_obituary(job, Stamp::of(&user), Obituary::read(exit_status, &attributes))
                    .await?;
                Answer::Done
            }
            Body::Scheduler { json } => {
                let caller = self.identify(&user).await?;
                let message = maui::Message::read(&json)?;
                server.expect(&message).await?;
                Answer::Text(match message {
                    maui::Message::Question(question) => {
                        let _turn = self.ticket.turn().await;
                        let (view, now) = (server.engine.view(), clock::now());
                        block_in_place(|| {
                            question.answer(&Asked { view: &view, caller: &caller, now })
                        })?
                    }
                    maui::Message::Daemon(request) => {
                        caller.require_admin(AdminLevel::Admin1, &server.engine.view())?;
                        tracing::info!("{}@{} asks for {request:?}", caller.user, caller.host);
                        let mut warnings = Vec::new();
                        match request {
                            DaemonRequest::Reload => warnings = server.reload().await?,
                            DaemonRequest::Stop => server.stop_soon(),
                        }
                        maui::to_json(Reconfigured { warnings })?
                    }
                    maui::Message::Locate => {
                        caller.require_admin(AdminLevel::Admin3, &server.engine.view())?;
                        maui::to_json(server.premises())?
                    }
                    maui::Message::Measure => {
                        caller.require_admin(AdminLevel::Admin3, &server.engine.view())?;
                        maui::to_json(server.figures().await?)?
                    }
                    maui::Message::Instruction(it) => {
                        server
                            .engine
                            .run(move |batch, now| it.carry_out(batch, &caller, now))
                            .await?
                    }
                })
            }
            Body::Status { .. } | Body::SelectStatus { .. } | Body::SelectJobs { .. } => {
                let caller = self.identify(&user).await?;
                let (extension, _turn) = (extension.as_deref(), self.ticket.turn().await);
                return block_in_place(|| {
                    queries::answer(&server, &caller, version, &body, extension)
                });
            }
            body => {
                let caller = self.identify(&user).await?;
                self.wake_members(&caller, &body);
                self.act(caller, body, extension).await?
            }
        };
        Ok(Reply::new(version, Ok(answer)).encode())
    }

    async fn identify(&mut self, claimed: &str) -> Result<Caller, Rejection> {
        if let Some(known) = self.caller.as_ref().filter(|known| known.user.as_str() == claimed) {
            return Ok(known.clone());
        }
        let caller =
            self.server.trust.caller(&self.visit, claimed, &self.server.engine.view()).await;
        let caller = caller
            .inspect_err(|refusal| tracing::warn!("refused {}: {refusal}", self.visit.peer))?;
        self.ticket.belongs_to(&caller.user);
        Ok(self.caller.insert(caller).clone())
    }

    async fn take_credential(
        &mut self,
        user: &str,
        port: u16,
        credential: &str,
    ) -> Result<(), Rejection> {
        let (Peer::Remote(client), Some(own)) = (self.visit.peer, self.address) else {
            return self.identify(user).await.map(drop);
        };
        let caller = if port == client.port() {
            let view = self.server.engine.view();
            self.server.trust.bearer(credential, user, client, own, &view).await
        } else {
            Err(Code::NOT_AUTHENTICATED.because("a credential counts only for its own connection"))
        };
        // Stock clients do not show this refusal.
        let caller = caller.inspect_err(|it| tracing::warn!("refused {client}: {it}"))?;
        self.ticket.belongs_to(&self.caller.insert(caller).user);
        Ok(())
    }

    /// A request about one member of an array finds it a job.
    fn wake_members(&self, caller: &Caller, body: &Body) {
        let names = match body {
            Body::Manage(_, Manage { name, .. }) => vec![name],
            Body::RunJob { job, .. }
            | Body::AsyncRunJob { job, .. }
            | Body::Job(JobAction::Rerun, job)
            | Body::MoveJob { job, .. } => vec![job],
            Body::OrderJob { first, second } => vec![first, second],
            _ => return,
        };
        for name in names.into_iter().filter(|name| name.contains('[')) {
            let (caller, name) = (caller.clone(), name.clone());
            self.server.engine.tell(move |batch, _| batch.wake_named(&caller, &name));
        }
    }

    async fn act(
        &mut self,
        caller: Caller,
        body: Body,
        extension: Option<String>,
    ) -> Result<Answer, Rejection> {
        let (server, engine) = (&self.server, &self.server.engine);
        match body {
            Body::QueueJob { style, destination, attributes, .. } => {
                self.submission.begin(server, caller, style, destination, attributes).await
            }
            Body::JobScript { chunk, data, .. } => {
                self.submission.add_chunk(server, chunk, data.into()).await
            }
            Body::Job(JobAction::ReadyToCommit, _) => {
                self.submission.id().map(Answer::ReadyToCommit)
            }
            Body::Job(JobAction::Commit | JobAction::CommitStreamed, _) => {
                self.submission.commit(server).await
            }
            Body::Job(JobAction::Locate, id) => {
                let cluster = engine.view().cluster;
                match cluster.job_id(&id).and_then(|id| cluster.job_or_pattern(id)) {
                    Some(_) => Ok(Answer::Located(server.address.clone())),
                    None => Err(Code::UNKNOWN_JOB.plain()),
                }
            }
            Body::Manage(ManageAction::ModifyJob | ManageAction::AsyncModifyJob, change) => server
                .alter(caller, change.name, change.attributes, extension)
                .await
                .map(|()| Answer::Done),
            Body::Manage(ManageAction::CheckpointJob, job) => {
                batch::checkpoint(&engine.view(), &caller, &job.name).map(Answer::Text)
            }
            Body::Manage(action, request) => {
                if let Some(state) = power::wanted(&request) {
                    return server
                        .change_power(caller, request.name, state)
                        .await
                        .map(|()| Answer::Done);
                }
                let work = move |batch: &mut batch::Batch, now| {
                    let Manage { name, attributes, .. } = &request;
                    let members = match action {
                        ManageAction::Manager | ManageAction::DeleteJob => None,
                        _ => batch.members_named(&caller, name, extension.as_deref())?,
                    };
                    match action {
                        ManageAction::Manager => return batch.manage(&caller, &request, now),
                        ManageAction::DeleteJob => {
                            batch.delete(&caller, name, extension.as_deref(), now)
                        }
                        ManageAction::HoldJob => match &members {
                            Some(members) => batch.hold_members(&caller, members, attributes, now),
                            None => batch.hold(&caller, name, attributes, now),
                        },
                        ManageAction::ReleaseJob => match &members {
                            Some(it) => batch.release_members(&caller, it, attributes, now),
                            None => batch.release(&caller, name, attributes, now),
                        },
                        _ => Err(Code::UNKNOWN_REQUEST.plain()),
                    }
                    .map(|()| None)
                };
                Ok(engine.run(work).await?.map_or(Answer::Done, Answer::Text))
            }
            Body::SignalJob { job, signal } | Body::AsyncSignalJob { job, signal } => {
                match signal.as_str() {
                    "suspend" => {
                        engine.run(move |it, now| it.suspend_for(&caller, &job, now)).await?
                    }
                    "resume" => {
                        engine.run(move |it, now| it.resume_for(&caller, &job, now)).await?
                    }
                    _ => server.relay(&caller, &job, |job| Body::SignalJob { job, signal }).await?,
                }
                Ok(Answer::Done)
            }
            Body::MessageJob { job, streams, text } => {
                server.relay(&caller, &job, |job| Body::MessageJob { job, streams, text }).await?;
                Ok(Answer::Done)
            }
            Body::Shutdown { .. } => {
                caller.require(batch::Role::Operator, &engine.view())?;
                tracing::info!("{}@{} stops the server", caller.user, caller.host);
                server.clone().stop_soon();
                Ok(Answer::Done)
            }
            Body::RunJob { job, hosts } => {
                let attempt = server.run_job(caller, job, hosts).await?;
                server.await_start(attempt).await.map(|()| Answer::Done)
            }
            Body::AsyncRunJob { job, hosts } => {
                server.run_job(caller, job, hosts).await.map(|_| Answer::Done)
            }
            Body::MoveJob { job, destination } => {
                server.move_job(caller, job, destination).await.map(|()| Answer::Done)
            }
            Body::OrderJob { first, second } => {
                server.swap_jobs(caller, [first, second]).await.map(|()| Answer::Done)
            }
            Body::Job(JobAction::Rerun, job) => {
                server.rerun(caller, job, extension).await.map(|()| Answer::Done)
            }
            other => {
                Err(Code::UNKNOWN_REQUEST
                    .because(format!("type {} is not for a server", other.kind())))
            }
        }
    }

    async fn take_status(&self, status: NodeStatus) -> Result<(), Rejection> {
        let claimed = HostName::from(status.get("node").unwrap_or_default());
        let node = self.server.engine.view().node(&claimed).map(|node| node.name().clone());
        let node = node.ok_or_else(|| {
            Code::UNKNOWN_NODE.because(format!("{:?} is not in the nodes file", claimed.as_str()))
        })?;
        if self.server.options.duty.is_attached()
            || !self.server.trust.is_mom_of(self.visit.peer, &node).await
        {
            return Err(not_the_mom(&node));
        }
        self.server.engine.run(move |batch, now| batch.report(&node, &status, now)).await
    }

    async fn take_obituary(
        &self,
        id: String,
        stamp: Option<Stamp>,
        obituary: Obituary,
    ) -> Result<(), Rejection> {
        let (engine, trust) = (&self.server.engine, &self.server.trust);
        let view = engine.view();
        let running = view
            .cluster
            .find_job(&id)
            .and_then(|job| Some((job.id, view.node(job.running()?.allocation.first_host()?)?)));
        match running {
            Some((job, node)) if trust.is_mom_of(self.visit.peer, node.name()).await => {
                self.server.end_job(node.clone(), job, stamp, obituary).await
            }
            // It was sent twice, or is of an earlier start, or of a job that another server ran.
            _ if trust.is_daemon(self.visit.peer, &view).await => {
                engine.tell(move |batch, _| batch.stray_ended(&id));
                self.server.dismiss_stray(self.visit.peer).await
            }
            // A real mom that is not recognized for the moment must keep its obituary.
            _ if self.visit.peer.privileged_address().is_some() => {
                Err(Code::BUSY.because(format!("{} is not known as a node", self.visit.peer)))
            }
            _ => Err(Code::HOST_NOT_ALLOWED.because("only a job's mom may report its end")),
        }
    }
}

fn not_the_mom(node: &HostName) -> Rejection {
    Code::HOST_NOT_ALLOWED
        .because(format!("it is not from a privileged port at an address of {node}"))
}
