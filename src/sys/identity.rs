//! Acting as another user.

#![allow(unsafe_code)]

use std::ffi::c_ulong;
use std::io;

#[cfg(not(any(target_arch = "x86", target_arch = "arm")))]
use libc::{SYS_setgroups, SYS_setresgid, SYS_setresuid};
#[cfg(any(target_arch = "x86", target_arch = "arm"))]
use libc::{
    SYS_setgroups32 as SYS_setgroups, SYS_setresgid32 as SYS_setresgid,
    SYS_setresuid32 as SYS_setresuid,
};
use nix::errno::Errno;
use nix::unistd::{Gid, Uid, getgroups, setegid, seteuid, setgroups};

#[derive(Clone, Debug)]
pub enum Identity {
    /// That of this process, which may lack the right to take any other.
    Own,
    Other {
        uid: Uid,
        gid: Gid,
        groups: Vec<Gid>,
    },
}

impl Identity {
    /// Does `work` with this identity's rights to files. It holds for all threads meanwhile.
    pub fn act<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let Self::Other { uid, gid, groups } = self else { return work() };
        let (own_uid, own_gid, own_groups) = (Uid::effective(), Gid::effective(), getgroups()?);
        let assumed = setgroups(groups).and_then(|()| setegid(*gid)).and_then(|()| seteuid(*uid));
        let result = assumed.map_err(io::Error::from).and_then(|()| work());
        seteuid(own_uid)?;
        setegid(own_gid)?;
        setgroups(&own_groups)?;
        result
    }

    /// Takes this identity, for good once a program is run. Until then the saved user stays root,
    /// so that the user cannot trace a child that borrows root's memory.
    pub(super) fn assume_at_exec(&self) -> nix::Result<()> {
        let Self::Other { uid, gid, groups } = self else { return Ok(()) };
        let [uid, gid] = [uid.as_raw(), gid.as_raw()].map(c_ulong::from);
        let (clear, none): (c_ulong, c_ulong) = (libc::PR_CAP_AMBIENT_CLEAR_ALL as _, 0);
        // SAFETY: the one pointer is to so many live ids. The C library's own functions would also
        // change the parent's threads.
        unsafe {
            // The kernel clears these only once no user id is root's. An old one has none.
            libc::prctl(libc::PR_CAP_AMBIENT, clear, none, none, none);
            Errno::result(libc::syscall(SYS_setgroups, groups.len(), groups.as_ptr()))?;
            Errno::result(libc::syscall(SYS_setresgid, gid, gid, gid))?;
            Errno::result(libc::syscall(SYS_setresuid, uid, uid, c_ulong::MAX)).map(drop)
        }
    }
}
