//! A job on its way in over one connection.
//!
//! With Commit it is stored in one step. Torque 6.1's qsub sends no Commit and takes the reply to
//! its last chunk for success, so each of its chunks is stored before it is answered, and the job
//! joins the queue after a chunk that is not full, or when qsub says goodbye.

use nix::unistd::{Gid, Uid, User};
use tokio::task::block_in_place;

use super::Server;
use super::recent::Recent;
use crate::batch::{Admitted, Batch, Caller, Setup, Standing, Submitter};
use crate::model::{GroupName, JobId, UserName};
use crate::sys::accounts;
use crate::wire::{self, Answer, Attribute, Code, MAX_SCRIPT, Rejection, SCRIPT_CHUNK};

#[derive(Default)]
pub struct Submission(Option<Pending>);

struct Pending {
    id: JobId,
    full_id: String,
    style: wire::Submission,
    /// Until it is stored.
    admitted: Option<Admitted>,
    unstored: Vec<u8>,
    chunks: u32,
    size: usize,
    queued: bool,
}

impl Submission {
    pub async fn begin(
        &mut self,
        server: &Server,
        caller: Caller,
        style: wire::Submission,
        destination: String,
        mut attributes: Vec<Attribute>,
    ) -> Result<Answer, Rejection> {
        // Going on to the next job says that the last one was whole.
        self.disconnect(server).await;
        let caller = caller.acting_for(&mut attributes, &server.engine.view())?;
        let others_cannot_run =
            server.options.setup == Setup::Sandbox && !Uid::effective().is_root();
        if others_cannot_run && caller.standing != Standing::Owner {
            return Err(Code::BAD_USER.because("only a sandbox of root's runs other users' jobs"));
        }
        let submitter = server.accounts.submitter(caller)?;
        let admit =
            move |batch: &mut Batch, now| batch.admit(&submitter, &destination, &attributes, now);
        let admitted = server.engine.consult(admit).await?;
        let id = admitted.job.id;
        self.0 = Some(Pending {
            id,
            full_id: server.engine.view().cluster.full_id(id),
            style,
            admitted: Some(admitted),
            unstored: Vec::new(),
            chunks: 0,
            size: 0,
            queued: false,
        });
        self.id().map(Answer::Queued)
    }

    fn pending(&mut self) -> Result<&mut Pending, Rejection> {
        let none = || {
            Code::INVALID_REQUEST
                .because("no job is arriving on this connection; send QueueJob first")
        };
        self.0.as_mut().ok_or_else(none)
    }

    pub fn unstored_bytes(&self) -> usize {
        let variables = |it: &Pending| it.admitted.as_ref().map_or(0, |it| it.variables.len());
        self.0.as_ref().map_or(0, |pending| pending.unstored.len() + variables(pending))
    }

    pub fn id(&mut self) -> Result<String, Rejection> {
        Ok(self.pending()?.full_id.clone())
    }

    pub async fn add_chunk(
        &mut self,
        server: &Server,
        number: u32,
        data: Vec<u8>,
    ) -> Result<Answer, Rejection> {
        let pending = self.pending()?;
        let fault = if pending.queued {
            "the script was already complete".into()
        } else if number != pending.chunks {
            format!("chunk {number} of the script came where {} was due", pending.chunks)
        } else if pending.size + data.len() > MAX_SCRIPT {
            format!(
                "the script is larger than {} MB; keep data in files of its own",
                MAX_SCRIPT >> 20
            )
        } else {
            (pending.chunks, pending.size) = (number.saturating_add(1), pending.size + data.len());
            pending.unstored.extend(&data);
            if pending.style == wire::Submission::Streamed {
                self.store(server, data.len() < SCRIPT_CHUNK).await?;
            }
            return Ok(Answer::Done);
        };
        if let Some(Pending { id, admitted: None, .. }) = self.0.take() {
            server.engine.tell(move |batch, now| batch.drop_arrival(id, now));
        }
        Err(Code::INVALID_REQUEST.because(fault))
    }

    pub async fn commit(&mut self, server: &Server) -> Result<Answer, Rejection> {
        self.store(server, true).await?;
        self.id().map(Answer::Committed)
    }

    /// After a failure nothing is pending.
    async fn store(&mut self, server: &Server, is_whole: bool) -> Result<(), Rejection> {
        let pending = self.pending()?;
        if pending.queued {
            return Ok(());
        }
        pending.queued = is_whole;
        let (id, admitted, part) =
            (pending.id, pending.admitted.take(), std::mem::take(&mut pending.unstored));
        let store = move |batch: &mut Batch, _| {
            admitted.into_iter().try_for_each(|admitted| batch.receive(admitted))?;
            batch.extend_script(id, part)?;
            if is_whole { batch.finish_arrival(id) } else { Ok(()) }
        };
        server.engine.run(store).await.inspect_err(|_| self.0 = None)
    }

    /// The client has finished in good order.
    pub async fn disconnect(&mut self, server: &Server) {
        if self.0.as_ref().is_some_and(|pending| pending.style == wire::Submission::Streamed)
            && let Err(refusal) = self.store(server, true).await
        {
            tracing::warn!("a job whose id was given out did not join its queue: {refusal}");
        }
        self.0 = None;
    }

    /// The connection is gone.
    pub fn break_off(&mut self, server: &Server) {
        if let Some(Pending { id, admitted: None, queued: false, .. }) = self.0.take() {
            server.engine.tell(move |batch, _| batch.break_off_arrival(id));
        }
    }
}

#[derive(Default)]
pub struct Accounts(Recent<UserName, Option<Account>>);

#[derive(Clone)]
struct Account {
    is_root: bool,
    group: GroupName,
    other_groups: Vec<GroupName>,
}

impl Account {
    fn of(user: &UserName, uid: Uid, gid: Gid) -> Self {
        let other_groups = accounts::other_groups(user, gid);
        Self { is_root: uid.is_root(), group: accounts::group_name(gid), other_groups }
    }
}

impl Accounts {
    pub fn submitter(&self, caller: Caller) -> Result<Submitter, Rejection> {
        let name = &caller.user;
        let known = self.0.get(name.clone(), || {
            User::from_name(name.as_str()).ok()?.map(|user| Account::of(name, user.uid, user.gid))
        });
        let Account { is_root, group, other_groups } = match known {
            Some(account) => account,
            None if caller.standing == Standing::Owner => {
                block_in_place(|| Account::of(name, Uid::effective(), Gid::effective()))
            }
            None => {
                let detail = format!("{name} has no account on the server's host");
                return Err(Code::BAD_USER.because(detail));
            }
        };
        Ok(Submitter { caller, is_root, group, other_groups })
    }
}
