//! Batch requests.

use bstr::BString;

use super::dis::{MAX_ITEMS, MAX_VALUE, Reader, Source, Writer};
use super::{Attribute, BATCH_PROTOCOL, Message, Version, WireError};
use crate::model::PowerState;

/// The size of a full script chunk.
pub const SCRIPT_CHUNK: usize = 65_536;
/// The largest job script.
pub const MAX_SCRIPT: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub version: Version,
    /// Whom the sender claims to be.
    pub user: String,
    pub body: Body,
    pub extension: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    QueueJob {
        style: Submission,
        job: String,
        destination: String,
        attributes: Vec<Attribute>,
    },
    JobScript {
        style: Submission,
        chunk: u32,
        job: String,
        data: BString,
    },
    /// A request that names a job and nothing else.
    Job(JobAction, String),
    Manage(ManageAction, Manage),
    MoveJob {
        job: String,
        destination: String,
    },
    OrderJob {
        first: String,
        second: String,
    },
    RunJob {
        job: String,
        hosts: String,
    },
    /// Is answered before the mom has the job.
    AsyncRunJob {
        job: String,
        hosts: String,
    },
    /// Appends to a running job's stdout (1), stderr (2) or both (3).
    MessageJob {
        job: String,
        streams: u8,
        text: BString,
    },
    SelectJobs {
        criteria: Vec<Attribute>,
    },
    SelectStatus {
        criteria: Vec<Attribute>,
        wanted: Vec<Attribute>,
    },
    Shutdown {
        manner: i32,
    },
    SignalJob {
        job: String,
        signal: String,
    },
    AsyncSignalJob {
        job: String,
        signal: String,
    },
    /// An empty name means all objects, an empty list all attributes.
    Status {
        kind: ObjectKind,
        name: String,
        wanted: Vec<Attribute>,
    },
    /// Vouches for the connection from this port of the sender's host.
    AuthenticateUser {
        port: u16,
    },
    /// Vouches for the sender's own connection, which is from this port.
    Munge {
        port: u16,
        credential: String,
    },
    CopyFiles(CopyFiles),
    /// A mom answers, and then puts its host into this state.
    ChangePower(PowerState),
    Obituary {
        job: String,
        exit_status: i64,
        attributes: Vec<Attribute>,
    },
    /// Has no extension and gets no reply.
    Disconnect,
    /// Lanai's own: a question for the scheduler, and in the reply's text its answer, as JSON.
    Scheduler {
        json: String,
    },
    /// Lanai's own, in the same form: what a job's moms and processes ask of a mom.
    Errand {
        json: String,
    },
}

/// How a job is handed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Submission {
    /// It exists once Commit is answered.
    Committed,
    /// Torque 6.1's qsub: no Commit, and no mark on the last chunk.
    Streamed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum JobAction {
    ReadyToCommit = 4,
    Commit = 5,
    Locate = 8,
    Rerun = 14,
    CommitStreamed = 30,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum ManageAction {
    DeleteJob = 6,
    HoldJob = 7,
    Manager = 9,
    ModifyJob = 11,
    ReleaseJob = 13,
    CheckpointJob = 27,
    AsyncModifyJob = 28,
    /// `pbsnodes -m`.
    ModifyNode = 66,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manage {
    pub verb: Verb,
    pub kind: ObjectKind,
    pub name: String,
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Verb {
    Create,
    Delete,
    Set,
    Unset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum ObjectKind {
    Server,
    Queue,
    Job,
    Node,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopyFiles {
    pub job: String,
    pub owner: String,
    pub user: String,
    pub group: String,
    pub direction: Direction,
    pub files: Vec<FilePair>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Direction {
    In,
    Out,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilePair {
    pub kind: u8,
    pub local: String,
    pub remote: String,
}

/// The type numbers that [`JobAction`] and [`ManageAction`] do not give.
mod kind {
    pub const QUEUE_JOB: u8 = 1;
    pub const JOB_SCRIPT: u8 = 3;
    pub const MESSAGE_JOB: u8 = 10;
    pub const MOVE_JOB: u8 = 12;
    pub const RUN_JOB: u8 = 15;
    pub const SELECT_JOBS: u8 = 16;
    pub const SHUTDOWN: u8 = 17;
    pub const SIGNAL_JOB: u8 = 18;
    pub const STATUS_JOB: u8 = 19;
    pub const STATUS_QUEUE: u8 = 20;
    pub const STATUS_SERVER: u8 = 21;
    pub const ASYNC_RUN_JOB: u8 = 23;
    pub const QUEUE_JOB_STREAMED: u8 = 29;
    pub const JOB_SCRIPT_STREAMED: u8 = 31;
    pub const AUTHENTICATE_USER: u8 = 49;
    pub const ORDER_JOB: u8 = 50;
    pub const SELECT_STATUS_ALL: u8 = 51;
    pub const COPY_FILES: u8 = 54;
    pub const OBITUARY: u8 = 56;
    pub const STATUS_NODE: u8 = 58;
    pub const DISCONNECT: u8 = 59;
    pub const ASYNC_SIGNAL_JOB: u8 = 60;
    pub const MUNGE: u8 = 61;
    pub const SELECT_STATUS: u8 = 64;
    pub const CHANGE_POWER: u8 = 65;
    pub const SCHEDULER: u8 = 200;
    pub const ERRAND: u8 = 210;
}

impl Request {
    pub fn new(user: &str, body: Body) -> Self {
        Self { version: Version::Two, user: user.into(), body, extension: None }
    }

    pub(super) fn read_after_protocol(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        let version = Version::read(from)?;
        let kind = from.choice("request type", Some)?;
        let user = from.name("user name")?;
        let body = Body::read(kind, from)?;
        let extension = match body {
            Body::Disconnect => None,
            _ => from.optional("extension mark", |from| from.name("extension"))?,
        };
        Ok(Self { version, user, body, extension })
    }
}

impl Message for Request {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        from.choice("protocol", |protocol| (u32::from(protocol) == BATCH_PROTOCOL).then_some(()))?;
        Self::read_after_protocol(from)
    }

    fn write(&self, to: &mut Writer) {
        to.number(BATCH_PROTOCOL).number(self.version as u8);
        self.body.write(to.number(self.body.kind()).string(&self.user));
        if self.body != Body::Disconnect {
            to.optional(self.extension.as_deref());
        }
    }
}

impl Body {
    /// The requests that carry `script`, in order.
    pub fn script_chunks<'a>(job: &'a str, script: &'a [u8]) -> impl Iterator<Item = Self> + 'a {
        (0..).zip(script.chunks(SCRIPT_CHUNK)).map(move |(chunk, data)| Self::JobScript {
            style: Submission::Committed,
            chunk,
            job: job.into(),
            data: data.into(),
        })
    }

    /// The request's type number.
    pub fn kind(&self) -> u8 {
        match self {
            Self::QueueJob { style: Submission::Committed, .. } => kind::QUEUE_JOB,
            Self::QueueJob { style: Submission::Streamed, .. } => kind::QUEUE_JOB_STREAMED,
            Self::JobScript { style: Submission::Committed, .. } => kind::JOB_SCRIPT,
            Self::JobScript { style: Submission::Streamed, .. } => kind::JOB_SCRIPT_STREAMED,
            Self::Job(action, _) => *action as u8,
            Self::Manage(action, _) => *action as u8,
            Self::MoveJob { .. } => kind::MOVE_JOB,
            Self::OrderJob { .. } => kind::ORDER_JOB,
            Self::RunJob { .. } => kind::RUN_JOB,
            Self::AsyncRunJob { .. } => kind::ASYNC_RUN_JOB,
            Self::AsyncSignalJob { .. } => kind::ASYNC_SIGNAL_JOB,
            Self::MessageJob { .. } => kind::MESSAGE_JOB,
            Self::SelectJobs { .. } => kind::SELECT_JOBS,
            Self::SelectStatus { .. } => kind::SELECT_STATUS,
            Self::Shutdown { .. } => kind::SHUTDOWN,
            Self::SignalJob { .. } => kind::SIGNAL_JOB,
            Self::Status { kind: ObjectKind::Job, .. } => kind::STATUS_JOB,
            Self::Status { kind: ObjectKind::Queue, .. } => kind::STATUS_QUEUE,
            Self::Status { kind: ObjectKind::Server, .. } => kind::STATUS_SERVER,
            Self::Status { kind: ObjectKind::Node, .. } => kind::STATUS_NODE,
            Self::AuthenticateUser { .. } => kind::AUTHENTICATE_USER,
            Self::Munge { .. } => kind::MUNGE,
            Self::CopyFiles(_) => kind::COPY_FILES,
            Self::ChangePower(_) => kind::CHANGE_POWER,
            Self::Obituary { .. } => kind::OBITUARY,
            Self::Disconnect => kind::DISCONNECT,
            Self::Scheduler { .. } => kind::SCHEDULER,
            Self::Errand { .. } => kind::ERRAND,
        }
    }

    fn read(kind: u8, from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        if let Some(action) = JobAction::from_repr(kind) {
            return Ok(Self::Job(action, from.name("job id")?));
        }
        if let Some(action) = ManageAction::from_repr(kind) {
            return Ok(Self::Manage(action, Manage::read(from)?));
        }
        let style = match kind {
            kind::QUEUE_JOB_STREAMED | kind::JOB_SCRIPT_STREAMED => Submission::Streamed,
            _ => Submission::Committed,
        };
        Ok(match kind {
            kind::QUEUE_JOB | kind::QUEUE_JOB_STREAMED => Self::QueueJob {
                style,
                job: from.name("job id")?,
                destination: from.name("destination")?,
                attributes: from.attributes()?,
            },
            kind::JOB_SCRIPT | kind::JOB_SCRIPT_STREAMED => {
                let chunk = from.number("chunk number")?;
                from.number::<u8>("file kind")?;
                from.number::<u32>("chunk length")?;
                let job = from.name("job id")?;
                Self::JobScript { style, chunk, job, data: from.bytes("script chunk", MAX_VALUE)? }
            }
            kind::MOVE_JOB => {
                Self::MoveJob { job: from.name("job id")?, destination: from.name("destination")? }
            }
            kind::ORDER_JOB => {
                Self::OrderJob { first: from.name("job id")?, second: from.name("job id")? }
            }
            kind::RUN_JOB | kind::ASYNC_RUN_JOB => {
                let (job, hosts) = (from.name("job id")?, from.text("host list", MAX_VALUE)?);
                from.number::<i64>("resource handle")?;
                match kind {
                    kind::RUN_JOB => Self::RunJob { job, hosts },
                    _ => Self::AsyncRunJob { job, hosts },
                }
            }
            kind::MESSAGE_JOB => Self::MessageJob {
                job: from.name("job id")?,
                streams: from.number("output file")?,
                text: from.bytes("message", MAX_VALUE)?,
            },
            kind::ASYNC_SIGNAL_JOB => {
                Self::AsyncSignalJob { job: from.name("job id")?, signal: from.name("signal")? }
            }
            kind::SELECT_JOBS => Self::SelectJobs { criteria: from.few_attributes()? },
            kind::SELECT_STATUS_ALL => {
                Self::SelectStatus { criteria: from.few_attributes()?, wanted: Vec::new() }
            }
            kind::SELECT_STATUS => Self::SelectStatus {
                criteria: from.few_attributes()?,
                wanted: from.few_attributes()?,
            },
            kind::SHUTDOWN => Self::Shutdown { manner: from.number("shutdown manner")? },
            kind::SIGNAL_JOB => {
                Self::SignalJob { job: from.name("job id")?, signal: from.name("signal")? }
            }
            kind::STATUS_JOB => Self::read_status(ObjectKind::Job, from)?,
            kind::STATUS_QUEUE => Self::read_status(ObjectKind::Queue, from)?,
            kind::STATUS_SERVER => Self::read_status(ObjectKind::Server, from)?,
            kind::STATUS_NODE => Self::read_status(ObjectKind::Node, from)?,
            kind::AUTHENTICATE_USER => Self::AuthenticateUser { port: from.number("port")? },
            kind::MUNGE => {
                Self::Munge { port: from.number("port")?, credential: from.name("credential")? }
            }
            kind::COPY_FILES => Self::CopyFiles(CopyFiles::read(from)?),
            kind::CHANGE_POWER => {
                Self::ChangePower(from.choice("power state", PowerState::from_repr)?)
            }
            kind::OBITUARY => Self::Obituary {
                job: from.name("job id")?,
                exit_status: from.number("exit status")?,
                attributes: from.attributes()?,
            },
            kind::DISCONNECT => Self::Disconnect,
            kind::SCHEDULER => Self::Scheduler { json: from.text("question", MAX_VALUE)? },
            kind::ERRAND => Self::Errand { json: from.text("errand", MAX_VALUE)? },
            other => return Err(WireError::Unknown { field: "request type", value: other.into() }),
        })
    }

    fn read_status(kind: ObjectKind, from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        Ok(Self::Status { kind, name: from.name("object name")?, wanted: from.few_attributes()? })
    }

    fn write<'w>(&self, to: &'w mut Writer) -> &'w mut Writer {
        match self {
            Self::QueueJob { job, destination, attributes, .. } => {
                to.string(job).string(destination).attributes(attributes)
            }
            Self::JobScript { chunk, job, data, .. } => {
                to.number(*chunk).number(0).length(data.len()).string(job).string(data)
            }
            Self::Job(_, text) | Self::Scheduler { json: text } | Self::Errand { json: text } => {
                to.string(text)
            }
            Self::Manage(_, Manage { verb, kind, name, attributes }) => {
                to.number(*verb as u8).number(*kind as u8).string(name).attributes(attributes)
            }
            Self::MoveJob { job: first, destination: second }
            | Self::OrderJob { first, second }
            | Self::AsyncSignalJob { job: first, signal: second }
            | Self::SignalJob { job: first, signal: second } => to.string(first).string(second),
            Self::RunJob { job, hosts } | Self::AsyncRunJob { job, hosts } => {
                to.string(job).string(hosts).number(0)
            }
            Self::MessageJob { job, streams, text } => to.string(job).number(*streams).string(text),
            Self::SelectJobs { criteria } => to.attributes(criteria),
            Self::SelectStatus { criteria, wanted } => to.attributes(criteria).attributes(wanted),
            Self::Shutdown { manner } => to.number(*manner),
            Self::Status { name, wanted, .. } => to.string(name).attributes(wanted),
            Self::AuthenticateUser { port } => to.number(*port),
            Self::Munge { port, credential } => to.number(*port).string(credential),
            Self::CopyFiles(copy) => copy.write(to),
            Self::ChangePower(state) => to.number(*state as u8),
            Self::Obituary { job, exit_status, attributes } => {
                to.string(job).number(*exit_status).attributes(attributes)
            }
            Self::Disconnect => to,
        }
    }
}

impl Manage {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        Ok(Self {
            verb: from.choice("manage command", Verb::from_repr)?,
            kind: from.choice("object kind", ObjectKind::from_repr)?,
            name: from.name("object name")?,
            attributes: from.few_attributes()?,
        })
    }
}

impl CopyFiles {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        Ok(Self {
            job: from.name("job id")?,
            owner: from.name("job owner")?,
            user: from.name("user name")?,
            group: from.name("group name")?,
            direction: from.choice("copy direction", Direction::from_repr)?,
            files: from.list("file list", MAX_ITEMS, |from| {
                let kind = from.number("file kind")?;
                Ok(FilePair { kind, local: from.name("path")?, remote: from.name("path")? })
            })?,
        })
    }

    fn write<'w>(&self, to: &'w mut Writer) -> &'w mut Writer {
        to.string(&self.job).string(&self.owner).string(&self.user).string(&self.group);
        to.number(self.direction as u8).list(&self.files, |file, to| {
            to.number(file.kind).string(&file.local).string(&file.remote);
        })
    }
}
