//! Handing an open file to another process.

#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use socket2::{Domain, MaybeUninitSlice, MsgHdr, MsgHdrMut, SockRef, Socket, Type};

/// Room for a path and a few words.
const LONGEST: usize = 2 * libc::PATH_MAX as usize;

/// One message with a file.
pub struct Parcel {
    pub bytes: Vec<u8>,
    pub file: OwnedFd,
}

/// A control message as the kernel lays it out. It has no hidden padding.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    file: RawFd,
    alignment: RawFd,
}

impl Rights {
    const SIZE: usize = size_of::<Self>();

    fn blank() -> Self {
        // SAFETY: all its fields are integers.
        unsafe { std::mem::zeroed() }
    }

    fn of(file: RawFd) -> Self {
        let mut header = Self::blank().header;
        header.cmsg_len = std::mem::offset_of!(Self, alignment) as _;
        (header.cmsg_level, header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        Self { header, file, alignment: 0 }
    }
}

/// The two ends of a line for parcels.
pub fn line() -> io::Result<(Socket, Socket)> {
    Socket::pair(Domain::UNIX, Type::SEQPACKET, None)
}

/// It never waits. The file stays open on its way, and is closed if the other end is.
pub fn send(line: &Socket, bytes: &[u8], file: BorrowedFd) -> io::Result<()> {
    let rights = Rights::of(file.as_raw_fd());
    // SAFETY: these are the bytes of a live value that has no padding.
    let control = unsafe { std::slice::from_raw_parts((&raw const rights).cast(), Rights::SIZE) };
    let body = [IoSlice::new(bytes)];
    let message = MsgHdr::new().with_buffers(&body).with_control(control);
    line.sendmsg(&message, libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL).map(drop)
}

/// `None` once the other end is closed.
pub fn receive(line: BorrowedFd) -> io::Result<Option<Parcel>> {
    let (mut rights, mut bytes) = (Rights::blank(), Vec::with_capacity(LONGEST));
    let start = (&raw mut rights).cast::<MaybeUninit<u8>>();
    // SAFETY: these are the bytes of a live value, for which any bytes will do.
    let control = unsafe { std::slice::from_raw_parts_mut(start, Rights::SIZE) };
    let mut body = [MaybeUninitSlice::new(bytes.spare_capacity_mut())];
    let mut message = MsgHdrMut::new().with_buffers(&mut body).with_control(control);
    let length = SockRef::from(&line).recvmsg(&mut message, libc::MSG_CMSG_CLOEXEC)?;
    let is_whole = !message.flags().is_truncated();
    if length == 0 {
        return Ok(None);
    }
    let outline = |it: &Rights| (it.header.cmsg_level, it.header.cmsg_type, it.header.cmsg_len);
    if outline(&rights) != outline(&Rights::of(rights.file)) {
        return Err(io::Error::other("a message came without its file"));
    }
    // SAFETY: the kernel has written so many bytes, and has opened the file for this call.
    let file = unsafe {
        bytes.set_len(length);
        OwnedFd::from_raw_fd(rights.file)
    };
    if is_whole { Ok(Some(Parcel { bytes, file })) } else { Err(io::ErrorKind::InvalidData.into()) }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn a_file_outlives_its_sender() {
        let ((near, far), (reader, writer)) = (line().unwrap(), io::pipe().unwrap());
        send(&near, b"words", writer.as_fd()).unwrap();
        drop((near, writer));
        let Parcel { bytes, file: writer } = receive(far.as_fd()).unwrap().unwrap();
        File::from(writer).write_all(&bytes).unwrap();
        assert_eq!(io::read_to_string(reader).unwrap(), "words");
        assert!(receive(far.as_fd()).unwrap().is_none());
    }
}
