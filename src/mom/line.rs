//! The line between the mom and a shepherd.
//!
//! The mom sends an order for each job, and the shepherd one word once that has started. A shepherd
//! that will take no other job hangs up before it records the end. One whose line is closed ends
//! when it has no job, so none outlives both its mom and its job.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use socket2::{SockRef, Socket};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::spool::JobFolder;
use crate::sys::parcel::{self, Parcel};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    Run,
    /// Kill and deliver what a shepherd that died has left.
    Salvage,
}

pub struct ToShepherd(UnixStream);

impl ToShepherd {
    /// With the shepherd's end.
    pub fn new() -> io::Result<(Self, Socket)> {
        let (near, far) = parcel::line()?;
        near.set_nonblocking(true)?;
        Ok((Self(UnixStream::from_std(near.into())?), far))
    }

    /// The pipe is closed if nothing comes of it.
    pub fn order(&self, duty: Duty, folder: &JobFolder, control: BorrowedFd) -> io::Result<()> {
        let words = [&[duty as u8], folder.0.as_os_str().as_bytes()].concat();
        parcel::send(&SockRef::from(&self.0), &words, control)
    }

    /// Also returns if the shepherd has gone.
    pub async fn started(&mut self) {
        let _ = self.0.read_u8().await;
    }
}

pub struct ToMom {
    socket: Socket,
    owes_word: Cell<bool>,
}

impl ToMom {
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket: socket.into(), owes_word: Cell::new(false) }
    }

    /// With the job's control pipe. `None` once either end has hung up.
    pub fn next_order(&self) -> io::Result<Option<(Duty, JobFolder, OwnedFd)>> {
        let Some(Parcel { bytes, file }) = parcel::receive(self.socket.as_fd())? else {
            return Ok(None);
        };
        let (duty, folder) = bytes.split_first().ok_or(io::ErrorKind::InvalidData)?;
        let duty = if *duty == Duty::Run as u8 { Duty::Run } else { Duty::Salvage };
        self.owes_word.set(true);
        Ok(Some((duty, JobFolder(OsStr::from_bytes(folder).into()), file)))
    }

    /// The start is over, for better or worse. Only the first call for a job counts.
    pub fn say_started(&self) {
        if self.owes_word.take() {
            let _ = self.socket.send_with_flags(b"!", libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT);
        }
    }

    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
