//! The connection to a pbs_server of any release.

use std::io::{self, BufReader, ErrorKind, Write};
use std::time::Duration;

use anyhow::Context;
use socket2::Socket;

use crate::batch::attach::Line;
use crate::net::{Endpoint, dial};
use crate::sys::accounts;
use crate::wire::{
    Answer, Attribute, Body, CallError, Message, Object, ObjectKind, Reply, Request, Version,
    WireError,
};

/// A server makes the whole list of its jobs before it sends any of it.
const PATIENCE_FOR_LIST: u32 = 10;

pub struct ServerLine {
    stream: BufReader<Socket>,
    user: String,
    version: Version,
    patience: Duration,
    /// Whether anything but a question may go out.
    may_change: bool,
    /// Such as `6.1.3`.
    pub release: String,
}

impl ServerLine {
    /// Version 2 comes first: 2.5 refuses that at once, where later servers ignore version 1.
    pub fn open(server: &Endpoint, patience: Duration, may_change: bool) -> anyhow::Result<Self> {
        let user = accounts::own_name().to_string();
        let attempt = |version| {
            let socket = dial::open(server, &user, version, Duration::ZERO)?;
            socket.set_write_timeout(Some(patience))?;
            let (stream, user) = (BufReader::with_capacity(1 << 16, socket), user.clone());
            let mut line =
                Self { stream, user, version, patience, may_change, release: "?".into() };
            let status = line.status(ObjectKind::Server, "")?.pop().context("it has no status")?;
            let release = Attribute::find(&status.attributes, "pbs_version");
            line.release =
                release.map_or("?".into(), |it| it.text().replace(char::is_control, " "));
            anyhow::Ok(line)
        };
        attempt(Version::Two).or_else(|newer| match newer.downcast_ref() {
            Some(CallError::Unanswered(WireError::Io(it))) if it.kind() == ErrorKind::TimedOut => {
                Err(newer)
            }
            _ => attempt(Version::One).map_err(|_| newer),
        })
    }
}

impl Line for ServerLine {
    fn call(
        &mut self,
        body: Body,
        extension: Option<&str>,
        each: &mut dyn FnMut(Object),
    ) -> Result<(), CallError> {
        let patience = match &body {
            Body::Status { kind: ObjectKind::Job, name, .. } if name.is_empty() => {
                self.patience * PATIENCE_FOR_LIST
            }
            Body::Status { .. } | Body::SelectJobs { .. } => self.patience,
            _ if self.may_change => self.patience,
            _ => return Err(io::Error::other("a watching scheduler changes nothing").into()),
        };
        let (version, extension) = (self.version, extension.map(Into::into));
        let socket = self.stream.get_mut();
        socket.set_read_timeout(Some(patience))?;
        socket.write_all(
            &Request { version, extension, ..Request::new(&self.user, body) }.encode(),
        )?;
        let reply = Reply::decode_each(&mut self.stream, each).map_err(|error| match error {
            WireError::Incomplete(_) => io::Error::other("it closed the connection").into(),
            WireError::Io(error) if error.kind() == ErrorKind::WouldBlock => {
                io::Error::new(ErrorKind::TimedOut, format!("it was silent for {patience:?}"))
                    .into()
            }
            other => other,
        });
        if let Answer::Selected(names) = reply?.into_result()? {
            let job = |name| Object { kind: ObjectKind::Job, name, attributes: Vec::new() };
            names.into_iter().map(job).for_each(each);
        }
        Ok(())
    }
}

impl Drop for ServerLine {
    fn drop(&mut self) {
        let farewell =
            Request { version: self.version, ..Request::new(&self.user, Body::Disconnect) };
        let socket = self.stream.get_mut();
        let _ = socket.set_nonblocking(true).and_then(|()| socket.write_all(&farewell.encode()));
    }
}
