//! A command's connection to the server.
//!
//! The I/O blocks, since a command must start quickly and waits for one thing at a time. A request
//! is sent once: without an answer, nobody knows whether it was carried out.

mod scheduler;

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::time::Duration;
use std::{env, fs};

pub use scheduler::attached_scheduler;
use socket2::Socket;

use crate::model::HostName;
use crate::net::{self, Endpoint, Servers};
use crate::site::Home;
use crate::sys::accounts;
use crate::wire::{
    Answer, Attribute, Body, Message, Object, ObjectKind, Rejection, Reply, Request, Version,
    WireError,
};

/// How long the server may stay silent, or leave a request unread.
const PATIENCE: Duration = Duration::from_secs(300);
/// It is room for `qstat -f` of a million jobs.
const MAX_REPLY: u64 = 4 << 30;

/// How long a server may take to be started again.
pub const RESTART_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error("cannot connect to server {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("no answer from server {server}: {cause}")]
    Unanswered { server: Endpoint, cause: WireError },
}

pub struct Client {
    server: Endpoint,
    user: String,
    stream: BufReader<Socket>,
    id_suffix: Option<String>,
}

impl Client {
    /// Connects to `server` (the `head` of `batch@head`), or else to the default server.
    pub fn connect(server: Option<&str>) -> Result<Self, ClientError> {
        Self::connect_within(server, None)
    }

    /// `seconds`, or else `PBS_CLIENTRETRY`, is how long to wait for a server that is not there.
    pub fn connect_within(server: Option<&str>, seconds: Option<u64>) -> Result<Self, ClientError> {
        let seconds = seconds.or_else(|| env::var("PBS_CLIENTRETRY").ok()?.parse().ok());
        let servers = locate(server).map_err(|cause| ClientError::Unreachable {
            server: server.unwrap_or("(default)").into(),
            cause,
        })?;
        let patience = seconds.map_or(RESTART_TIME, Duration::from_secs);
        let leader = servers.leader(patience).map_err(|cause| ClientError::Unreachable {
            server: servers.to_string(),
            cause: cause.to_string(),
        })?;
        Self::connect_to(leader, patience)
    }

    pub fn connect_to(server: Endpoint, patience: Duration) -> Result<Self, ClientError> {
        let user = accounts::own_name().to_string();
        let socket = net::dial::open(&server, &user, Version::Two, patience).and_then(|socket| {
            socket.set_read_timeout(Some(PATIENCE))?;
            socket.set_write_timeout(Some(PATIENCE))?;
            Ok(socket)
        });
        match socket {
            Ok(socket) => {
                Ok(Self { server, user, stream: BufReader::new(socket), id_suffix: None })
            }
            Err(cause) => Err(ClientError::Unreachable {
                server: server.to_string(),
                cause: format!("{cause:#}"),
            }),
        }
    }

    /// The host by whose name the server was reached, if it was not through its socket.
    pub fn server_host(&self) -> Option<&HostName> {
        match &self.server {
            Endpoint::Tcp(host, _) => Some(host),
            Endpoint::Unix(_) => None,
        }
    }

    pub fn call(&mut self, body: Body, extension: Option<&str>) -> Result<Answer, ClientError> {
        let extension = extension.map(Into::into);
        let sent = self.send(&Request { extension, ..Request::new(&self.user, body) });
        let reply = match sent {
            // A server that has closed the connection may have said why.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => self.receive(),
        };
        Ok(reply.map_err(|cause| self.unanswered(cause))?.into_result()?)
    }

    /// An empty name means all objects of the kind, an empty list all attributes.
    pub fn status(
        &mut self,
        kind: ObjectKind,
        name: &str,
        wanted: Vec<Attribute>,
    ) -> Result<Vec<Object>, ClientError> {
        match self.call(Body::Status { kind, name: name.into(), wanted }, None)? {
            Answer::Status(objects) => Ok(objects),
            Answer::Done => Ok(Vec::new()),
            _ => Err(self.unexpected()),
        }
    }

    /// What follows the number in this server's job ids: `.head`, or nothing.
    pub fn id_suffix(&mut self) -> Result<&str, ClientError> {
        if self.id_suffix.is_none() {
            const SHOWN: &str = "display_job_server_suffix";
            let own = self.status(ObjectKind::Server, "", Vec::new())?.pop();
            let own = own.ok_or_else(|| self.unexpected())?;
            let is_shown =
                Attribute::find(&own.attributes, SHOWN).is_none_or(|it| it.value != "False");
            let host = own.name.split(':').next().filter(|_| is_shown);
            self.id_suffix = Some(host.map(|host| format!(".{host}")).unwrap_or_default());
        }
        Ok(self.id_suffix.as_deref().unwrap_or_default())
    }

    /// The error for an answer of another kind than its request calls for.
    pub fn unexpected(&self) -> ClientError {
        self.unanswered(io::Error::other("its reply does not fit the request").into())
    }

    fn unanswered(&self, cause: WireError) -> ClientError {
        let cause = match cause {
            WireError::Incomplete(_) => io::Error::other("it closed the connection").into(),
            WireError::Io(error) if error.kind() == ErrorKind::WouldBlock => {
                io::Error::other(format!("it was silent for {} s", PATIENCE.as_secs())).into()
            }
            other => other,
        };
        ClientError::Unanswered { server: self.server.clone(), cause }
    }

    fn receive(&mut self) -> Result<Reply, WireError> {
        let mut limited = (&mut self.stream).take(MAX_REPLY);
        Reply::decode(&mut limited).map_err(|error| match limited.limit() {
            0 => io::Error::other(format!("its reply is over {} GiB", MAX_REPLY >> 30)).into(),
            _ => error,
        })
    }

    fn send(&mut self, request: &Request) -> io::Result<()> {
        self.stream.get_mut().write_all(&request.encode())
    }
}

impl Drop for Client {
    /// A courtesy, so it neither waits nor reports.
    fn drop(&mut self) {
        if self.stream.get_ref().set_nonblocking(true).is_ok() {
            let _ = self.send(&Request::new(&self.user, Body::Disconnect));
        }
    }
}

/// The server on this host is reached through its socket, also when it is called by name.
fn locate(name: Option<&str>) -> Result<Servers, String> {
    let Some(named) = name.map(str::parse::<Servers>).transpose()? else {
        return Home::servers().map_err(|error| error.to_string());
    };
    match (named.all(), Home::server()) {
        ([Endpoint::Tcp(host, net::SERVER_PORT)], Ok(local @ Endpoint::Unix(_))) => {
            let own_name = fs::read_to_string(Home::find().server_name()).unwrap_or_default();
            let own_name = own_name.split([':', '\n']).next().unwrap_or_default();
            let is_local =
                [own_name.into(), net::hostname()].iter().any(|it| host.is_same_host(it));
            Ok(if is_local { local.into() } else { named })
        }
        _ => Ok(named),
    }
}
